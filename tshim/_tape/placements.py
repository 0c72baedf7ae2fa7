"""Reading and updating a view of a tensor, as linear plans that can be padded: where the view lies is an argument."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax

from tshim._core import dtypes, strides
from tshim._core.sizes import Shape
from tshim._core.spec import Spec, spec_of
from tshim._core.tensor import Tensor
from tshim._core.window import to_logical, to_physical
from tshim._execute.padding.families import Recipe
from tshim._execute.padding.operands import with_shape
from tshim._execute.padding.sizing import Sizing
from tshim._tape import plan as plans

# For each dimension of a view that is a box in its base: the base's dimension, or None if it has one distinct element.
Box = tuple[int | None, ...]


def _box(base: Spec, view: Spec, offset: int) -> tuple[Box, list[int]] | None:
    """Also the index of the box's first element."""
    dims = {step: dim for dim, step in enumerate(base.strides) if base.shape[dim] > 1}
    starts = [offset // step % size for size, step in zip(base.shape, base.strides, strict=True)]
    found: list[int | None] = []
    for size, step in zip(view.shape, view.strides, strict=True):
        dim = None if size == 1 or step == 0 else dims.pop(step, -1)
        if dim is not None and (dim < 0 or starts[dim] + size > base.shape[dim]):
            return None
        found.append(dim)
    return tuple(found), starts


def _in_box(box: Box, base: Spec, view: Spec, arrays: Sequence[Any], starts: Sequence[Any]) -> Any:
    spread = sorted((dim for dim in range(view.ndim) if box[dim] is not None), key=lambda dim: box[dim] or 0)
    sizes = [view.shape[box.index(dim)] if dim in box else 1 for dim in range(base.ndim)]
    if len(arrays) == 1:
        values = lax.dynamic_slice(arrays[0], starts, sizes, allow_negative_indices=False)
        values = values.reshape([view.shape[dim] for dim in spread]).transpose(strides.inverse(spread))
        return lax.broadcast_in_dim(values, view.shape, sorted(spread))
    values = arrays[1].transpose([*spread, *(dim for dim in range(view.ndim) if dim not in spread)])
    return lax.dynamic_update_slice(arrays[0], values.reshape(sizes), starts, allow_negative_indices=False)


def _by_strides(base: Spec, view: Spec, arrays: Sequence[Any], numbers: Sequence[Any]) -> Any:
    steps = (lax.broadcasted_iota(int, view.shape, dim) * step for dim, step in enumerate(numbers[1:]))
    places, flat = sum(steps, start=jnp.asarray(numbers[0])), to_physical(arrays[0], base).reshape(-1)
    if len(arrays) == 1:
        return jnp.take(flat, places, mode="clip")
    return to_logical(flat.at[places].set(arrays[1], mode="drop", unique_indices=True).reshape(base.physical), base)


class _Form(NamedTuple):
    """All of a plan but its sizes. The dtypes may be a real one and its complex one."""

    base: Spec
    dtype: dtypes.dtype
    conj: bool
    neg: bool
    box: Box | None
    updates: bool


def _as_reals(spec: Spec, other: dtypes.dtype) -> Spec:
    """A complex tensor that is seen together with a real one has a last dimension for its two parts."""
    if spec.dtype is other or not spec.dtype.is_complex:
        return spec
    return spec_of(other, spec.device, (*spec.shape, 2), (*(2 * step for step in spec.strides), 1))


def _plan(form: _Form, sizes: Sequence[Any]) -> plans.Plan:
    base = with_shape(form.base, tuple(sizes[: form.base.ndim]))
    view = spec_of(form.dtype, base.device, tuple(sizes[base.ndim :]))
    outer, inner = _as_reals(base, view.dtype), _as_reals(view, base.dtype)
    place = _by_strides if form.box is None else functools.partial(_in_box, form.box)

    def compute(xp: Any, arrays: Sequence[Any], numbers: Sequence[Any]) -> Any:
        arrays = arrays if outer is base else [jnp.stack([arrays[0].real, arrays[0].imag], -1)]
        found = place(outer, inner, arrays, numbers)
        found = found if inner is view else lax.complex(*jnp.unstack(found, axis=-1))
        found = found.conj() if form.conj else found
        return -found if form.neg else found

    name = "CopySlices" if form.updates else "AsStridedBackward0"
    return plans.linear(name, compute, *(base, view)[: 1 + form.updates])


@functools.lru_cache(maxsize=1024)
def _sized_plan(form: _Form, shape: Shape) -> plans.Plan:
    base, make = form.base, functools.partial(_plan, form)
    key = _plan, base.dtype, base.device, base.order, base.ndim, len(shape), *form[1:]
    found = make(sizes := (*base.shape, *shape))
    found.sizing = Sizing.by(lambda: Recipe(key, sizes, make))
    return found


forget = _sized_plan.cache_clear


def padded_plan(
    base: Spec, view: Spec, offset: int, updates: bool, seen: Sequence[Tensor]
) -> tuple[plans.Plan, list[int]] | None:
    """The plan and its numbers, if these sizes keep changing. `base` fills its storage, and `seen` may be padded."""
    is_plain = view.dtype is base.dtype and not (view.conj or view.neg)
    if not (is_plain or (view.dtype.to_real() is base.dtype.to_real() and not updates)) or base.conj or base.neg:
        return None
    if type(base.numel) is not int or view.numel == 0 or not Sizing.is_possible(base.device):
        return None
    outer, inner = _as_reals(base, view.dtype), _as_reals(view, base.dtype)
    offset *= 1 if inner is view else 2
    box, numbers = _box(outer, inner, offset) or (None, [offset, *inner.strides])
    plan = _sized_plan(_Form(base, view.dtype, view.conj, view.neg, box, updates), view.shape)
    return (plan, numbers) if plan.sizing is not None and plan.sizing.decide(plan, seen, numbers) else None
