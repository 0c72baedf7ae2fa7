"""The arithmetic between floats and integers, on arrays.

Ties round to even, and are common where one scale is a multiple of another. So the order of operations matters, and
PyTorch has two: conversions add the zero point and then round, while operators round and then add it.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._ops.compensated import fused_multiply_add, has_cheap_float64
from tshim._ops.helpers import Array, Scalar, divide, index_dtype
from tshim._registry import Host, kernel, layouts

# The least scale that is chosen for a range of values: a little under the least normal float16.
_LEAST_SCALE = float(np.float32(6.1e-5))
# So many steps saturate a qint32, whatever its zero point.
_BEYOND = 2.0**33


def double(xp: Any = jnp) -> np.dtype[Any]:
    """float64, or float32 inside a user's 32-bit transform."""
    return np.dtype(np.float64) if xp is np else jax.dtypes.canonicalize_dtype(np.float64)


def single(value: Scalar, xp: Any = jnp) -> Array:
    return xp.asarray(value).astype(np.float32)


def reciprocal(scale: Scalar, xp: Any = jnp) -> Array:
    if has_cheap_float64(xp) or np.ndim(scale) or jnp.result_type(scale) != np.float64:
        return divide(xp.ones((), np.float32), single(scale, xp))
    # XLA's float32 division on a GPU may miss by a bit, which moves every tie. Its float64 division is exact. The scale
    # is rounded with no cast, or the compiler would see that float32 is enough.
    rounded = jax.lax.reduce_precision(jnp.asarray(scale, double()), exponent_bits=8, mantissa_bits=23)
    return single(1 / rounded)


def to_integers(steps: Array, zero_point: Scalar, dtype: Any, top: int | None = None, xp: Any = jnp) -> Array:
    """Round a number of steps from zero, and saturate. NaN goes to the top."""
    limits = np.iinfo(dtype)
    top = limits.max if top is None else top
    if limits.bits > 8 and not has_cheap_float64(xp) and index_dtype() == np.int64:
        bounded = jnp.where(steps < _BEYOND, jnp.maximum(jnp.rint(steps), -_BEYOND), _BEYOND).astype(np.int64)
        return jnp.clip(bounded + jnp.asarray(zero_point).astype(np.int64), limits.min, top).astype(dtype)
    exact = np.float32 if limits.bits == 8 else double(xp)
    shifted = xp.rint(steps).astype(exact) + xp.asarray(zero_point).astype(exact)
    return xp.where(shifted < top, xp.maximum(shifted, limits.min), top).astype(dtype)


def centred(values: Array, zero_point: Scalar, xp: Any = jnp) -> Array:
    return values.astype(np.float32) - single(zero_point, xp)


def converted(x: Array, scale: Scalar, zero_point: Scalar, dtype: Any, top: int | None = None, xp: Any = jnp) -> Array:
    inverse, offset = reciprocal(scale, xp), single(zero_point, xp)
    return to_integers(fused_multiply_add(x, inverse, offset, xp), 0, dtype, top, xp)


def operand(values: Array, scale: Scalar, zero_point: Scalar, xp: Any = jnp) -> Array:
    """The floats that an operator computes with."""
    step = single(scale, xp)
    return fused_multiply_add(values, step, -single(zero_point, xp) * step, xp)


def choose(least: Array, most: Array, low: int, high: int, symmetric: bool = False) -> tuple[Array, Array]:
    """The scale and zero point that map a range, stretched to include zero, onto the integers from `low` to `high`."""
    wide = double()
    least, most = jnp.minimum(least, 0).astype(wide), jnp.maximum(most, 0).astype(wide)
    balanced = (least < 0) & (most > 0) & symmetric
    if symmetric:
        half = (high - low) // 2
        step = jnp.maximum(-least / (half + 1), most / half)
        least, most = jnp.where(balanced, -step * (half + 1), least), jnp.where(balanced, step * half, most)
    exact = divide(most - least, jnp.asarray(high - low, wide))
    exact = jnp.where(jnp.isinf(reciprocal(exact)), 0.1, exact)
    zero_point = jnp.where(balanced, (low + high) / 2, low - divide(least, exact))
    return jnp.maximum(exact, _LEAST_SCALE), jnp.clip(jnp.rint(zero_point), low, high).astype(np.int32)


