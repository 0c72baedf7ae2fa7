"""Reductions, scans, products and sorts: the padding that they would read is replaced by a neutral value."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._execute.padding import arrays
from tshim._execute.padding.evaluation import Equation, rule
from tshim._ops.helpers import Array


def neutral(name: str, dtype: Any) -> Any:
    """The value that the primitive of this name passes over."""
    if name.endswith(("max", "min", "logsumexp")):
        least, most = (0, 1) if dtype == np.bool_ else (-np.inf, np.inf)
        if jnp.issubdtype(dtype, np.integer):
            least, most = jnp.iinfo(dtype).min, jnp.iinfo(dtype).max
        return np.asarray(most if name.endswith("min") else least, dtype)
    return ~np.zeros((), dtype) if name.endswith("and") else np.asarray(name.endswith(("prod", "mul")), dtype)


@rule("argmax", "argmin", *(f"reduce_{name}" for name in ("and", "max", "min", "or", "prod", "sum", "xor")))
def reduction(call: Equation, x: Array) -> Any:
    return call.bind(call.masked(x, call.params["axes"], neutral(call.name, x.dtype)))


@rule("reduce")
def custom_reduction(call: Equation, *operands: Array) -> Any:
    count = len(operands) // 2
    pairs = zip(operands[:count], operands[count:], strict=True)
    return call.bind(*(call.masked(x, call.params["dimensions"], start) for x, start in pairs), *operands[count:])


@rule("cumlogsumexp", "cummax", "cummin", "cumprod", "cumsum")
def running(call: Equation, x: Array) -> Any:
    return call.bind(call.masked(x, [call.params["axis"]] * call.params["reverse"], neutral(call.name, x.dtype)))


@rule("dot_general")
def product(call: Equation, a: Array, b: Array) -> Any:
    """Both sides are masked, since zero times an infinity would be NaN."""
    left, right = call.params["dimension_numbers"][0]
    return call.bind(call.masked(a, left, 0), call.masked(b, right, 0, position=1))


@rule("sort")
def sort(call: Equation, *operands: Array) -> Any:
    shape = operands[0].shape
    if not (sizes := call.sizes.padded(call.result, [call.params["dimension"]])):
        return call.bind(*operands)
    is_padding = jnp.broadcast_to(~arrays.inside(shape, sizes), shape)
    return call.bind(is_padding, *operands, num_keys=call.params["num_keys"] + 1)[1:]


@rule("top_k")
def top_k(call: Equation, x: Array) -> Any:
    """Floats are ordered by their bits, so the least is the NaN that has them all set."""
    axis, least = call.params["axis"], neutral("max", x.dtype)
    if jnp.issubdtype(x.dtype, np.floating):
        least = lax.bitcast_convert_type(~np.zeros((), f"u{x.dtype.itemsize}"), x.dtype)
    return call.bind(call.masked(x, [axis], least), k=min(call.sizes.room(call.params["k"]), x.shape[axis]))
