"""Writing down the calls of public functions as an fx graph, for a backend of the user's and for `_dynamo.explain`."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable
from typing import Any

from tshim import fx, nn
from tshim._capture.tracing.numbers import Live
from tshim._capture.tracing.reached import ATOMS
from tshim._capture.tracing.witness import unwatched
from tshim._core.stack import Call, Interpreter, Rest
from tshim._core.state import forbid_skipping, state
from tshim._core.tensor import Tensor
from tshim._core.trees import tensors_in
from tshim._dispatch.autocast import AUTOCAST

_READS = frozenset(
    """__array__ __bool__ __complex__ __float__ __format__ __index__ __int__ __repr__ allclose equal is_nonzero item
    numpy tolist""".split()
)
# The names of a tensor's methods, operators and properties, by the ids of their functions.
_MEMBERS = {id(getattr(member, "fget", member)): name for name, member in reversed(list(vars(Tensor).items()))}


def set_modes(grad_enabled: bool, autocast: Any) -> None:
    """The node with which a graph switches grad mode or autocast."""
    state.grad_enabled = grad_enabled
    AUTOCAST.set(autocast)


class GraphRecorder:
    """`inputs` are the tensors that it did not see made. `on_read` is called where Python reads a tensor's values."""

    def __init__(self, on_read: Callable[[str], None] = lambda reason: None) -> None:
        self.on_read = on_read
        self.begin()

    def begin(self) -> None:
        self.graph, self.inputs = fx.Graph(), list[Tensor]()
        self._nodes: dict[int, tuple[Tensor, fx.Node]] = {}
        self._modes = state.grad_enabled, state.autocast

    def finish(self, outputs: list[Tensor]) -> fx.GraphModule:
        self.note_modes()
        self.graph.output(tuple(map(self._argument, outputs)))
        return fx.GraphModule(nn.Module(), self.graph)

    def note_modes(self) -> None:
        if (modes := (state.grad_enabled, state.autocast)) != self._modes:
            self._modes = modes
            self.graph.call_function(set_modes, modes)

    def _argument(self, value: Any) -> Any:
        if type(value) is Live:
            return float(value)
        if not isinstance(value, Tensor):
            if type(value) not in ATOMS and not isinstance(value, int | float | complex):
                forbid_skipping(f"an fx graph cannot hold a {type(value).__name__}")
            return value
        if id(value) not in self._nodes:
            first_call = next((node for node in self.graph.nodes if node.op != "placeholder"), None)
            with self.graph.inserting_before(first_call) if first_call else contextlib.nullcontext():
                self._track(value, self.graph.placeholder(f"arg{len(self.inputs)}"))
            self.inputs.append(value)
        return self._nodes[id(value)][1]

    def _track(self, value: Any, node: fx.Node) -> None:
        if isinstance(value, Tensor):
            self._nodes[id(value)] = value, node
        for number, item in enumerate(value) if isinstance(value, tuple | list) else ():
            self._track(item, self.graph.call_function(operator.getitem, (node, number)))

    def note(self, target: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        name = getattr(target, "__name__", "")
        if name in _READS:
            self.on_read(f"`{name}` reads the values of a tensor in Python")
        elif result is None or tensors_in(list(result) if isinstance(result, tuple) else result):
            args, kwargs = fx.node.map_aggregate((tuple(args), kwargs), self._argument)
            member = name if vars(Tensor).get(name) is target else _MEMBERS.get(id(target))
            if member is None:
                node = self.graph.call_function(target, args, kwargs)
            elif isinstance(vars(Tensor).get(member), property):
                node = self.graph.call_function(getattr, (args[0], member))
            elif member[:2] == "__" and (member in vars(operator) or member.replace("__r", "__") in vars(operator)):
                name, args = (member, args) if member in vars(operator) else (member.replace("__r", "__"), args[::-1])
                node = self.graph.call_function(vars(operator)[name], args, kwargs)
            else:
                node = self.graph.call_method(member, args, kwargs)
            self._track(result, node)


class _Recording(Interpreter[GraphRecorder | None]):
    rank, stages, setting = 0, ("function", "custom_function", "checkpoint"), "graph_recorder"

    def interpret(self, call: Call, rest: Rest) -> Any:
        recorder: GraphRecorder = vars(state)[self.setting]
        if call.stage == "checkpoint":
            forbid_skipping("an fx graph cannot hold a checkpoint")
            return rest(call)
        with self.hidden():
            with unwatched():
                recorder.note_modes()
            result = rest(call)
            target, args = (
                (call.target, call.args) if call.stage == "function" else (_applier(call.args[0]), call.args[1:])
            )
            with unwatched():
                recorder.note(target, args, call.kwargs, result)
        return result


def _applier(function: Any) -> Callable[..., Any]:
    def autograd_function_apply(*args: Any, **kwargs: Any) -> Any:
        return function.apply(*args, **kwargs)

    return autograd_function_apply


RECORDING = _Recording()
