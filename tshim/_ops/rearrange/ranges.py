"""Evenly spaced values, and powers."""

import math
import warnings
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._core.casting import cast, kind_of
from tshim._core.sizes import less
from tshim._core.spec import Spec
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, Scalar, divide
from tshim._registry import aten, composite, kernel


def _check_spacing(call: dict[str, Any]) -> None:
    if less(call["steps"], 0):
        raise RuntimeError(f"number of steps must be non-negative, not {call['steps']}")
    for end in (call["start"], call["end"]):
        if isinstance(end, Spec) and end.ndim:
            raise RuntimeError(f"the start and the end must be numbers or 0-dimensional tensors, not {end}")
    if call["dtype"] is not None and call["dtype"] not in dtypes.NUMBERS and call["steps"] not in (0, 1):
        raise NotImplementedError(f"linspace and logspace are not implemented for '{call['dtype'].label}'")


def _result_dtype(start: Scalar, end: Scalar, dtype: Any) -> Any:
    kind = max(kind_of(start), kind_of(end), dtypes.FLOATING)
    if dtype is not None and kind == dtypes.COMPLEX and dtype.kind != "c":
        raise RuntimeError(f"a complex start or end can't be safely cast to the dtype {dtype}")
    return dtypes.of_kind(kind).numpy if dtype is None else dtype


def _spaced(start: Scalar, end: Scalar, steps: int, dtype: Any, precision: Any) -> Array:
    """Each half is measured from its own end, so that both ends are exact."""
    start, end = (cast(cast(lax.stop_gradient(jnp.asarray(value)), dtype), precision) for value in (start, end))
    if steps == 1:
        return start.reshape(1)
    count = jnp.arange(steps)
    # PyTorch subtracts floating-point ends in their own dtype.
    span = end - start if np.issubdtype(dtype, np.integer) else cast(cast(end - start, dtype), precision)
    step, early = divide(span, cast(jnp.maximum(steps - 1, 1), precision)), count < jnp.maximum(steps // 2, 1)
    if precision == np.float32:
        # PyTorch fuses this multiplication and addition, and XLA may not. In float64 the product is exact.
        step = cast(step, np.float64)
    return jnp.where(early, start, end) + step * cast(jnp.where(early, count, count - (steps - 1)), precision)


_SPACED = {"check": _check_spacing, "differentiable": False, "any_device": True}


@kernel("linspace.default", bounded=("start", "end"), **_SPACED)
@kernel("linspace.Tensor_Tensor", "linspace.Tensor_Scalar", "linspace.Scalar_Tensor", **_SPACED)
def linspace(start: Scalar, end: Scalar, steps: int, dtype: Any) -> Array:
    dtype = _result_dtype(start, end, dtype)
    precision = dtype if dtypes.from_numpy(dtype) in dtypes.INEXACT else np.float64
    return cast(_spaced(start, end, steps, dtype, precision), dtype)


@kernel("logspace", dynamic=("base",), **_SPACED)
def logspace(start: Scalar, end: Scalar, steps: int, base: Scalar, dtype: Any) -> Array:
    dtype = _result_dtype(start, end, dtype)
    precision = np.complex128 if dtype.kind == "c" else np.float64
    exponents = _spaced(start, end, steps, precision if steps == 1 else dtype, precision)
    return cast(cast(jnp.asarray(base), precision) ** exponents, dtype)


@composite("range")
def inclusive_range(start: float, end: float, dtype: Any, device: Any, step: float = 1) -> Tensor:
    warnings.warn("torch.range is deprecated, since it includes its end. Use torch.arange.", stacklevel=5)
    dtype = dtype or dtypes.get_default_dtype()
    if dtype not in dtypes.REALS:
        raise NotImplementedError(f"\"range\" not implemented for '{dtype.label}'")
    if not (math.isfinite(start) and math.isfinite(end)):
        raise RuntimeError(f"unsupported range: {start} -> {end}")
    if not dtype.is_floating_point:
        start, end, step = int(start), int(end), int(step)
    if step == 0 or not (end - start) * step >= 0:
        raise RuntimeError(f"a step of {step} does not lead from {start} to {end}")
    precision = dtypes.float64 if dtype.is_floating_point else dtypes.int64
    return (aten.arange(int((end - start) / step) + 1, dtype=precision, device=device) * step + start).to(dtype)


@kernel("vander", accepts=dtypes.STANDARD)
def vander(x: Array, /, N: int | None, increasing: bool) -> Array:
    if x.ndim != 1:
        raise RuntimeError(f"vander: x must be a one-dimensional tensor, but its shape is {list(x.shape)}")
    count = x.shape[0] if N is None else N
    if less(count, 0):
        raise RuntimeError(f"vander: N must be non-negative, not {N}")
    x = cast(x, np.int64) if kind_of(x) < dtypes.FLOATING else x
    powers = jnp.cumprod(jnp.where(jnp.arange(count) == 0, 1, x[:, None]), 1)
    return powers if increasing else powers[:, ::-1]