def choose_for(x: Array, low: int, high: int, reduce_range: bool) -> tuple[Array, Array]:
    """`choose` for all of an array. A reduced range has one bit less."""
    low, high = (low // 2, high // 2) if reduce_range else (low, high)
    return choose(jnp.min(x, initial=0), jnp.max(x, initial=0), low, high)


_EXACT: dict[str, Any] = {"host": Host.SMALL, "layout": layouts.channels_last_if_first, "differentiable": False}
_BY_NUMBERS: dict[str, Any] = {**_EXACT, "dynamic": ("scale", "zero_point")}


@kernel("_quantize(Tensor x, float scale, int zero_point, ScalarType stored, int top) -> Tensor", **_BY_NUMBERS)
def quantize(xp: Any, x: Array, /, scale: Scalar, zero_point: Scalar, stored: Any, top: int) -> Array:
    return converted(x, scale, zero_point, stored, top, xp)


@kernel("_quantize_result(Tensor x, float scale, int zero_point, ScalarType stored, int top) -> Tensor", **_BY_NUMBERS)
def quantize_result(xp: Any, x: Array, /, scale: Scalar, zero_point: Scalar, stored: Any, top: int) -> Array:
    return to_integers(x * reciprocal(scale, xp), zero_point, stored, top, xp)


@kernel("_dequantize_operand(Tensor x, float scale, int zero_point) -> Tensor", **_BY_NUMBERS)
def dequantize_operand(xp: Any, x: Array, /, scale: Scalar, zero_point: Scalar) -> Array:
    return operand(x, scale, zero_point, xp)


@kernel("_dequantize(Tensor x, float scale, int zero_point) -> Tensor", **_BY_NUMBERS)
def dequantize(xp: Any, x: Array, /, scale: Scalar, zero_point: Scalar) -> Array:
    return centred(x, zero_point, xp) * single(scale, xp)


@kernel("_quantize_channels(Tensor x, Tensor scales, Tensor offsets, ScalarType stored, int top) -> Tensor", **_EXACT)
def quantize_channels(xp: Any, x: Array, /, scales: Array, offsets: Array, stored: Any, top: int) -> Array:
    if offsets.dtype.kind == "f":
        return converted(x, xp.where(scales == 0, 1, scales), offsets, stored, top, xp)
    # The sum is exact in float64, so XLA cannot fuse it with the product, which PyTorch rounds first.
    return to_integers(single((x * reciprocal(scales, xp)).astype(double(xp)) + offsets, xp), 0, stored, top, xp)


@kernel("_dequantize_channels(Tensor x, Tensor scales, Tensor offsets) -> Tensor", **_EXACT)
def dequantize_channels(xp: Any, x: Array, /, scales: Array, offsets: Array) -> Array:
    return (centred(x, offsets, xp).astype(scales.dtype) * scales).astype(np.float32)


@kernel("_choose_range(Tensor x, int low, int high, bool reduce_range) -> (Tensor, Tensor)", differentiable=False)
def choose_range(x: Array, /, low: int, high: int, reduce_range: bool) -> tuple[Array, Array]:
    return choose_for(x, low, high, reduce_range)


def pack_bits(xp: Any, values: Array, bits: int) -> Array:
    """Several unsigned values to a byte along the last axis, the first in the lowest bits."""
    count = 8 // bits
    size = -(-values.shape[-1] // count)
    whole = xp.pad(values.astype(np.uint8), [(0, 0)] * (values.ndim - 1) + [(0, size * count - values.shape[-1])])
    shifted = whole.reshape(*values.shape[:-1], size, count) << np.arange(0, 8, bits, dtype=np.uint8)
    return shifted.sum(-1, dtype=np.uint8)


def unpack_bits(packed: Array, bits: int) -> Array:
    values = (packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)) & np.uint8(2**bits - 1)
    return values.reshape(*packed.shape[:-1], packed.shape[-1] * (8 // bits))


@kernel("_pack_bits(Tensor x, int bits) -> Tensor", host=Host.SMALL)
def _pack_bits(xp: Any, x: Array, /, bits: int) -> Array:
    return pack_bits(xp, x, bits)


@kernel("_unpack_bits(Tensor x, int bits) -> Tensor", host=Host.SMALL)
def _unpack_bits(x: Array, /, bits: int) -> Array:
    return unpack_bits(x, bits)
