"""Products of vectors, chains of matrices and whole tensors."""

import functools
from collections.abc import Sequence

import jax.numpy as jnp

from tshim._core import dtypes, sizes
from tshim._core.mistakes import warn_once
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array
from tshim._ops.linalg.common import deprecation, refusing
from tshim._ops.multiplying import multiplied, widens
from tshim._registry import Promote, aten, composite, kernel

_SAME_NUMBERS = {"promote": Promote.SAME, "accepts": dtypes.NUMBERS}


@kernel("vdot", **_SAME_NUMBERS)
def vdot(a: Array, b: Array, /) -> Array:
    if a.ndim != 1 or b.ndim != 1:
        raise RuntimeError(f"vdot: 1D tensors expected, but got {a.ndim}D and {b.ndim}D")
    if a.shape != b.shape:
        raise RuntimeError(f"vdot: inconsistent tensor size: {a.shape[0]} and {b.shape[0]} elements")
    return multiplied(jnp.matmul, a.conj(), b)


@kernel(
    "linalg_vecdot",
    promote=Promote.SAME,
    accepts=dtypes.INEXACT,
    opmath=True,
    broadcasts=True,
    saves=("a", "b"),
    check=refusing("linalg.vecdot"),
)
def vecdot(a: Array, b: Array, /, dim: int) -> Array:
    products = jnp.atleast_1d(a.conj() * b)
    return products.sum(sizes.wrap_dim(dim, products.ndim))


@kernel("_int_mm", promote=Promote.SAME, accepts={dtypes.int8})
def int_mm(a: Array, b: Array, /) -> Array:
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise RuntimeError(f"_int_mm: shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied as matrices")
    return jnp.matmul(a, b, preferred_element_type=jnp.int32)


@composite("outer", "ger")
def outer(a: Tensor, b: Tensor, /) -> Tensor:
    if a.ndim != 1 or b.ndim != 1:
        raise RuntimeError(f"outer: Expected 1-D vectors, but got {a.ndim}-D and {b.ndim}-D")
    return aten.mul(aten.unsqueeze(a, 1), b)


@composite("inner")
def inner(a: Tensor, b: Tensor, /) -> Tensor:
    if a.ndim == 0 or b.ndim == 0:
        return aten.mul(a, b)
    if a.shape[-1] != b.shape[-1]:
        raise RuntimeError(f"inner: the last dimension must match, but got shapes {list(a.shape)} and {list(b.shape)}")
    return aten.tensordot(a, b, [-1], [-1])


@composite("kron")
def kron(a: Tensor, b: Tensor, /) -> Tensor:
    ndim = max(a.ndim, b.ndim)
    outside, inside = ((1,) * (ndim - x.ndim) + tuple(x.shape) for x in (a, b))
    blocks = aten.mul(
        aten.reshape(a, [size for count in outside for size in (count, 1)]),
        aten.reshape(b, [size for count in inside for size in (1, count)]),
    )
    return aten.reshape(blocks, [m * n for m, n in zip(outside, inside, strict=True)])


@kernel("tensordot", precision="matmul", node="ViewBackward0", saves=("a", "b"), **_SAME_NUMBERS)
def tensordot(a: Array, b: Array, dims_a: Sequence[int], dims_b: Sequence[int], /) -> Array:
    if len(dims_a) != len(dims_b):
        raise RuntimeError(f"tensordot: both dimension lists should have same length, but got {dims_a} and {dims_b}")
    if dims_a and 0 in (a.ndim, b.ndim):
        raise IndexError("tensordot: a 0-d tensor has no dimension to contract")
    dims_a, dims_b = sizes.wrap_dims(dims_a, a.ndim), sizes.wrap_dims(dims_b, b.ndim)
    for i, j in zip(dims_a, dims_b, strict=True):
        if b.shape[j] == 1:
            a = a.sum(i, a.dtype, keepdims=True)
        elif a.shape[i] == 1:
            b = b.sum(j, b.dtype, keepdims=True)
        elif a.shape[i] != b.shape[j]:
            raise RuntimeError(
                f"tensordot: contracted dimensions need to match, but dim {i} of the first tensor has size "
                f"{a.shape[i]} and dim {j} of the second has size {b.shape[j]}"
            )
    return multiplied(functools.partial(jnp.tensordot, axes=(dims_a, dims_b)), a, b)


