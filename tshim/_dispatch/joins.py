"""`cat` and `stack` of many tensors, in time, memory and compiles that do not grow faster than their number.

More than 16 are joined a few at a time, and the backward pass is views of the gradient.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tshim._core import dtypes
from tshim._core.device import CPU
from tshim._core.sizes import wrap_dim
from tshim._core.spec import Spec
from tshim._core.state import ANY_STACK, state
from tshim._core.tensor import Tensor, from_host
from tshim._ops.copies import check_stackable
from tshim._registry import aten, promotion
from tshim._tape import history
from tshim._tape.node import Grads, Node, named, next_sequence

# The most tensors that one kernel joins.
MOST = 16
NAMES = frozenset({"cat", "concat", "concatenate", "stack"})


class JoinNode(Node):
    specs: Sequence[Spec]
    dim: int

    def apply(self, grads: Grads, needed: tuple[bool, ...]) -> Grads:
        grad: Any = grads[0]
        if self.specs[0].ndim < grad.ndim and all(spec.shape == self.specs[0].shape for spec in self.specs):
            pieces = aten.unbind(grad, self.dim)
        else:
            lengths = [spec.shape[self.dim] if spec.ndim == grad.ndim else 0 for spec in self.specs]
            pieces = aten.split_with_sizes(grad, lengths, self.dim)
        return [
            _as(spec, piece) if flag else None for spec, piece, flag in zip(self.specs, pieces, needed, strict=True)
        ]

    def freeze(self) -> list[Tensor]:
        return []


def _as(spec: Spec, grad: Tensor) -> Tensor:
    grad = grad if grad._spec.ndim == spec.ndim else grad.reshape(spec.shape)
    return grad if grad._spec.dtype is spec.dtype else (grad if spec.dtype.is_complex else grad.real).to(spec.dtype)


def _in_rounds(parts: Sequence[Tensor], dim: int) -> Tensor:
    """Like tensors go in powers of two and others in pairs, so that few kernels serve any number."""
    while len(parts) > 1:
        joined, start = [], 0
        while start < len(parts):
            window = parts[start : start + MOST]
            alike = sum(1 for _ in itertools.takewhile(lambda each: each._spec is window[0]._spec, window))  # noqa: B023
            count = max(2, 1 << (alike.bit_length() - 1))
            joined.append(aten.cat(window[:count], dim) if len(window) > 1 else window[0])
            start += count
        parts = joined
    return parts[0]


def _joined(tensors: Sequence[Tensor], dim: int, stacks: bool) -> Tensor:
    specs = dict.fromkeys(tensor._spec for tensor in tensors)
    first = tensors[0]._spec
    if stacks:
        dim = wrap_dim(dim, first.ndim + 1)
        check_stackable([tensor._spec.shape for tensor in tensors])
    is_simple = all(spec.dtype is first.dtype and spec.device is CPU and spec.ndim == first.ndim for spec in specs)
    if is_simple and (stacks or first.ndim) and not ANY_STACK and all(s.contiguous or s.ndim < 4 for s in specs):
        buffers = [tensor._storage.buffer for tensor in tensors]
        # Results that wait in the queue are joined there, but for so many that this is no repeating run.
        if all(each.is_plain for each in buffers) and (len(tensors) > MOST**2 or not all(b.is_queued for b in buffers)):
            try:
                return from_host((np.stack if stacks else np.concatenate)([each._host() for each in tensors], dim))
            except (ValueError, IndexError):
                pass  # the kernels below say what is wrong
    dtype: dtypes.dtype = functools.reduce(promotion.promote_types, {spec.dtype for spec in specs})
    parts = [each if each._spec.dtype is dtype else aten.to(each, dtype) for each in tensors]
    if not stacks:
        return _in_rounds(parts, dim)
    if dim == first.ndim or not first.numel:
        return _in_rounds([aten.unsqueeze(each, dim) for each in parts], dim)
    # As in PyTorch, which keeps channels last that way.
    return aten._unsafe_view(_in_rounds(parts, dim), (*first.shape[:dim], len(parts), *first.shape[dim:]))  # type: ignore[no-any-return]


def join(stacks: bool, tensors: Sequence[Tensor], dim: int) -> Tensor:
    edges = list(map(history.edge_of, tensors)) if state.grad_enabled else []
    if not any(edges) or (ANY_STACK and (state.levels or state.duals)):
        return _joined(tensors, dim, stacks)
    try:
        state.grad_enabled = False
        result = _joined(tensors, dim, stacks)
    finally:
        state.grad_enabled = True
    node: Any = named(JoinNode, "StackBackward0" if stacks else "CatBackward0")()
    node.edges, node.outputs, node.sequence = edges, (result._spec,), next_sequence()
    node.specs, node.dim = [tensor._spec for tensor in tensors], wrap_dim(dim, result.ndim)
    result._edge = node, 0
    return result
