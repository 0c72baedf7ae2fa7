"""Recording a model for export, and again with an axis of size 1, which code often treats apart to no effect."""

from __future__ import annotations

import contextlib
import enum
import threading
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from tshim._capture.graphs import structures
from tshim._capture.graphs.capture import Capture, Example
from tshim._capture.graphs.graph import Ref, tidy
from tshim._capture.graphs.program import RecordedModule, assemble
from tshim._core.state import state
from tshim.jit._markers import local as jit_state
from tshim.jit._script import ScriptFunction, ScriptModule
from tshim.nn import Module
from tshim.onnx.errors import OnnxExporterWarning

_local = threading.local()


class TrainingMode(enum.Enum):
    """The mode in which a model is exported."""

    EVAL = 0
    PRESERVE = 1
    TRAINING = 2


def is_in_onnx_export() -> bool:
    """Whether this thread is recording a model for `export`."""
    return getattr(_local, "exporting", False)


class Recording:
    """`graph` is that of a call of the model, and `module` has the tensors that it reads."""

    def __init__(self, model: Any, example: Example, training: TrainingMode, dynamo: bool) -> None:
        self.model, self.example, self.training, self.dynamo = model, example, training, dynamo
        self.root = model if isinstance(model, Module) else Module()
        self.capture: Capture | None = None
        if isinstance(model, RecordedModule) and model._methods:
            self.module, self.graph = model, model._methods["forward"][0]
            if self.graph.training is None:
                self.training = TrainingMode.PRESERVE  # a trace has the mode that it was made in
            if example.args or example.kwargs:
                with self._exporting():
                    self.graph = model._select("forward", *example)[0]
            return
        self.capture = Capture(self.root, scripted=isinstance(model, (ScriptModule, ScriptFunction)))
        with self._exporting():
            (self.graph,) = self.capture.record(model, [example])
        for effect in self.capture.effects:
            message = f"The model {effect}, which the ONNX file will not do again."
            warnings.warn(message, OnnxExporterWarning, stacklevel=3)
        if self.capture.shared_writes:
            raise NotImplementedError("onnx.export: the model writes to memory that several of its tensors share")
        self.module = assemble(RecordedModule, self.capture, {"forward": [self.graph]})

    @contextlib.contextmanager
    def _exporting(self) -> Iterator[None]:
        """Set the model's mode, and the flags by which libraries choose code that can be exported."""
        modes = {module: module.training for module in self.root.modules()}
        outer = is_in_onnx_export(), state.exporting, jit_state.tracing
        _local.exporting, state.exporting, jit_state.tracing = True, True, not self.dynamo
        try:
            if self.training is not TrainingMode.PRESERVE:
                self.root.train(self.training is TrainingMode.TRAINING)
            yield
        finally:
            _local.exporting, state.exporting, jit_state.tracing = outer
            for module, mode in modes.items():
                module.training = mode

    def idle_guards(self, inputs: Mapping[str, Any]) -> set[str]:
        """The tests that go the other way for these inputs, if the model then makes the very same calls."""
        if self.capture is None or self.capture.scripted:
            return set()

        def built(name: str) -> Any:
            return structures.build(self.graph.arguments[name], lambda v: inputs[v.name] if type(v) is Ref else v)

        args = tuple(map(built, self.graph.positional[: len(self.example.args)]))
        try:
            with self._exporting():
                (other,) = self.capture.record(self.model, [Example(args, {k: built(k) for k in self.example.kwargs})])
        except Exception:
            return set()  # the model refuses these inputs, and so will the file
        tidy(other.nodes)
        differences = [(a, b) for a, b in zip(self.graph.nodes, other.nodes, strict=False) if str(a) != str(b)]
        is_same = not any(node.otherwise for node in (*self.graph.nodes, *other.nodes)) and all(
            a.op == b.op == "guard" and a.args["value"] == b.args["value"] and type(a.args["equals"]) is bool
            for a, b in differences
        )
        return {a.args["value"].name for a, _ in differences} if is_same else set()
