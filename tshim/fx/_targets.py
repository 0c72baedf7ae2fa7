"""What PyTorch calls the functions that nodes target."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any

import tshim
from tshim import fft, linalg, ops, special
from tshim._compat.bindings import NATIVE_FUNCTIONAL
from tshim._compat.symbolic import _assert
from tshim._core.naming import true_module
from tshim._registry.table import BY_BASE
from tshim.nn import functional

# The members of `nn.functional` that PyTorch binds straight to an operator.
_NATIVE = """conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d conv_tbc avg_pool1d
    adaptive_avg_pool1d threshold_ relu_ selu_ celu_ prelu rrelu_ hardshrink bilinear pixel_shuffle pixel_unshuffle
    channel_shuffle native_channel_shuffle pairwise_distance pdist cosine_similarity""".split()
# The members of `torch` that it writes in Python.
_IN_PYTHON = """atleast_1d atleast_2d atleast_3d broadcast_shapes broadcast_tensors cartesian_prod block_diag cdist
    chain_matmul einsum istft lu norm meshgrid split stft tensordot unique unique_consecutive unravel_index""".split()


@functools.cache
def _paths() -> dict[int, str]:
    found = {
        id(f): f"torch.nn.functional.{name}"
        for name, f in vars(functional).items()
        if name in vars(functional)["__all__"]
    }
    found |= {id(getattr(functional, name)): f"torch.{name}" for name in _NATIVE}
    found |= {id(getattr(functional, name)): f"torch._C._nn.{base}" for base, name in NATIVE_FUNCTIONAL.items()}
    for package in (linalg, fft, special):
        short = package.__name__.rpartition(".")[2]
        members = ((name, f) for name, f in vars(package).items() if f"{short}_{name}" in BY_BASE)
        found |= {id(f): f"torch._C._{short}.{short}_{name}" for name, f in members}
    for name, f in list(vars(tshim).items()):
        if inspect.isfunction(f) and (name in BY_BASE or name in _IN_PYTHON or not name.startswith("_")):
            found[id(f)] = f"torch.functional.{name}" if name in _IN_PYTHON else f"torch.{name}"
    return found | {id(_assert): "torch._assert"}


@functools.cache
def _methods() -> dict[int, str]:
    members = ((name, f) for name, f in vars(tshim.Tensor).items() if inspect.isfunction(f))
    return {id(f): f.__name__ if hasattr(tshim.Tensor, f.__name__) else name for name, f in members}


def method_name(function: Any) -> str | None:
    """The name of `function` as a method of Tensor, if it is one."""
    if id(function) in _paths() or not inspect.isfunction(function):
        return None
    return _methods().get(id(function)) or (function.__name__ if hasattr(tshim.Tensor, function.__name__) else None)


def torch_path(target: Any) -> str | None:
    """An expression that gives `target` from `torch` alone, if there is one."""
    if isinstance(target, (ops.OpOverload, ops.OpOverloadPacket)):
        return f"torch.ops.{target}"
    if id(target) in _paths():
        return _paths()[id(target)]
    module, name = true_module(target) or "", getattr(target, "__name__", "")
    if module.partition(".")[0] != "tshim":
        return None
    if getattr(tshim, name, None) is target:
        return f"torch.{name}"
    if getattr(tshim.Tensor, name, None) is target:
        return f"torch.Tensor.{name}"
    if getattr(tshim.nn, name, None) is target or getattr(sys.modules.get(module), name, None) is target:
        return f"torch{module.removeprefix('tshim')}.{name}"
    return None


def resolve(path: str) -> Any:
    """The inverse of `torch_path`."""
    return operator.attrgetter(path.removeprefix("torch."))(tshim)


def short_name(target: Any) -> str:
    if isinstance(target, str):
        return target
    path = _paths().get(id(target))
    return path.rpartition(".")[2] if path else getattr(target, "__name__", type(target).__name__)


def qualified_name(target: Callable[..., Any]) -> str:
    if (path := torch_path(target)) is not None:
        return path
    module, name = getattr(target, "__module__", None), short_name(target).replace("<lambda>", "_lambda")
    return name if module in (None, "builtins") else f"{module}.{name}"


def as_reported(function: Any, kwargs: dict[str, Any]) -> Any:
    """A pooling that returns indices is another function in PyTorch."""
    if kwargs.get("return_indices") is True:
        return getattr(functional, f"{short_name(function)}_with_indices", function)
    return function
