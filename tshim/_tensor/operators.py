"""The methods that the schema table generates, and Python's operators."""

from collections.abc import Callable, Iterator
from typing import Any

import tshim._dispatch.foreach  # noqa: F401
from tshim._core import dtypes, formats
from tshim._core.mistakes import warn
from tshim._core.tensor import Tensor, extends_tensor
from tshim._dispatch import dispatch
from tshim._dispatch.overrides import shortcut_for
from tshim._ops import queries
from tshim._registry import aten
from tshim._registry.table import BY_BASE

for _base, _entries in BY_BASE.items():
    # A method that is written by hand stays, whichever module is imported first.
    if _base not in vars(Tensor) and any("method" in entry.bindings for entry in _entries):
        setattr(Tensor, _base, dispatch.operator(_base) if _base.startswith("__") else dispatch.method(_base))

_BINARY = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "floordiv": "floor_divide"}
_BINARY |= {"mod": "remainder", "pow": "pow"}
for _symbol, _base in _BINARY.items():
    setattr(Tensor, f"__{_symbol}__", dispatch.operator(_base))
    setattr(Tensor, f"__i{_symbol}__", dispatch.operator(f"{_base}_"))
for _base in ("eq", "ne", "lt", "le", "gt", "ge", "matmul"):
    setattr(Tensor, f"__{_base}__", dispatch.operator(_base))


def _reflected(function: Callable[[Tensor, Any], Any]) -> Callable[[Tensor, Any], Any]:
    def reflected(self: Tensor, other: Any) -> Any:
        try:
            return function(self, other)
        except TypeError:
            return NotImplemented

    return reflected


def _power_of(exponent: Tensor, base: Any) -> Tensor:
    if not isinstance(base, Tensor) and getattr(exponent, "dtype", None) in dtypes.HALVES:
        base = aten.scalar_tensor(base, dtype=aten.result_type(base, exponent), device=exponent.device)
    return aten.pow(base, exponent)


def _reversed(tensor: Tensor) -> Tensor:
    if tensor._spec.ndim > 2:
        warn("`x.T` reverses all the dimensions. Use `x.mT` for a batch of matrices, or else `x.permute`.")
    return aten.numpy_T(tensor)


@extends_tensor
class _Operators:
    __radd__, __rmul__ = dispatch.operator("add"), dispatch.operator("mul")
    __rand__, __ror__, __rxor__ = (dispatch.operator(f"bitwise_{name}") for name in ("and", "or", "xor"))
    __rsub__ = _reflected(aten.rsub)
    __rtruediv__ = __rdiv__ = _reflected(lambda self, other: self.reciprocal().mul(other))
    __rfloordiv__ = _reflected(lambda self, other: aten.div(other, self, rounding_mode="floor"))
    __rmod__ = _reflected(lambda self, other: aten.remainder(other, self))
    __rpow__ = _reflected(_power_of)
    __rmatmul__ = _reflected(lambda self, other: aten.matmul(other, self))
    __rlshift__ = _reflected(lambda self, other: aten.bitwise_left_shift(other, self))
    __rrshift__ = _reflected(lambda self, other: aten.bitwise_right_shift(other, self))
    __div__, __idiv__ = dispatch.operator("div"), dispatch.operator("div_")
    __neg__, __pos__, __abs__ = map(dispatch.method, ("neg", "positive", "abs"))
    __hash__ = object.__hash__

    T, H, mT, mH = map(property, (_reversed, aten.matrix_H, aten.mT, aten.mH))
    real = property(aten.real, lambda self, value: aten.real(self).copy_(value))
    imag = property(aten.imag, lambda self, value: aten.imag(self).copy_(value))
    item, __bool__ = shortcut_for(aten.item)(queries.item), shortcut_for(aten.is_nonzero)(queries.is_nonzero)

    def __invert__(self: Any) -> Tensor:
        if self.dtype.kind > dtypes.INTEGER:
            raise TypeError("~ (operator.invert) is only implemented on integer and Boolean-type tensors")
        return self.bitwise_not()

    def __iter__(self: Any) -> Iterator[Tensor]:
        if self.ndim == 0:
            raise TypeError("iteration over a 0-d tensor")
        return iter(self.unbind(0))

    def __reversed__(self: Any) -> Tensor:
        return self.flip(0) if self.ndim else self

    def __contains__(self: Any, element: Any) -> bool:
        if not isinstance(element, (Tensor, int, float, complex)):
            raise RuntimeError(f"Tensor.__contains__ only supports Tensor or scalar, not {type(element).__name__}")
        return bool((self == element).any())

    @shortcut_for(
        lambda self, memory_format=formats.contiguous_format: aten.contiguous(self, memory_format=memory_format)
    )
    def contiguous(self: Any, memory_format: formats.memory_format = formats.contiguous_format) -> Tensor:
        """This tensor if its elements lie in order in memory, and otherwise a copy in which they do.

        `view` may need that.

        Args:
            memory_format: The order: row-major by default, or `torch.channels_last`.

        Shape:
            That of the tensor.

        Example:
            >>> import tshim as torch
            >>> x = torch.arange(6).view(2, 3).t()
            >>> x.is_contiguous()
            False
            >>> x.contiguous().view(-1)
            tensor([0, 3, 1, 4, 2, 5])
        """
        if self._spec.contiguous and memory_format is formats.contiguous_format:
            return self
        return aten.contiguous(self, memory_format=memory_format)
