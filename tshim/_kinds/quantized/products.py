"""Matrix products of bytes, accumulated in int32, on arrays."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._kinds.quantized.rounding import choose_for, converted, single, to_integers
from tshim._ops.helpers import Array, Scalar, divide
from tshim._registry import kernel

# float32 holds every sum of this many products of two int8.
_EXACT_TERMS = 1024


def _as_integers(x: Array, weight: Array) -> Array:
    return lax.dot_general(x, weight, (((1,), (1,)), ((), ())), preferred_element_type=np.int32)


def _as_floats(x: Array, weight: Array) -> Array:
    spans = [slice(start, start + _EXACT_TERMS) for start in range(0, max(x.shape[1], 1), _EXACT_TERMS)]
    return sum(jnp.matmul(single(x[:, s]), single(weight[:, s]).T, precision="highest").astype(np.int32) for s in spans)


# Ways to multiply (rows, in) by (out, in), both int8. All give the same int32: `benchmarks/quantized.py` times them.
PRODUCTS = {"int8": _as_integers, "float32": _as_floats}
PRODUCT = "int8"


def accumulate(x: Array, zero_point: Scalar, weight: Array, offsets: Array, sums: Array) -> Array:
    """`(x - zero_point) @ (weight - offsets).T` for uint8 `x`. `sums` has the sum of each row of the second factor."""
    # XLA's fast kernel takes two signed operands.
    rows = lax.bitcast_convert_type(x ^ np.uint8(128), np.int8).reshape(int(np.prod(x.shape[:-1])), x.shape[-1])
    found = PRODUCTS[PRODUCT](rows, weight) - rows.sum(1, np.int32, keepdims=True) * offsets
    return (found - (jnp.asarray(zero_point).astype(np.int32) - 128) * sums).reshape(*x.shape[:-1], len(weight))


def requantize(
    total: Array, step: Array, bias: Array | None, scale: Scalar, zero_point: Scalar, relu: bool, dtype: Any = np.uint8
) -> Array:
    """From sums whose unit is `step`, and a bias in real units, to integers of another scale."""
    steps = single(total) if bias is None else single(total) + divide(bias, step)
    steps = steps * divide(step, single(scale))
    return to_integers(jnp.maximum(steps, 0) if relu else steps, zero_point, dtype)


def _to_floats(total: Array, step: Array, bias: Array | None) -> Array:
    return single(total) * step if bias is None else single(total) * step + bias


def dynamic_affine(
    x: Array, weight: Array, bias: Array | None, scales: Array, offsets: Array, sums: Array, reduce_range: bool
) -> Array:
    """Quantize `x` to its own range, and multiply. A float16 weight is only widened."""
    if weight.dtype != np.int8:
        product = jnp.einsum("...i,oi->...o", x, single(weight), precision="highest")
        return product if bias is None else product + bias
    scale, zero_point = choose_for(x, 0, 255, reduce_range)
    values = converted(x, scale, zero_point, np.uint8)
    return _to_floats(accumulate(values, zero_point, weight, offsets, sums), single(scale) * scales, bias)


_WEIGHTS = "Tensor weight, Tensor? bias, Tensor? scales, Tensor? offsets, Tensor? sums"


@kernel(f"_dynamic_linear(Tensor x, {_WEIGHTS}, bool reduce_range, bool relu) -> Tensor", differentiable=False)
def dynamic_linear(
    x: Array, weight: Array, bias: Array, scales: Array, offsets: Array, sums: Array, /, reduce_range: bool, relu: bool
) -> Array:
    found = dynamic_affine(x, weight, bias, scales, offsets, sums, reduce_range)
    return jnp.maximum(found, 0) if relu else found


@kernel(
    f"_static_linear(Tensor x, {_WEIGHTS}, float[] scale, int[] zero_point, bool relu) -> Tensor",
    dynamic=("scale", "zero_point"),
    differentiable=False,
)
def static_linear(
    x: Array,
    weight: Array,
    bias: Array,
    scales: Array,
    offsets: Array,
    sums: Array,
    /,
    scale: Any,
    zero_point: Any,
    relu: bool,
) -> Array:
    """`scale` and `zero_point` hold the input's, and then the result's. Without those the result is float32."""
    total, step = accumulate(x, zero_point[0], weight, offsets, sums), single(scale[0]) * scales
    if len(scale) == 2:
        return requantize(total, step, bias, scale[1], zero_point[1], relu)
    return jnp.maximum(_to_floats(total, step, bias), 0 if relu else -np.inf)
