"""Views that keep all of a tensor's elements: reshapes, permutations and broadcasts."""

import math
from collections.abc import Sequence

from tshim._core import formats, strides
from tshim._core.sizes import Shape, infer_shape, less, wrap_dim, wrap_dims
from tshim._core.spec import Geometry
from tshim._core.tensor import Tensor
from tshim._registry import aten, composite, view


def _keeping(g: Geometry, dims: Sequence[int]) -> Geometry:
    return g._replace(shape=tuple(g.shape[d] for d in dims), strides=tuple(g.strides[d] for d in dims))


def _reshaped(g: Geometry, shape: Sequence[int], /) -> Geometry | None:
    shape = infer_shape(shape, math.prod(g.shape))
    steps = strides.reshaped(g.shape, g.strides, shape)
    return None if steps is None else g._replace(shape=shape, strides=steps)


@composite("view_copy.default")
def _reshaped_copy(tensor: Tensor, shape: Sequence[int], /) -> Tensor:
    return aten._unsafe_view(aten.clone(tensor, memory_format=formats.contiguous_format), shape)


view("reshape", otherwise=_reshaped_copy, node="ViewBackward0")(_reshaped)


@view("view.default")
def view_as_shape(g: Geometry, shape: Shape, /) -> Geometry:
    found = _reshaped(g, shape)
    if found is None:
        raise RuntimeError(
            "view size is not compatible with input tensor's size and stride: "
            f"{list(g.shape)} with strides {list(g.strides)} cannot be seen as {list(shape)}. Use .reshape(...)."
        )
    return found


view("_unsafe_view", tied=False)(view_as_shape)


@view("alias", "lift_fresh", "lift")
def alias(g: Geometry, /) -> Geometry:
    return g


@composite("view_as")
def view_as(self: Tensor, other: Tensor) -> Tensor:
    return aten.view(self, other.shape)


@composite("reshape_as")
def reshape_as(self: Tensor, other: Tensor) -> Tensor:
    return aten.reshape(self, other.shape)


@composite("flatten")
def flatten(self: Tensor, start_dim: int, end_dim: int) -> Tensor:
    shape = self._spec.shape
    start, end = wrap_dim(start_dim, len(shape)), wrap_dim(end_dim, len(shape))
    if start > end:
        raise RuntimeError("flatten() has invalid args: start_dim cannot come after end_dim")
    if shape and start == end:
        return self
    return aten.reshape(self, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


@view("unflatten", node="ViewBackward0")
def unflatten(g: Geometry, /, dim: int, sizes: Shape) -> Geometry:
    dim = wrap_dim(dim, g.ndim)
    if not sizes or not g.ndim:
        raise RuntimeError("unflatten: sizes must be non-empty, and the tensor must have a dimension")
    return view_as_shape(g, (*g.shape[:dim], *infer_shape(sizes, g.shape[dim]), *g.shape[dim + 1 :]))


@composite("ravel")
def ravel(self: Tensor) -> Tensor:
    return self.contiguous().view(-1)


@view("squeeze")
def squeeze(g: Geometry, /, dim: int | Shape | None = None) -> Geometry:
    dims = range(g.ndim) if dim is None else wrap_dims((dim,) if isinstance(dim, int) else dim, g.ndim)
    return _keeping(g, [d for d in range(g.ndim) if d not in dims or g.shape[d] != 1])


@view("unsqueeze")
def unsqueeze(g: Geometry, /, dim: int) -> Geometry:
    dim = wrap_dim(dim, g.ndim + 1)
    step = g.shape[dim] * g.strides[dim] if dim < g.ndim else 1
    return g._replace(shape=(*g.shape[:dim], 1, *g.shape[dim:]), strides=(*g.strides[:dim], step, *g.strides[dim:]))


@view("expand", "broadcast_to", node="ExpandBackward0")
def expand(g: Geometry, /, size: Shape) -> Geometry:
    extra = len(size) - g.ndim
    if extra < 0:
        raise RuntimeError(
            f"expand: the number of sizes provided ({len(size)}) is less than the tensor's {g.ndim} dims"
        )
    shape, steps = list(size), [0] * len(size)
    for dim in reversed(range(len(size))):
        old = g.shape[dim - extra] if dim >= extra else 1
        if shape[dim] == -1 and dim >= extra:
            shape[dim] = old
        if less(shape[dim], 0) or (old != 1 and old != shape[dim]):
            raise RuntimeError(
                f"The expanded size of the tensor ({shape[dim]}) must match the existing size ({old}) at "
                f"non-singleton dimension {dim}: {list(g.shape)} cannot expand to {list(size)}"
            )
        if shape[dim] == old and g.ndim:
            steps[dim] = g.strides[dim - extra] if dim >= extra else shape[dim + 1] * steps[dim + 1]
    return g._replace(shape=tuple(shape), strides=tuple(steps))


@composite("expand_as")
def expand_as(self: Tensor, other: Tensor) -> Tensor:
    return aten.expand(self, other.shape)


@view("permute")
def permute(g: Geometry, /, dims: Shape) -> Geometry:
    if len(dims) != g.ndim:
        raise RuntimeError(
            f"permute: the tensor has {g.ndim} dimensions, and the ordering {list(dims)} has {len(dims)}"
        )
    return _keeping(g, wrap_dims(dims, g.ndim))


@view("transpose", "swapaxes", "swapdims", node="TransposeBackward0")
def transpose(g: Geometry, first: int, second: int, /) -> Geometry:
    first, second = wrap_dim(first, g.ndim), wrap_dim(second, g.ndim)
    return _keeping(g, [second if d == first else first if d == second else d for d in range(g.ndim)])


@view("t")
def t(g: Geometry, /) -> Geometry:
    if g.ndim > 2:
        raise RuntimeError(f"t() expects a tensor with <= 2 dimensions, but self is {g.ndim}D")
    return transpose(g, 0, -1)


@view("numpy_T", node="PermuteBackward0")
def reversed_dims(g: Geometry, /) -> Geometry:
    return _keeping(g, range(g.ndim)[::-1])


@view("mT", node="TransposeBackward0")
def matrix_transpose(g: Geometry, /) -> Geometry:
    if g.ndim == 1:
        raise RuntimeError("tensor.mT is only supported on matrices or batches of matrices. Got 1-D tensor.")
    return transpose(g, -2, -1) if g.ndim else g


@composite("mH", "adjoint")
def adjoint(self: Tensor) -> Tensor:
    return aten.mT(self).conj()


@composite("matrix_H")
def hermitian(self: Tensor) -> Tensor:
    if self.ndim not in (0, 2):
        raise RuntimeError(f"tensor.H is only supported on matrices (2-D tensors). Got {self.ndim}-D tensor.")
    return adjoint(self)


@view("movedim", "moveaxis", node="PermuteBackward0")
def movedim(g: Geometry, /, source: int | Shape, destination: int | Shape) -> Geometry:
    sources, places = (wrap_dims((d,) if isinstance(d, int) else d, g.ndim) for d in (source, destination))
    if len(sources) != len(places):
        raise RuntimeError(f"movedim: source {list(sources)} and destination {list(places)} differ in length")
    moved, others = dict(zip(places, sources, strict=True)), (d for d in range(g.ndim) if d not in sources)
    return _keeping(g, [moved[d] if d in moved else next(others) for d in range(g.ndim)])
