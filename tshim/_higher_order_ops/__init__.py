"""Control flow that `compile` can trace. Eagerly these are Python's own `if`, `while` and `for`."""

from collections.abc import Callable, Sequence
from typing import Any

from tshim._capture.tracing import control_flow
from tshim._capture.tracing.trace import Trace
from tshim._compat.placeholders import declare
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._registry import aten
from tshim.utils import _pytree as pytree

__all__ = ["cond", "scan", "while_loop"]

declare(__name__, "It needs Triton.", {"inline_asm_elementwise": "inline_asm_elementwise"})


class _Shape:
    """A tree with holes where its tensors were. A trace leaves it alone, since its class is private to tshim."""

    def take(self, tree: Any) -> list[Tensor]:
        leaves, structure = pytree.tree_flatten(tree)
        others = [... if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        if vars(self) and (structure, others) != (self.structure, self.others):
            raise RuntimeError("all branches and iterations must give the same structure, and differ only in tensors")
        self.structure: Any = structure
        self.others: list[Any] = others
        return [leaf for leaf in leaves if isinstance(leaf, Tensor)]

    def fill(self, tensors: Sequence[Tensor]) -> Any:
        given = iter(tensors)
        return pytree.tree_unflatten([next(given) if leaf is ... else leaf for leaf in self.others], self.structure)


def _lowered() -> bool:
    return isinstance(state.trace, Trace) and not (state.levels or state.duals)


def cond(pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], operands: Sequence[Any] = ()) -> Any:
    """`true_fn(*operands) if pred else false_fn(*operands)`, where both give tensors of the same shapes."""
    if not isinstance(pred, (Tensor, int, float)) or (isinstance(pred, Tensor) and pred.numel() != 1):
        raise RuntimeError(f"Expected pred to be bool or single-element tensor, but got {pred}.")
    if not (callable(true_fn) and callable(false_fn) and isinstance(operands, (tuple, list))):
        raise RuntimeError("Expected both branches to be callable, and the operands to be a tuple or list.")
    if not (isinstance(pred, Tensor) and _lowered()):
        return (true_fn if pred else false_fn)(*operands)
    given, result = _Shape(), _Shape()

    def flat(branch: Callable[..., Any]) -> Callable[..., list[Tensor]]:
        return lambda *tensors: result.take(branch(*given.fill(tensors)))

    return result.fill(control_flow.cond(pred, flat(true_fn), flat(false_fn), given.take(operands)))


def while_loop(cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Sequence[Any]) -> Any:
    """Replace the carried values by `body_fn` of them, for as long as `cond_fn` of them is true."""
    if not (callable(cond_fn) and callable(body_fn) and isinstance(carried_inputs, (tuple, list))):
        raise RuntimeError("Expected cond_fn and body_fn to be callable, and carried_inputs to be a tuple or list.")
    values = tuple(carried_inputs)
    if not _lowered():
        while cond_fn(*values):
            values = tuple(body_fn(*values))
        return values
    carried = _Shape()
    found = control_flow.while_loop(
        lambda *tensors: [cond_fn(*carried.fill(tensors))],
        lambda *tensors: carried.take(tuple(body_fn(*carried.fill(tensors)))),
        carried.take(values),
    )
    return carried.fill(found)


def scan(combine_fn: Callable[[Any, Any], Any], init: Any, xs: Any, *, dim: int = 0, reverse: bool = False) -> Any:
    """Run `carry, y = combine_fn(carry, x)` over the slices of `xs`. Gives the last carry and the stacked `y`."""
    carried, row, result = _Shape(), _Shape(), _Shape()
    start, sequences = carried.take(init), [tensor.movedim(dim, 0) for tensor in row.take(xs)]
    if len(set(map(len, sequences))) != 1 or not len(sequences[0]):
        raise RuntimeError("All xs leaves must have the same length along the scan dimension, of at least 1")
    count = len(start)

    def step(*tensors: Tensor) -> list[Tensor]:
        carry, y = combine_fn(carried.fill(tensors[:count]), row.fill(tensors[count:]))
        return carried.take(carry) + result.take(y)

    if _lowered():
        found = control_flow.scan(step, start, sequences, reverse)
    else:
        rows: list[list[Tensor]] = []
        order = slice(None, None, -1 if reverse else 1)
        for each in list(zip(*sequences, strict=True))[order]:
            values = step(*start, *each)
            start, rows = values[:count], [*rows, values[count:]]
        found = [*start, *(aten.stack(column) for column in zip(*rows[order], strict=True))]
    return carried.fill(found[:count]), result.fill([y.movedim(0, dim) if dim < y.ndim else y for y in found[count:]])
