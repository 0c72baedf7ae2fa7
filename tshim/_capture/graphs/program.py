"""A module made of graphs and tensors alone, which needs no source code."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from tshim._capture.graphs import replay, structures
from tshim._capture.graphs.capture import Capture, home
from tshim._capture.graphs.graph import Graph, NotCovered, every_node, tidy
from tshim._core.tensor import Tensor
from tshim.nn import Module

P = TypeVar("P", bound="RecordedModule")


def is_setting(value: Any) -> bool:
    items = value if type(value) in (list, tuple) else [value]
    return all(type(item) in (type(None), bool, int, float, str) for item in items)


class RecordedModule(Module):
    """The tensors of a module under their own names. The outermost one has the graphs of its methods too."""

    def __init__(self, original_name: str) -> None:
        super().__init__()
        vars(self).update(original_name=original_name, _settings={}, _methods={}, _shared_writes=[])

    def _get_name(self) -> str:
        return str(self.original_name)

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_methods", ()):
            return self._method(name)
        settings = vars(self).get("_settings", ())
        return settings[name] if name in settings else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_settings", ()):
            raise AttributeError(f"`{name}` is a constant of the recorded graph: set it on the model, and record again")
        super().__setattr__(name, value)

    @property
    def forward(self) -> Callable[..., Any]:  # type: ignore[override]
        return self._method("forward")

    def _method(self, name: str) -> Callable[..., Any]:
        """The method, with the signature that it was recorded with, so that it can be recorded in turn."""
        call: Any = functools.partial(self._run, name)
        if name in self._methods:
            call.__signature__ = _signature(tuple(self._methods[name][0].positional))
        return call

    def _select(self, name: str, args: Any, kwargs: Any) -> tuple[Graph, dict[str, Any]]:
        if name not in self._methods:
            raise RuntimeError(
                f"{self.original_name}.{name} has no graph: only the methods of the outermost module were recorded"
            )
        reasons = []
        for graph in self._methods[name]:
            if graph.training is not None and graph.training != [module.training for module in self.modules()]:
                continue
            try:
                return graph, replay.bind(graph, args, kwargs)
            except NotCovered as reason:
                reasons.append(str(reason))
        why = "; or ".join(reasons) or "it was not recorded in this mix of train() and eval() modes"
        raise NotCovered(f"the recorded {self.original_name}.{name} does not cover this call: {why}")

    def _run(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        graph, values = self._select(name, args, kwargs)
        result, replaced = replay.run(graph, values | self._state_for(graph), home(self, values.values()))
        for path, tensor in replaced.items():
            setattr(*self._place(path), tensor)
        return structures.build(result, lambda leaf: leaf)

    def _state_for(self, graph: Graph) -> dict[str, Tensor]:
        return {f"@{path}": self._tensor(path) for path in graph.state}

    def _place(self, path: str) -> tuple[Module, str]:
        *parents, name = path.split(".")
        return functools.reduce(lambda module, child: module._modules[child], parents, self), name

    def _tensor(self, path: str) -> Tensor:
        # Through Module's own code, which `compile` watches to learn that the model reads its buffers.
        found = Module.__getattr__(*self._place(path))
        if not isinstance(found, Tensor):
            raise KeyError(path)
        return found


@functools.cache
def _signature(names: tuple[str, ...]) -> inspect.Signature:
    return inspect.Signature([inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names])


def assemble(cls: type[P], capture: Capture, methods: dict[str, list[Graph]], name: str | None = None) -> P:
    """A program with these graphs, which shares its tensors with the module that they were recorded from."""
    used: set[str] = set()
    for graph in (graph for graphs in methods.values() for graph in graphs):
        tidy(graph.nodes)
        used.update(graph.state, *(n.args["replaced"] for n in every_node(graph.nodes) if n.op == "return"))
    made: dict[int, P] = {}

    def copy(module: Module, prefix: str) -> P:
        if id(module) not in made:
            twin = made[id(module)] = cls(getattr(module, "original_name", type(module).__name__))
            twin.training = module.training
            twin._parameters.update(module._parameters)
            twin._buffers.update(module._buffers)
            twin._non_persistent_buffers_set.update(module._non_persistent_buffers_set)
            twin._settings.update(vars(module).get("_settings", ()) if isinstance(module, RecordedModule) else ())
            for key, value in vars(module).items():
                if isinstance(value, Tensor) and prefix + key in used:
                    _keep(twin, key, value)
                elif is_setting(value) and not key.startswith("_") and key not in vars(twin) and not hasattr(cls, key):
                    twin._settings[key] = value
            for key, child in module._modules.items():
                twin._modules[key] = None if child is None else copy(child, f"{prefix}{key}.")
        return made[id(module)]

    program = copy(capture.root, "")
    for key, tensor in capture.constants.tensors.items():
        if key in used:
            _keep(program, key, tensor)
    vars(program).update(_methods=methods, _shared_writes=capture.shared_writes)
    program.original_name = name or program.original_name
    return program


def _keep(module: Module, name: str, tensor: Tensor) -> None:
    """As a buffer a tensor follows `.to()`, and as one that is not persistent it leaves the state dict as it was."""
    module._buffers[name] = tensor
    module._non_persistent_buffers_set.add(name)


def free_batch(graph: Graph) -> Graph:
    """Offer StableHLO a symbol for the first input's first dimension, and for those of the others that equal it."""
    tensors = [each for each in graph.inputs if each.dtype is not None and each.example]
    for each in tensors:
        if each.example[0] == tensors[0].example[0]:
            each.free[0], graph.ranges["batch"] = "batch", (1, None)
    return graph
