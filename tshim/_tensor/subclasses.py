"""What a subclass of Tensor inherits, so that operators give results of its own class."""

import types
from collections.abc import Sequence
from typing import Any

from tshim._core import dtypes, formats
from tshim._core.buffer import MissingBuffer
from tshim._core.device import resolve
from tshim._core.packages import upward
from tshim._core.sizes import check_sizes
from tshim._core.spec import spec_of
from tshim._core.stack import unwatched
from tshim._core.tensor import Tensor, alias, extends_tensor, wrap
from tshim._dispatch import call_forms, overrides
from tshim._tensor import gradients

# The runtime calls the plain geometry queries all the time, so they are never taken over.
_ALWAYS_PLAIN = {"as_subclass", "__new__", "__deepcopy__", "__reduce_ex__", "__array_wrap__", "__iter__"}
_TENSOR_PROPERTIES = ("T", "H", "mT", "mH", "real", "imag", "data")
# PyTorch hands the other operators to `__torch_function__` as themselves.
_METHODS_OF_OPERATORS = {
    **{name: name for name in ("add", "sub", "mul", "div", "matmul", "ne", "lt", "le", "gt", "ge")},
    **{"truediv": "div", "mod": "remainder", "radd": "add", "rmul": "mul"},
    **{"iadd": "add_", "isub": "sub_", "imul": "mul_", "idiv": "div_", "itruediv": "div_"},
    **{"ifloordiv": "floor_divide_", "imod": "remainder_"},
    **{f"r{name}": f"bitwise_{name}" for name in ("and", "or", "xor")},
}
WRAPPED = MissingBuffer(
    RuntimeError, "a wrapper subclass has no values of its own: only its __torch_dispatch__ can compute with it"
)


def is_wrapper_subclass(tensor: Tensor) -> bool:
    return tensor._storage.buffer is WRAPPED


@extends_tensor
class _Subclasses:
    __torch_function__ = classmethod(overrides.subclass_default)

    @classmethod
    def __init_subclass__(cls: Any, **options: Any) -> None:
        super(Tensor, cls).__init_subclass__(**options)  # type: ignore[misc]
        if "__torch_dispatch__" in vars(cls):
            cls._brings = upward.DISPATCH.bit
            if getattr(cls.__torch_function__, "__func__", None) is overrides.subclass_default:
                cls.__torch_function__ = overrides.disabled  # or each result would be made an instance a second time

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Run an ATen call as if its tensors were plain ones."""
        with unwatched():
            return func(*args, **(kwargs or {}))

    @staticmethod
    def _make_wrapper_subclass(
        cls: type[Tensor],
        size: Sequence[int],
        strides: Sequence[int] | None = None,
        storage_offset: int | None = None,
        memory_format: Any = None,
        dtype: Any = None,
        layout: Any = formats.strided,
        device: Any = None,
        pin_memory: bool = False,
        requires_grad: bool = False,
    ) -> Tensor:
        """An instance of `cls` with geometry but no values, for its `__torch_dispatch__` to give a meaning to."""
        if not cls._brings:
            raise TypeError(f"{cls.__name__} must define __torch_dispatch__")
        if layout not in (None, formats.strided) or memory_format not in (None, formats.contiguous_format):
            raise NotImplementedError(
                "_make_wrapper_subclass with a layout or memory format is not implemented: give strides"
            )
        steps = None if strides is None else tuple(strides)
        spec = spec_of(dtype or dtypes.get_default_dtype(), resolve(device), check_sizes(tuple(size)), steps)
        tensor = alias(wrap(WRAPPED, spec.packed()), spec, storage_offset or 0, cls)
        return gradients.requires_grad_(tensor) if requires_grad else tensor


def publish_methods() -> None:
    """Make the methods that are written in Python overridable. Call it once they are all attached."""
    for name, member in list(vars(Tensor).items()):
        if name in _TENSOR_PROPERTIES:
            setattr(Tensor, name, member.getter(overrides.overridable(member.fget)))
        elif (
            type(member) is types.FunctionType and member.__module__ != Tensor.__module__ and name not in _ALWAYS_PLAIN
        ):
            setattr(Tensor, name, public := overrides.overridable(member))
            if public is not member and "<locals>" in member.__qualname__:
                public.__name__, public.__qualname__ = name, f"Tensor.{name}"
    for symbol, name in _METHODS_OF_OPERATORS.items():
        call_forms.METHODS_OF_OPERATORS[getattr(Tensor, f"__{symbol}__")] = getattr(Tensor, name)
    in_python = "backward lu module_load norm stft unique unique_consecutive"
    call_forms.hand_over_by_keyword(getattr(Tensor, name) for name in in_python.split())
