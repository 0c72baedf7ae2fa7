"""Evenly spaced values, and powers."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._core.casting import cast, kind_of
from tshim._core.device import resolve
from tshim._core.mistakes import warn
from tshim._core.sizes import less
from tshim._core.spec import Spec
from tshim._core.tensor import Tensor
from tshim._ops.compensated import fused_multiply_add, has_cheap_float64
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
    base, count = jnp.where(early, start, end), jnp.where(early, count, count - (steps - 1))
    if precision == np.float32 and not has_cheap_float64():
        return fused_multiply_add(step, cast(count, precision), base)
    if precision == np.float32:
        # PyTorch fuses this multiplication and addition, and XLA may not. In float64 the product is exact.
        step = cast(step, np.float64)
    return base + step * cast(count, precision)


def _spaced_integers(start: Scalar, end: Scalar, steps: int, dtype: Any) -> Array:
    """The exact values, truncated, with no floats at all."""
    start, end = (cast(cast(jnp.asarray(value), dtype), np.int64) for value in (start, end))
    count, gaps = jnp.arange(steps), jnp.maximum(steps - 1, 1)
    whole, part = jnp.divmod(end - start, gaps)
    carried, left = jnp.divmod(part * count, gaps)
    floor = start + whole * count + carried
    return floor + ((floor < 0) & (left != 0))


_SPACED = {"check": _check_spacing, "differentiable": False, "any_device": True}


@kernel("linspace.default", bounded=("start", "end"), **_SPACED)
@kernel("linspace.Tensor_Tensor", "linspace.Tensor_Scalar", "linspace.Scalar_Tensor", **_SPACED)
def linspace(start: Scalar, end: Scalar, steps: int, dtype: Any) -> Array:
    dtype = _result_dtype(start, end, dtype)
    inexact = dtypes.from_numpy(dtype) in dtypes.INEXACT
    if not (inexact or has_cheap_float64()):
        return cast(_spaced_integers(start, end, steps, dtype), dtype)
    precision = dtype if inexact else np.float64
    return cast(_spaced(start, end, steps, dtype, precision), dtype)


@kernel("logspace", dynamic=("base",), **_SPACED)
def logspace(start: Scalar, end: Scalar, steps: int, base: Scalar, dtype: Any) -> Array:
    dtype = _result_dtype(start, end, dtype)
    precision: Any = np.complex128 if dtype.kind == "c" else np.float64
    # Integers keep float64 on every device: truncating a power that is one bit short would give 99 for 100.
    if dtypes.from_numpy(dtype) in dtypes.INEXACT and not has_cheap_float64():
        precision = np.promote_types(dtype, np.float32)
    exponents = _spaced(start, end, steps, precision if steps == 1 else dtype, precision)
    return cast(cast(jnp.asarray(base), precision) ** exponents, dtype)


@composite("range")
def inclusive_range(start: float, end: float, dtype: Any, device: Any, step: float = 1) -> Tensor:
    warn("torch.range is deprecated, since it includes its end. Use torch.arange.")
    dtype = dtype or dtypes.get_default_dtype()
    if dtype not in dtypes.REALS:
        raise NotImplementedError(f"\"range\" not implemented for '{dtype.label}'")
    if not (math.isfinite(start) and math.isfinite(end)):
        raise RuntimeError(f"unsupported range: {start} -> {end}")
    if not dtype.is_floating_point:
        start, end, step = int(start), int(end), int(step)
    if step == 0 or not (end - start) * step >= 0:
        raise RuntimeError(f"a step of {step} does not lead from {start} to {end}")
    count = int((end - start) / step) + 1
    if dtype.is_floating_point and not resolve(device).policy.cheap_float64:
        return aten.arange(start, start + (count - 0.5) * step, step, dtype=dtype, device=device)
    precision = dtypes.float64 if dtype.is_floating_point else dtypes.int64
    return (aten.arange(count, dtype=precision, device=device) * step + start).to(dtype)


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
