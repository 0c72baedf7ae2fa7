"""Matrix products, and the linear layer."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from tshim._core import dtypes
from tshim._core.casting import cast
from tshim._core.sizes import Shape, broadcast, expands_to
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, Scalar, is_constant
from tshim._ops.multiplying import accumulated, as_rows, multiplied, on_cpu, plus_bias, takes_bias
from tshim._registry import Promote, aten, composite, kernel

_PRODUCT: dict[str, Any] = {"promote": Promote.SAME, "accepts": dtypes.NUMBERS, "precision": "matmul"}


def _times(a: Array, b: Array, by_columns: bool, rounded: bool) -> Array:
    """`a @ b`. For one row, XLA's CPU backend would first copy a `b` that is stored by columns."""
    product = multiplied if rounded else accumulated
    if by_columns and on_cpu() and b.ndim == 2 and all(size == 1 for size in a.shape[:-1]):
        return product(jnp.matmul, b.T, a.reshape(a.shape[-1])).reshape(*a.shape[:-1], b.shape[1])
    return product(jnp.matmul, a, b)


def _by_columns(call: dict[str, Any] | None) -> bool:
    return call is not None and call["b"].strides[0] == 1


def _check_inner(a: Shape, b: Shape) -> None:
    if a[-1] != b[max(len(b) - 2, 0)]:
        shown = ["x".join(map(str, shape)) for shape in (a, b)]
        raise RuntimeError(f"mat1 and mat2 shapes cannot be multiplied ({shown[0]} and {shown[1]})")


def _ranked(name: str, a: Array, b: Array, *ranks: int, call: Any = None, rounded: bool = True) -> Array:
    if (a.ndim, b.ndim) != ranks:
        raise RuntimeError(f"{name} expects a {ranks[0]}D and a {ranks[1]}D tensor, but got {a.ndim}D and {b.ndim}D")
    _check_inner(a.shape, b.shape)
    return _times(a, b, _by_columns(call), rounded)


@kernel("mm.default", **_PRODUCT)
def mm(a: Array, b: Array, /, *, call: Any = None) -> Array:
    return _ranked("mm", a, b, 2, 2, call=call)


@kernel("mv", **_PRODUCT)
def mv(a: Array, b: Array, /) -> Array:
    return _ranked("mv", a, b, 2, 1)


@kernel("dot", **_PRODUCT)
def dot(a: Array, b: Array, /) -> Array:
    return _ranked("dot", a, b, 1, 1)


@kernel("bmm.default", **_PRODUCT)
def bmm(a: Array, b: Array, /) -> Array:
    if a.shape[:1] != b.shape[:1]:
        raise RuntimeError(f"bmm expects equal batch sizes, but got the shapes {list(a.shape)} and {list(b.shape)}")
    return _ranked("bmm", a, b, 3, 3)


def _matmul_node(call: dict[str, Any]) -> str:
    names = {(1, 1): "DotBackward0", (2, 1): "MvBackward0", (1, 2): "SqueezeBackward4", (2, 2): "MmBackward0"}
    return names.get((call["a"].ndim, call["b"].ndim), "UnsafeViewBackward0")


@kernel("matmul", "linalg_matmul", **_PRODUCT, node=_matmul_node, saves=["a", "b"])
def matmul(a: Array, b: Array, /, *, call: Any = None) -> Array:
    if not a.ndim or not b.ndim:
        raise RuntimeError(f"both arguments to matmul need to be at least 1D, but they are {a.ndim}D and {b.ndim}D")
    _check_inner(a.shape, b.shape)
    broadcast(a.shape[:-2], b.shape[:-2])
    return _times(a, b, _by_columns(call), rounded=True)


@kernel("addmm.default", **_PRODUCT, special={"beta": (0, 1), "alpha": (1,)})
def addmm(base: Array, a: Array, b: Array, /, beta: Scalar, alpha: Scalar, *, call: Any = None) -> Array:
    if takes_bias(a) and b.ndim == 2 and base.shape == b.shape[1:] and is_constant(alpha, 1) and is_constant(beta, 1):
        return plus_bias(_ranked("addmm", a, b, 2, 2), base)
    result = _ranked("addmm", a, b, 2, 2, call=call, rounded=False)
    if not expands_to(base.shape, result.shape):
        raise RuntimeError(f"addmm: the input of shape {list(base.shape)} does not expand to {list(result.shape)}")
    if not is_constant(alpha, 1):
        result = result * cast(jnp.asarray(alpha), result.dtype)
    if not is_constant(beta, 0):  # with beta=0, a NaN in the input must not reach the result
        result = result + (base if is_constant(beta, 1) else base * cast(jnp.asarray(beta), result.dtype))
    return result.astype(a.dtype)


def _widening(name: str) -> Callable[..., Tensor]:
    def product(*tensors: Tensor, out_dtype: dtypes.dtype, **factors: Scalar) -> Tensor:
        source = tensors[-1]
        if source.is_cpu:
            raise NotImplementedError(f"{name} with `out_dtype` runs only on accelerators, as in PyTorch")
        allowed = source.dtype, dtypes.float32 if source.dtype in dtypes.HALVES else None
        if tensors[-2].dtype is not source.dtype or out_dtype not in allowed:
            raise RuntimeError(f"{name}: out_dtype must be the dtype of both factors, or float32 if they have 16 bits")
        return getattr(aten, name)(*(tensor.to(out_dtype) for tensor in tensors), **factors)

    if "add" in name:
        return lambda x, a, b, /, out_dtype, beta, alpha: product(x, a, b, out_dtype=out_dtype, beta=beta, alpha=alpha)
    return lambda a, b, /, out_dtype: product(a, b, out_dtype=out_dtype)


for _name in ("mm", "bmm", "addmm", "baddbmm"):
    composite(f"{_name}.dtype")(_widening(_name))


def _linear_node(call: dict[str, Any]) -> str:
    plain, biased = (
        ("MmBackward0", "AddmmBackward0") if call["x"].ndim == 2 else ("UnsafeViewBackward0", "ViewBackward0")
    )
    return plain if call["bias"] is None else biased


@kernel("linear", **_PRODUCT, node=_linear_node, saves=["x", "weight"])
def linear(x: Array, /, weight: Array, bias: Array | None, *, call: Any = None) -> Array:
    if not x.ndim or weight.ndim not in (1, 2):
        raise RuntimeError(
            f"linear needs an input of at least 1D and a 1D or 2D weight, not {x.ndim}D and {weight.ndim}D"
        )
    rows = as_rows(x)
    _check_inner(rows.shape, weight.shape[::-1])
    if bias is not None and takes_bias(x) and weight.ndim == 2 and bias.shape == weight.shape[:1]:
        return plus_bias(multiplied(jnp.matmul, rows, weight.T), bias).reshape(*x.shape[:-1], weight.shape[0])
    by_columns = call is None or call["weight"].strides[-1] == 1
    result = _times(rows, weight.T, by_columns, rounded=bias is None).reshape(*x.shape[:-1], *weight.shape[:-1])
    if bias is not None:
        if not expands_to(bias.shape, result.shape):
            raise RuntimeError(f"linear: the bias of shape {list(bias.shape)} does not expand to {list(result.shape)}")
        result = result + bias
    return result.astype(x.dtype)
