"""Random integers and permutations."""

from typing import Any

import ml_dtypes
import numpy as np

from tshim._core import dtypes
from tshim._core.casting import cast
from tshim._core.device import CPU
from tshim._core.generator import Generator
from tshim._core.mistakes import warn
from tshim._core.sizes import Shape, is_symbolic, less
from tshim._core.spec import Spec
from tshim._core.tensor import Tensor
from tshim._ops.random import cuda_kernels, laws
from tshim._ops.random.keys import follows_philox
from tshim._ops.random.laws import check_dtype, new_spec, spec_like
from tshim._registry import composite

_INT64 = np.iinfo(np.int64)
# From this many possible values on, each draw takes two words.
_WIDE_SPAN = 1 << 28


def _digits(dtype: dtypes.dtype) -> int:
    return int(ml_dtypes.finfo(dtype.numpy).nmant) + 1


def _limits(dtype: dtypes.dtype) -> tuple[int, int]:
    if dtype is dtypes.bool:
        return 0, 1
    info = ml_dtypes.finfo(dtype.numpy) if dtype.is_floating_point else np.iinfo(dtype.numpy)
    return int(info.min), int(info.max)


def _last_exact(dtype: dtypes.dtype) -> int:
    """The dtype holds every integer from 0 to this one."""
    return 1 << _digits(dtype) if dtype.is_floating_point else _limits(dtype)[1]


def _inwards(bound: int, outside: int, dtype: dtypes.dtype) -> int:
    """A bound of a floating draw, moved in by one step if its neighbour on the inside would round to the `outside`."""
    neighbour = bound - outside
    rounded = float(cast(np.int64(neighbour), dtype.numpy))
    if (rounded >= bound) if outside > 0 else (rounded < bound):
        return int(rounded) - outside * (1 << abs(neighbour).bit_length() - _digits(dtype))
    return bound


def _draw(spec: Spec, generator: Generator | None, first: int, last: int, wide: bool) -> Tensor:
    if follows_philox(spec.device):
        return laws.integers(spec, generator, first, last, wide=wide)
    return laws.integers(spec, generator, first, last, wide)


def _between(spec: Spec, generator: Generator | None, low: int, high: int) -> Tensor:
    dtype = spec.dtype
    if dtype.is_complex:
        raise RuntimeError(f"random_ draws integers, which it cannot put in a tensor of {dtype}")
    check_dtype("random_", dtype, dtypes.EVERY - dtypes.FLOAT8)
    if not less(low, high):
        raise RuntimeError(f"random_ expects 'from' to be less than 'to', but got from={low} >= to={high}")
    if is_symbolic(low) or is_symbolic(high):
        return _draw(spec, generator, low, high - 1, True)
    least, most = _limits(dtype)
    for name, bound in (("from", low), ("to - 1", high - 1)):
        if not _INT64.min <= bound <= _INT64.max:
            raise ValueError(f"Overflow when unpacking long: {name} is {bound}")
        if not least <= bound <= most:
            raise RuntimeError(f"{name} is out of bounds for {dtype}: {bound}")
    if dtype.is_floating_point and max(-low, high - 1) > _last_exact(dtype):
        warn(f"random_: {dtype} does not hold every integer from {low} to {high - 1}")
        low, high = _inwards(low, -1, dtype), _inwards(high, 1, dtype)
        if low >= high:
            raise RuntimeError(f"random_ expects 'from' to be less than 'to' once both are rounded to {dtype}")
    return _draw(spec, generator, low, high - 1, high - low >= _WIDE_SPAN)


@composite("random_.default")
def random_(self: Tensor, generator: Generator | None) -> Tensor:
    check_dtype("random_", self.dtype, dtypes.REALS | dtypes.BOOL)
    return self.copy_(_draw(self._spec, generator, 0, _last_exact(self.dtype), self.dtype.itemsize == 8))


@composite("random_.from", "random_.to")
def random_between_(self: Tensor, to: int | None, generator: Generator | None, from_: int = 0) -> Tensor:
    if to is None and from_ == _INT64.min and self.dtype in (dtypes.int64, *dtypes.FLOATS - {dtypes.float16}):
        # Counted from 0 and wrapping round, this is every 64-bit word.
        return self.copy_(_draw(self._spec, generator, 0, -1, True))
    if to is None:
        to = min(_last_exact(self.dtype.to_real()), _INT64.max) + 1
    return self.copy_(_between(self._spec, generator, from_, to))


@composite("randint")
def randint(
    high: int, size: Shape, dtype: Any, device: Any, generator: Generator | None = None, low: int = 0
) -> Tensor:
    return _between(new_spec(size, dtype, device), generator, low, high)


@composite("randint_like")
def randint_like(
    self: Tensor, high: Any, dtype: Any, device: Any, memory_format: Any, generator: Any = None, low: int = 0
) -> Tensor:
    if isinstance(high, Tensor):
        if high.ndim or not (high.device is CPU or (high.is_meta and self.is_meta)):
            raise RuntimeError("high must be a scalar tensor and on CPU")
        high = low + 1 if high.is_meta else int(high.item())
    return _between(spec_like(self, dtype, device, memory_format), generator, low, high)


@composite("randperm")
def randperm(n: int, dtype: Any, device: Any, generator: Generator | None = None) -> Tensor:
    spec = new_spec((n,), dtype, device)
    check_dtype("randperm", spec.dtype, dtypes.REALS)
    if not is_symbolic(n) and n - 1 > _last_exact(spec.dtype) and spec.dtype is not dtypes.bfloat16:
        raise RuntimeError(f"n cannot be greater than {_last_exact(spec.dtype) + 1} for {spec.dtype.label} type")
    if follows_philox(spec.device):
        return cuda_kernels.permutation(spec, generator)
    return laws.permutation(spec, generator)
