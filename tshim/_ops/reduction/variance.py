"""Variance, standard deviation, covariance and correlation."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes, sizes
from tshim._core.casting import kind_of
from tshim._core.mistakes import warn
from tshim._ops.helpers import Array, axes_of, divide, require
from tshim._ops.reduction.common import WHOLE, Axes, Dims, as_rows, averaged, count_over, refusing
from tshim._ops.reduction.norms import root, squared
from tshim._registry import Promote, kernel
from tshim._registry.definitions import at_each_call

_NO_FREEDOM = "{}(): degrees of freedom is <= 0: the correction is not less than the number of values."


def _correction(unbiased: bool, correction: Any) -> float:
    return float(unbiased if correction is None else correction)


def _options(name: str, node: str) -> dict[str, Any]:
    def check(call: dict[str, Any]) -> None:
        x, correction = call["x"], call.get("correction")
        if x.dtype not in dtypes.INEXACT:
            raise RuntimeError(f"{name}(): std and var only support floating point and complex dtypes, not {x.dtype}")
        if isinstance(correction, complex):
            raise RuntimeError(f"{name}(): the correction must be a real number, not {correction}")
        count = count_over(x.shape, axes_of(call.get("dim"), x.ndim))
        if not sizes.is_symbolic(count) and count <= _correction(call.get("unbiased", True), correction):
            at_each_call(call, warn, _NO_FREEDOM.format(name))

    saves = ("x", 0) if name.startswith("std") else ("x",)
    return {"check": check, "opmath": True, "static": ("correction",), "node": node, "saves": saves}


def _centred(x: Array, axes: Axes) -> Array:
    # Measured from its first element, a constant tensor has a mean, and so a variance, of exactly 0.
    first = x[tuple(slice(1 if axis in axes else None) for axis in range(x.ndim))]
    shifted = x - jax.lax.stop_gradient(first)
    return shifted - averaged(shifted.sum(axes, keepdims=True), count_over(x.shape, axes))


def _mean(x: Array, dim: Dims, keepdim: bool) -> Array:
    axes = axes_of(dim, x.ndim)
    mean = averaged(x.sum(axes, keepdims=keepdim), count_over(x.shape, axes))
    # PyTorch keeps a running mean here, which turns NaN at the element after an infinity.
    finite = jnp.isfinite(as_rows(x, axes)[..., :-1]).all(-1).reshape(mean.shape)
    return mean + jnp.where(finite, 0, np.asarray(np.nan, mean.dtype))


@kernel("var", **_options("var", "VarBackward0"))
def var(x: Array, /, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, correction: Any = None) -> Array:
    axes = axes_of(dim, x.ndim)
    total, count = squared(_centred(x, axes)).sum(axes, keepdims=keepdim), count_over(x.shape, axes)
    if count == 0:
        return total + np.nan
    return averaged(total, jnp.maximum(jnp.asarray(count, total.dtype) - _correction(unbiased, correction), 0))


@kernel("std", **_options("std", "StdBackward0"))
def std(x: Array, /, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, correction: Any = None) -> Array:
    return root(var(x, dim, unbiased, keepdim, correction))


@kernel("var_mean", **_options("var_mean", "VarMeanBackward0"))
def var_mean(
    x: Array, /, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, correction: Any = None
) -> tuple[Array, Array]:
    return var(x, dim, unbiased, keepdim, correction), _mean(x, dim, keepdim)


@kernel("std_mean", **_options("std_mean", "StdMeanBackward0"))
def std_mean(
    x: Array, /, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, correction: Any = None
) -> tuple[Array, Array]:
    return std(x, dim, unbiased, keepdim, correction), _mean(x, dim, keepdim)


def _check_cov(call: dict[str, Any]) -> None:
    refusing("cov", dtypes.BOOL)(call)
    x = call["x"]
    if x.ndim > 2:
        raise RuntimeError(f"cov(): expected input to have two or fewer dimensions, but it has {x.ndim}")
    observations = x.shape[-1] if x.ndim else 1
    kinds = {"fweights": ("integral", WHOLE - dtypes.BOOL), "aweights": ("floating point", dtypes.FLOATS)}
    for name, (kind, accepted) in kinds.items():
        weights = call.get(name)
        if weights is not None and (weights.ndim > 1 or weights.numel != observations):
            raise RuntimeError(f"cov(): {name} must hold one value for each of {observations} observations: {weights}")
        if weights is not None and weights.dtype not in accepted:
            raise RuntimeError(f"cov(): expected {name} to have {kind} dtype, not {weights.dtype}")
    weighted = call.get("fweights") is not None or call.get("aweights") is not None
    if not weighted and x.shape[:-1] != (0,) and not sizes.less(call.get("correction", 1), observations):
        at_each_call(call, warn, _NO_FREEDOM.format("cov"))


def _covariance(x: Array, correction: int, fweights: Array, aweights: Array) -> Array:
    x = jnp.atleast_2d(x)
    weights = jnp.ones(x.shape[1], x.real.dtype)
    for name, given in (("fweights", fweights), ("aweights", aweights)):
        if given is not None:
            require((given.real >= 0).all(), RuntimeError, f"cov(): {name} cannot be negative")
            weights = weights * given.real.astype(weights.dtype)
    total = weights.sum()
    if weights.size and (fweights is not None or aweights is not None):
        require(total != 0, RuntimeError, "cov(): weights sum to zero, so they cannot be normalized")
    centred = x - averaged((x * weights).sum(1, keepdims=True), total)
    if aweights is None:
        freedom = total - correction
    else:
        # Written over one divisor, so that a single observation leaves exactly no freedom.
        freedom = divide((weights * (total - correction * aweights.real)).sum(), total)
    if x.shape[1] == 1:
        centred = centred * 0
    return averaged(centred @ (centred * weights).T.conj(), jnp.maximum(freedom, 0))


_COV: dict[str, Any] = {"check": _check_cov, "promote": Promote.FLOAT, "accepts": dtypes.INEXACT, "opmath": True}


@kernel("cov", operands=("x", "aweights"), node="SqueezeBackward0", **_COV)
def cov(x: Array, /, correction: int, fweights: Array, aweights: Array) -> Array:
    found = _covariance(x, correction, fweights, aweights)
    return found.reshape(()) if found.size == 1 else found


@kernel("corrcoef", node="ClampBackward1", **_COV)
def corrcoef(x: Array, /) -> Array:
    matrix = _covariance(x, 1, None, None)
    if matrix.shape == (1, 1):
        return divide(matrix, matrix).squeeze()
    spread = jnp.sqrt(matrix.diagonal())
    found = divide(divide(matrix, spread[:, None]), spread)
    if kind_of(found) == dtypes.COMPLEX:
        return jax.lax.complex(_clipped(found.real), _clipped(found.imag))
    return _clipped(found)


def _clipped(x: Array) -> Array:
    return jnp.where(abs(x) > 1, jnp.sign(x), x)