@kernel("linalg_multi_dot", precision="matmul", node="ViewBackward0", saves=("factors",), **_SAME_NUMBERS)
def multi_dot(factors: list[Array], /) -> Array:
    shapes = [list(factor.shape) for factor in factors]
    if len(factors) < 2:
        raise RuntimeError(f"multi_dot(): expected at least 2 tensors but got {len(factors)}")
    if {len(shapes[0]), len(shapes[-1])} - {1, 2} or any(len(shape) != 2 for shape in shapes[1:-1]):
        raise RuntimeError(f"multi_dot(): the first and last tensors must be 1D or 2D, and the rest 2D. Got {shapes}")
    for left, right in zip(shapes, shapes[1:], strict=False):
        if left[-1] != right[0]:
            raise RuntimeError(f"multi_dot(): tensors of shapes {left} and {right} cannot be multiplied")
    return jnp.linalg.multi_dot(factors)


@composite("chain_matmul")
def chain_matmul(matrices: list[Tensor], /) -> Tensor:
    warn_once(deprecation("chain_matmul", "torch.linalg.multi_dot"))
    if not matrices or any(matrix.ndim != 2 for matrix in matrices):
        raise RuntimeError(
            f"chain_matmul(): expected one or more matrices, but got {[list(m.shape) for m in matrices]}"
        )
    return aten.linalg_multi_dot(matrices) if len(matrices) > 1 else aten.clone(matrices[0])


@kernel(
    "bilinear", precision="matmul", opmath=widens, saves=("a", "b", "weight"), node="ViewBackward0", **_SAME_NUMBERS
)
def bilinear(a: Array, b: Array, weight: Array, bias: Array | None, /) -> Array:
    if a.ndim == 0 or b.ndim == 0 or a.shape[:-1] != b.shape[:-1]:
        raise RuntimeError(f"bilinear(): input batch dimensions do not match: got {list(a.shape)} and {list(b.shape)}")
    if weight.shape[1:] != (a.shape[-1], b.shape[-1]):
        raise RuntimeError(
            f"bilinear(): {a.shape[-1]} and {b.shape[-1]} features do not fit a weight of {list(weight.shape)}"
        )
    if bias is not None and bias.shape[:1] != weight.shape[:1]:
        raise RuntimeError(f"bilinear(): a bias of {list(bias.shape)} does not fit a weight of {list(weight.shape)}")
    result = jnp.einsum("...i,oij,...j->...o", a, weight, b)
    return result if bias is None else result + bias


@kernel("_trilinear", precision="matmul", **_SAME_NUMBERS)
def trilinear(
    a: Array,
    b: Array,
    c: Array,
    /,
    expand1: Sequence[int],
    expand2: Sequence[int],
    expand3: Sequence[int],
    sumdim: Sequence[int],
    unroll_dim: int,
) -> Array:
    ndim = a.ndim + len(expand1)
    # PyTorch loops over this dimension to save memory, which changes no result.
    if not 0 <= unroll_dim < ndim:
        raise RuntimeError(f"_trilinear: unroll_dim must be in [0, {ndim - 1}], but got {unroll_dim}")
    own, second, third, kept = (
        [dim for dim in range(ndim) if dim not in sizes.wrap_dims(left_out, ndim)]
        for left_out in (expand1, expand2, expand3, sumdim)
    )
    return jnp.einsum(a, own, b, second, c, third, kept)


@kernel("linalg_cross", opmath=True, **_SAME_NUMBERS)
def linalg_cross(a: Array, b: Array, /, dim: int) -> Array:
    if a.ndim != b.ndim:
        raise RuntimeError(f"linalg.cross: inputs must have the same number of dimensions, not {a.ndim} and {b.ndim}")
    axis = sizes.wrap_dim(dim, a.ndim)
    if a.ndim == 0:
        raise IndexError("linalg.cross: a 0-d tensor has no dimension to take the product in")
    if a.shape[axis] != 3 or b.shape[axis] != 3:
        raise RuntimeError(f"linalg.cross: dimension {dim} must have length 3, not {a.shape[axis]} and {b.shape[axis]}")
    sizes.broadcast(a.shape, b.shape)
    return jnp.cross(a, b, axis=axis)


@composite("cross")
def cross(a: Tensor, b: Tensor, /, dim: int | None) -> Tensor:
    if dim is None:
        if 3 not in a.shape:
            raise RuntimeError(f"cross: no dimension of size 3 in input of shape {list(a.shape)}")
        dim = a.shape.index(3)
        if dim != a.ndim - 1:
            warn_once("torch.cross without `dim` is deprecated: it takes the first dimension of size 3, not the last.")
    return aten.linalg_cross(a, b, dim=dim)
