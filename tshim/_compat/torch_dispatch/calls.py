"""One call on its way to the modes: taken apart where PyTorch does that, and recorded on the tape from outside."""

import sys
import weakref
from collections.abc import Callable
from typing import Any

from tshim._compat.torch_dispatch import backward, decompositions
from tshim._compat.torch_dispatch.common import dispatches, op_of, recording
from tshim._core.device import get_default_device
from tshim._core.stack import unwatched
from tshim._core.state import state
from tshim._core.trees import tensors_in
from tshim._dispatch import dispatch
from tshim._registry.schema import Argument
from tshim._registry.table import Entry
from tshim._tape import history

# Views that a subclass made for itself. Autograd does not know their bases, so a write would not reach those.
_LOOSE_VIEWS: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def _listed(value: Any) -> Any:
    return list(value) if type(value) is tuple else value


def complete(entry: Entry, given: dict[str, Any]) -> dict[str, Any]:
    """A value for each argument, in the schema's order."""
    values = {each.name: _listed(given.get(each.name, each.default)) for each in entry.schema.arguments}
    if entry.name == "slice.Tensor":
        values |= {"start": values["start"] or 0, "end": sys.maxsize if values["end"] is None else values["end"]}
    return values


def _is_default(argument: Argument, value: Any) -> bool:
    same_kind = argument.type != "Scalar" or type(value) is type(argument.default)
    return same_kind and not tensors_in(value) and value == _listed(argument.default)


def as_shown(entry: Entry, values: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Positional arguments up to the last that differs from its default, and the keyword-only ones that do."""
    arguments = entry.schema.arguments
    changed = [each for each in arguments if not _is_default(each, values[each.name])]
    count = max((arguments.index(each) + 1 for each in changed if not each.keyword_only), default=0)
    return tuple(values.values())[:count], {each.name: values[each.name] for each in changed if each.keyword_only}


def decompose(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    entry = getattr(op, "_entry", None)
    found = entry and vars(dispatch.function_of(entry))["overloads"].match(args, kwargs)
    return decompositions.run(found[0], complete(*found)) if found else NotImplemented


def call(entry: Entry, given: dict[str, Any], from_python: bool, show: Callable[..., Any]) -> Any:
    """`show` hands an operator and its arguments to a mode or a subclass."""
    values = complete(entry, given)
    tensors = tensors_in(list(values.values()))
    is_dense = not (state.levels or state.duals) and all(tensor._spec.kind is None for tensor in tensors)
    is_plain = is_dense and state.trace is None
    if is_dense and (result := decompositions.run(entry, values)) is not NotImplemented:
        return result
    if from_python and "pin_memory" in values and entry.base != "_to_copy":
        values["pin_memory"] = bool(values["pin_memory"])
        if "device" in values and not tensors:
            values["device"] = values["device"] or get_default_device()
    op, written = op_of(entry), tensors_in([values[each.name] for each in entry.schema.arguments if each.written])
    with unwatched():
        node = backward.node_for(entry, values, tensors, written) if is_plain and history.records(tensors) else None
    if node is not None:
        if any(id(tensor) in _LOOSE_VIEWS for tensor in written):
            raise NotImplementedError(
                f"{entry.base} on a view of a wrapper subclass, with gradients, is not implemented in tshim. "
                "Use the out-of-place operator, or write to a clone()."
            )
        node.keep(tensors, written)
    # As in PyTorch, the modes work beneath autograd. A view must be made with it on, to be tied to its base.
    with recording(state.grad_enabled and (node is None or op.is_view)):
        result = show(op, *as_shown(entry, values))
    for view in tensors_in(result) if op.is_view else ():
        if dispatches(view) and view._view is None and view is not tensors[0] and entry.base != "detach":
            _LOOSE_VIEWS[id(view)] = view
    for tensor in written:
        tensor._counter.version += dispatches(tensor) and not state.inference
    if written and [each.written for each in entry.schema.returns] == [True]:
        result = written[0]
    if node is not None:
        node.attach(tensors_in(tuple(result) if isinstance(result, tuple) else result), tensors, written)
    return result
