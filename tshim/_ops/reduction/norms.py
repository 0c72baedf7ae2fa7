"""Vector norms. At the zero vector their gradient is 0."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp

from tshim._core import dtypes, sizes
from tshim._core.casting import cast, kind_of
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, Scalar, axes_of, divide, require
from tshim._ops.reduction.common import WHOLE, Axes, Dims, count_over, dropped, refusing, widened, without_derivative
from tshim._ops.reduction.extremes import extreme
from tshim._registry import Promote, aten, composite, kernel, promotion


def squared(x: Array) -> Array:
    """The square of the magnitude."""
    return x.real * x.real + x.imag * x.imag if kind_of(x) == dtypes.COMPLEX else x * x


@jax.custom_jvp
def root(x: Array) -> Array:
    """The square root, with a derivative of 0 at 0."""
    return jnp.sqrt(x)


root.defjvps(lambda change, found, x: change * jnp.where(found == 0, 0, 0.5 / jnp.where(found == 0, 1, found)))


@jax.custom_jvp
def magnitude(x: Array) -> Array:
    """`abs`, with a derivative of 0 at 0."""
    return abs(x)


def _magnitude_change(change: Array, found: Array, x: Array) -> Array:
    if kind_of(x) == dtypes.COMPLEX:
        return (change * x.conj()).real / jnp.where(found == 0, 1, found)
    return change * jnp.where(x != x, 0, jnp.sign(x))


magnitude.defjvps(_magnitude_change)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _power_norm(size: Array, p: float, axes: Axes) -> Array:
    return (size**p).sum(axes, keepdims=True) ** (1 / p)


@_power_norm.defjvp
def _power_norm_jvp(p: float, axes: Axes, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (size,), (change,) = primals, tangents
    norm = _power_norm(size, p, axes)
    flat = (size == 0) | (norm == 0)
    slope = jnp.where(flat, 0, (jnp.where(flat, 1, size) / jnp.where(flat, 1, norm)) ** (p - 1))
    return norm, (change * slope).sum(axes, keepdims=True)


def p_norm(x: Array, p: float, axes: Axes) -> Array:
    """The norm of order `p` over `axes`, which are kept."""
    if isinstance(p, complex):
        raise RuntimeError(f"Expected a non-complex scalar as the order of a norm, not {p}")
    count = count_over(x.shape, axes)
    if count == 0 and (p < 0 or p == math.inf):
        raise RuntimeError(f"cannot compute the {p} norm on an empty tensor or dimension: it has no identity")
    if p == 0:
        return (x != 0).sum(axes, dtype=x.real.dtype, keepdims=True)
    if count == 1:
        return magnitude(x)
    if p == 2:
        return root(squared(x).sum(axes, keepdims=True))
    if p == 1:
        return magnitude(x).sum(axes, keepdims=True)
    if math.isinf(p):
        return extreme(jnp, magnitude(x), axes, largest=p > 0)
    return _power_norm(magnitude(x), float(p), axes)


def _check_norm(call: dict[str, Any]) -> None:
    source, target = call["x"].dtype, call.get("dtype")
    if source in WHOLE:
        raise RuntimeError(f"Expected a floating point or complex tensor as the input of a norm, not {source}")
    if target is not None and (target.kind != source.kind or promotion.promote_types(source, target) is not target):
        kind = "complex" if source.is_complex else "real floating point"
        raise RuntimeError(f"the dtype of a norm of {source} must be {kind} and no narrower, but is {target}")


# The norm of order 0 is a count, which PyTorch records without giving it a gradient.
_ORDER: dict[str, Any] = {"static": ("p",), "inert": lambda call: call["p"] == 0}


@kernel("linalg_vector_norm", "norm", check=_check_norm, accepts=dtypes.INEXACT, **_ORDER)
def vector_norm(x: Array, p: Scalar, /, dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Array:
    x, axes = x if dtype is None else cast(x, dtype), axes_of(dim, x.ndim)
    return dropped(p_norm(widened(x), 2 if p is None else p, axes), axes, keepdim).astype(x.real.dtype)


@kernel("linalg__powsum", accepts=dtypes.INEXACT, static=("p",))
def powsum(x: Array, p: Scalar, /, dim: Dims, keepdim: bool, dtype: Any) -> Array:
    x = x if dtype is None else cast(x, dtype)
    size = without_derivative(jnp, abs(widened(x)), "linalg._powsum")
    return (size ** float(p)).sum(axes_of(dim, x.ndim), keepdims=keepdim).astype(x.real.dtype)


@kernel("dist", promote=Promote.COMMON, accepts=dtypes.STANDARD, broadcasts=True, **_ORDER)
def dist(a: Array, b: Array, /, p: Scalar) -> Array:
    if kind_of(a) < dtypes.FLOATING:
        raise RuntimeError(f"dist(): Expected a floating point or complex tensor, not {dtypes.from_numpy(a.dtype)}")
    return vector_norm(a - b, p)


@kernel("renorm", check=refusing("renorm", WHOLE | dtypes.FLOAT8), opmath=True, static=("p",))
def renorm(x: Array, /, p: Scalar, dim: int, maxnorm: Scalar) -> Array:
    if isinstance(p, complex) or kind_of(maxnorm) == dtypes.COMPLEX:
        raise RuntimeError("renorm: p and maxnorm must be real-valued")
    if not p > 0:
        raise RuntimeError(f"renorm: non-positive-norm not supported, but p is {p}")
    if x.ndim < 2:
        raise RuntimeError(f"renorm: input needs at least 2 dimensions, but has {x.ndim}")
    kept = sizes.wrap_dim(dim, x.ndim)
    norm = p_norm(x, p, tuple(axis for axis in range(x.ndim) if axis != kept))
    limit = jnp.asarray(maxnorm).astype(norm.dtype)
    require(limit >= 0, RuntimeError, "renorm: expected maxnorm to be >= 0")
    return x * jnp.where(norm > limit, divide(limit, norm + 1e-7), 1)


@composite("frobenius_norm")
def frobenius_norm(self: Tensor, dim: tuple[int, ...], keepdim: bool) -> Tensor:
    if len(dim) > 2:
        raise RuntimeError(f"frobenius_norm(): Expected at most 2 dimensions, but `dim` has {len(dim)}")
    return aten.norm(self, 2, dim, keepdim)


@composite("norm_except_dim")
def norm_except_dim(v: Tensor, pow: int, dim: int) -> Tensor:
    if dim == -1:
        return aten.norm(v, pow)
    v.size(dim)  # raises for a dimension that it lacks
    if v.ndim == 1:
        return aten.norm(v.unsqueeze(1), pow, [1])
    return aten.norm(v, pow, [other for other in range(v.ndim) if other != dim % v.ndim], True)
