"""The names that programs take from PyTorch's extension module."""

import enum
import functools
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from tshim._compat.bindings import Bindings
from tshim._compat.placeholders import declare
from tshim._core.device import available, device, get_default_device
from tshim._core.faults import OutOfMemoryError as OutOfMemoryError
from tshim._core.generator import Generator
from tshim._core.packages import on_first_use
from tshim._core.sizes import Size
from tshim._core.state import state
from tshim._core.tensor import Tensor as TensorBase
from tshim._core.tensor import stand_in
from tshim._dispatch import overrides
from tshim._dispatch.dispatch import operators
from tshim.ops import Tag as Tag

__all__ = ["Generator", "Size", "TensorBase"]


def _parse_to(*args: Any, **kwargs: Any) -> tuple[Any, Any, bool, Any]:
    from tshim.nn.modules._module.conversion import parse_to

    return parse_to(*args, **kwargs)


_nn = Bindings("nn", _parse_to=_parse_to)
_linalg, _fft, _special = map(Bindings, ("linalg", "fft", "special"))
_sparse = SimpleNamespace(**operators("sparse"))
_disabled_torch_function_impl = overrides.disabled
DisableTorchFunctionSubclass = overrides.switched_off
DisableTorchFunction = functools.partial(overrides.switched_off, modes_too=True)
_TensorMeta = type(TensorBase)


DispatchKey = enum.Enum(
    "DispatchKey",
    """CPU CUDA XPU MPS XLA Meta Python Autograd AutogradCPU AutogradCUDA AutocastCPU AutocastCUDA AutocastXPU
    CompositeImplicitAutograd CompositeExplicitAutograd""",
)


class DispatchKeySet:
    """A set of dispatch keys. It can be built and read, but tshim's dispatch is not steered by one."""

    def __init__(self, key: DispatchKey | Iterable[DispatchKey]) -> None:
        self._keys = frozenset([key] if isinstance(key, DispatchKey) else key)

    def has(self, key: DispatchKey) -> bool:
        return key in self._keys

    def __or__(self, other: "DispatchKeySet") -> "DispatchKeySet":
        return DispatchKeySet(self._keys | other._keys)


def _log_api_usage_once(event: str) -> None:
    """tshim keeps no record of what is used."""


def _get_cudnn_enabled() -> bool:
    from tshim.backends import cudnn

    return bool(cudnn.enabled)


def _are_functorch_transforms_active() -> bool:
    return bool(state.transforms)


def _is_torch_function_mode_enabled() -> bool:
    return bool(state.modes)


def _len_torch_dispatch_stack() -> int:
    return len(state.dispatch_modes)


def _is_alias_of(a: TensorBase, b: TensorBase) -> bool:
    return stand_in(a)._storage is stand_in(b)._storage


def _get_default_device() -> str:
    return get_default_device().type


def _get_accelerator() -> device:
    return device("cuda" if available("cuda") else "tpu" if available("tpu") else "cpu")


def _get_privateuse1_backend_name() -> str:
    return "privateuseone"


declare(__name__, "", {"": "PyTorchFileReader PyTorchFileWriter _ExcludeDispatchKeyGuard"})


_on_first_use = on_first_use(
    __name__,
    _torchscript="""DeviceObjType FloatType FunctionSchema Graph ScriptMethod ScriptObject TensorType Value
        _get_tracing_state _is_tracing _jit_can_fuse_on_cpu _jit_can_fuse_on_gpu _jit_clear_class_registry
        _jit_override_can_fuse_on_cpu _jit_override_can_fuse_on_gpu _jit_set_nvfuser_enabled _jit_set_nvfuser_guard_mode
        _jit_set_profiling_executor _jit_set_profiling_mode _jit_set_texpr_fuser_enabled""",
)


def __getattr__(name: str) -> Any:
    if name != "_distributed_c10d":
        return _on_first_use(name)
    from tshim import distributed

    return distributed
