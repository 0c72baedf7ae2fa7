"""Recording a call of a module or function as a graph. The module is left as it was."""

from __future__ import annotations

import collections
import contextlib
import inspect
import itertools
import pickle
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tshim._capture.graphs import structures
from tshim._capture.graphs.graph import Graph, Input, NotRecordable, Ref, merge
from tshim._capture.graphs.interpreter import RECORDING
from tshim._capture.graphs.numbers import Number
from tshim._capture.graphs.recorder import Constants, Recorder
from tshim._core.device import CPU, device
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._execute.draws import Draws
from tshim.autograd.grad_mode import enable_grad, inference_mode
from tshim.nn import Module
from tshim.nn.parameter import is_lazy

_SIMPLE = (type(None), bool, int, float, str)
# How many times, at most, code is run with a decision forced the other way.
_EXTRA_PATHS = 32


class Example(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def tensor_places(root: Module) -> Iterator[tuple[str, dict[str, Any], str]]:
    """(path, table, key) for the parameters, the buffers and the attributes that are tensors."""
    for prefix, module in root.named_modules():
        for table in (module._parameters, module._buffers, vars(module)):
            for name, value in list(table.items()):
                if isinstance(value, Tensor):
                    yield f"{prefix}.{name}" if prefix else name, table, name


def home(root: Module, inputs: Iterable[Any]) -> device:
    """The device that a model is on: that of its first parameter, or else of its first input."""
    tensors = itertools.chain(root.parameters(), (each for each in inputs if isinstance(each, Tensor)))
    return next((tensor.device for tensor in tensors), CPU)


def signature_of(function: Any) -> tuple[list[str], dict[str, Any]]:
    """The names of the positional parameters, and the defaults that an archive can hold."""
    try:
        parameters = inspect.signature(function.forward if isinstance(function, Module) else function).parameters
    except ValueError:
        return [], {}
    names = [name for name, each in parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return names, {name: each.default for name, each in parameters.items() if type(each.default) in _SIMPLE}


def positional_names(function: Any, count: int) -> list[str]:
    names = signature_of(function)[0]
    return [*names, *(f"args_{n}" for n in range(count - len(names)))]


class Capture:
    """Makes the graphs of one module, which share its constants. Call `graph.tidy` on each once it is complete.

    For `scripted` code, numbers among the arguments are inputs too, and both sides of Python's branches are recorded.
    """

    def __init__(self, root: Module, scripted: bool = False) -> None:
        self.root, self.scripted = root, scripted
        self.constants = Constants(taken=dir(root))
        # What the code did that no graph repeats, and tensors whose sharing of memory no archive keeps.
        self.effects: dict[str, None] = {}
        self.shared_writes: list[str] = []

    def record(
        self,
        function: Callable[..., Any],
        examples: Sequence[Example],
        before: Callable[[dict[str, Any]], None] | None = None,
    ) -> list[Graph]:
        """A graph for each structure of arguments, with the paths that the examples take, and others by force.

        `before` gets the inputs by name, and may ask questions of them to make guards.
        """
        budget = _EXTRA_PATHS
        graphs: list[Graph] = []
        pending: collections.deque[Any] = collections.deque((example, (), None) for example in examples)
        while pending:
            example, forced, limit = pending.popleft()
            if forced and (budget := budget - 1) < 0:
                break
            recorder = Recorder(self.constants, self.scripted, forced, limit)
            try:
                path = self._path(function, example, recorder, before)
            except Exception:
                if not forced:
                    raise
                continue  # the example does not suit this branch, so inputs that take it get an error
            twin = next((each for each in graphs if _interface(each) == _interface(path)), None)
            if twin is None:
                graphs.append(path)
            else:
                merge(twin.nodes, path.nodes)
            taken, limit = recorder.decisions, limit or 1000 + 10 * len(path.nodes)
            pending += [(example, (*taken[:n], not taken[n]), limit) for n in range(len(forced), len(taken))]
        return graphs

    def _path(self, function: Callable[..., Any], example: Example, recorder: Recorder, before: Any) -> Graph:
        places = [(path, table, name, table[name]) for path, table, name in tensor_places(self.root)]
        if any(is_lazy(tensor) for *_, tensor in places):
            raise NotRecordable("the model has parameters that are not initialised yet: call it once first")
        positional, defaults = positional_names(function, len(example.args)), signature_of(function)[1]
        given = dict(zip(positional, example.args, strict=False)) | example.kwargs
        inputs: list[Input] = []
        live: dict[str, Any] = {}

        def stand_in(path: str, value: Any) -> Any:
            if isinstance(value, Tensor):
                inputs.append(Input(path, value.dtype, list(value.shape), [None] * value.ndim))
                # A parameter is passed as itself, since code such as Pyro's finds it again by identity.
                is_known = id(value) in recorder.known or any(value is tensor for *_, tensor in places)
                if value.requires_grad and value.is_leaf and not is_known:
                    live[path] = recorder.borrow(value, Ref(path))
                else:
                    live[path] = recorder.name(value.detach().clone(), Ref(path))
            elif self.scripted and type(value) in (int, float):
                inputs.append(Input(path, None, value))
                live[path] = Number(recorder, Ref(path), value)
            else:
                return _checked(value, f"the input `{path}`")
            return Ref(path)

        with RECORDING.using(None), inference_mode(False), enable_grad(), self._undone(recorder, places, given):
            every = defaults | given
            ordered = [*(name for name in positional if name in every), *sorted(every.keys() - set(positional))]
            arguments = {name: structures.template(every[name], stand_in, name) for name in ordered}
            passed = {
                name: structures.build(arguments[name], lambda v: live[v.name] if type(v) is Ref else v)
                for name in (*given, *(name for name in defaults if name in live))
            }
            place = home(self.root, live.values())
            for path, _, _, tensor in places:
                recorder.borrow(tensor, Ref(f"@{path}"))
            args = [passed.pop(name) for name in positional[: len(example.args)]]
            with RECORDING.using(recorder):
                if before is not None:
                    before(live)
                _finish(recorder, function(*args, **passed), places)
            self.shared_writes += recorder.shared_writes()
        return Graph(arguments, positional, defaults, inputs, recorder.nodes, place)

    @contextlib.contextmanager
    def _undone(self, recorder: Recorder, places: list[Any], given: Mapping[str, Any]) -> Iterator[None]:
        """Put tensors, attributes and generators back afterwards, and note the changes that the graph lacks."""
        if state.trace is not None or state.levels:
            raise NotRecordable("a model cannot be recorded inside compile or vmap")
        holders: list[tuple[str, Any]] = []
        for prefix, module in self.root.named_modules():
            prefix = f"{prefix}." if prefix else ""
            holders += [(prefix, table) for table in (vars(module), module._parameters, module._buffers)]
            mutable = ((name, each) for name, each in vars(module).items() if type(each) in (list, dict, set))
            holders += [(prefix + name, each) for name, each in mutable if name not in ("_parameters", "_buffers")]
        copies = [holder.copy() for _, holder in holders]
        draws = Draws.of([*(tensor for *_, tensor in places), *given.values()])
        sources = _random_states()
        try:
            yield
            for (label, holder), old in zip(holders, copies, strict=True):
                self.effects |= dict.fromkeys(f"changes `{name}`" for name in _changes(label, old, holder))
            if _random_states() != sources:
                self.effects["draws from Python's or NumPy's random numbers"] = None
        finally:
            recorder.close()
            draws.restore()
            for (_, holder), old in zip(holders, copies, strict=True):
                if not _same(old, holder):
                    holder.clear()
                    (holder.extend if type(holder) is list else holder.update)(old)


def _interface(graph: Graph) -> str:
    return repr((graph.arguments, [type(each.example) for each in graph.inputs]))


def _checked(value: Any, what: str) -> Any:
    if type(value) not in (*structures.CONSTANTS, Ref):
        raise NotRecordable(
            f"{what} is a {type(value).__name__}. A recorded model takes and returns tensors, numbers and strings, in "
            "tuples, lists, dicts and the classes given to torch.export.register_dataclass."
        )
    return value


def _finish(recorder: Recorder, result: Any, places: list[Any]) -> None:
    if recorder.failure is not None:
        raise NotRecordable(recorder.failure)
    value = structures.template(result, lambda path, leaf: _checked(recorder.argument(leaf), f"the result{path}"))
    replaced = {}
    for path, table, name, old in places:
        new = table.get(name)
        if new is not old and isinstance(new, Tensor):
            if sum(other is old for *_, other in places) > 1:
                recorder.refuse(f"replaces `{path}`, a tensor that another attribute holds too")
            replaced[path] = recorder.ref_of(new)
    recorder.add("return", {"value": value, "replaced": list(replaced), "replacements": list(replaced.values())})


def _same(old: Any, new: Any) -> bool:
    if old is new or type(old) is not type(new):
        return old is new
    if type(old) in (list, tuple):
        return len(old) == len(new) and all(map(_same, old, new))
    if isinstance(old, dict):
        return list(old) == list(new) and all(map(_same, old.values(), new.values()))
    return type(old) in (*_SIMPLE, set) and old == new


def _changes(label: str, old: Any, new: Any) -> list[str]:
    """The attributes that changed. A tensor that replaces a tensor does not count, since the graph does that too."""
    if label and not label.endswith("."):
        return [] if _same(old, new) else [label]
    return [
        label + name
        for name in old | new
        if not _same(old.get(name), new.get(name))
        and not (isinstance(old.get(name), Tensor) and isinstance(new.get(name), Tensor))
    ]


def _random_states() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))
