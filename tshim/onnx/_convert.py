"""From a recorded graph and its declared axes to a checked ONNX model."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from tshim._capture.graphs.graph import Graph
from tshim._core.device import META, device
from tshim._core.tensor import Tensor
from tshim._execute.draws import Draws
from tshim._registry import aten
from tshim.autograd.grad_mode import no_grad
from tshim.onnx import _axes, _proto
from tshim.onnx._axes import Axis
from tshim.onnx._builder import BUILDER, Builder, Number, Unsupported, Value, shaped
from tshim.onnx._program import ONNXProgram
from tshim.onnx._translate import Translator, Varies, array_of, numpy_type
from tshim.onnx.errors import OnnxExporterError, OnnxExporterWarning, UnsupportedOperatorError

OPSETS = range(11, onnx.defs.onnx_opset_version() + 1)


@dataclass
class Conversion:
    """`names` has ONNX's name for each input, in the file's order. `examples` and `state` are by the graph's names."""

    graph: Graph
    names: dict[str, str]
    examples: dict[str, Any]
    state: dict[str, Tensor]
    # The tensors of `state` that are the model's parameters and buffers, and whether a caller can replace them.
    weights: set[str]
    replaceable: bool
    place: device
    opset: int
    # Tests on which nothing depends, so long as they all go the example's way or all go the other.
    idle: set[str] = field(default_factory=set)

    def admit_ones(self, axes: Sequence[Axis], idle_guards: Callable[[dict[str, Any]], set[str]]) -> None:
        """Let an axis be 1 although the code tests for that, as attention does, if the outcome changes no call."""
        nodes = {node.name: node for node in self.graph.nodes}
        tests = (nodes.get(node.args["value"].name) for node in self.graph.nodes if node.op == "guard")
        if not any(test and test.op.startswith("number.") and test.args.get("b") == 1 for test in tests):
            return
        for name in dict.fromkeys(each.name for each in axes if each.size > 1):
            sizes = {(each.input, each.dim): 1 for each in axes if each.name == name}
            try:
                self._relied_on(axes, sizes)
            except Varies:
                if idle := idle_guards(self._resized(sizes)):
                    self.idle = idle
                    return
            except (RuntimeError, IndexError, ValueError):
                continue  # an operator refuses this size

    @contextlib.contextmanager
    def _translating(
        self, axes: Sequence[Axis], examples: dict[str, Any], place: device
    ) -> Iterator[tuple[Translator, dict[str, Any], list[Value]]]:
        token, draws = BUILDER.set(Builder(self.opset)), Draws.of([*self.state.values(), *self.examples.values()])
        try:
            values = {key: self._input(key, real, axes) for key, real in (examples | self.state).items()}
            # The graph runs on copies, since it may write to its inputs and buffers.
            copies = {
                key: (aten.empty_like(real, device=META) if place is META else real.detach().clone())
                if isinstance(real, Tensor)
                else real
                for key, real in (examples | self.state).items()
            }
            translator = Translator(self.graph, place, copies, values, self.idle)
            with no_grad(), place:
                results = translator.run(self.graph.nodes)
            yield translator, values, results
        finally:
            BUILDER.reset(token)
            draws.restore()

    def _input(self, key: str, real: Any, axes: Sequence[Axis]) -> Value | Number:
        name = self.names.get(key) or key[1:]
        if not isinstance(real, Tensor):
            value = Value(name, np.asarray(real).dtype, [], varies=True)
            return Number(lambda: value, real, value.dtype)
        try:
            dtype = numpy_type(real)
        except Unsupported as reason:
            raise UnsupportedOperatorError(f"`{name}` cannot be exported: {reason}") from None
        value = Value(name, dtype, [], varies=key in self.names or (self.replaceable and key in self.weights))
        free = {each.dim for each in axes if each.input == key}
        shaped(value, [None if dim in free else size for dim, size in enumerate(real.shape)])
        for dim in free:
            value.shape[dim].example = real.shape[dim]  # type: ignore[union-attr]
        return value

    def _resized(self, sizes: Mapping[tuple[str, int], int]) -> dict[str, Any]:
        examples = dict(self.examples)
        for (key, dim), size in sizes.items():
            real = examples[key]
            examples[key] = real.index_select(dim, aten.arange(size, device=real.device) % real.shape[dim])
        return examples

    def _relied_on(self, axes: Sequence[Axis], sizes: Mapping[tuple[str, int], int]) -> list[tuple[Any, str]]:
        """What a translation at other sizes relies on. Real tensors are used only if the graph needs their values."""
        examples = self._resized(sizes)
        try:
            with self._translating(axes, examples, META) as (translator, _, _):
                return _on_sizes(translator)
        except (RuntimeError, TypeError) as error:
            if isinstance(error, Varies) or "meta" not in str(error).lower():
                raise
        with self._translating(axes, examples, self.place) as (translator, _, _):
            return _on_sizes(translator)

    def _obstacle(self, axis: Axis, axes: Sequence[Axis], expected: list[tuple[Any, str]], passed: set[Any]) -> str:
        """Why the axis can have no other size, or nothing if it can. `passed` notes the axes that were seen to vary."""
        obstacle = ""
        for sizes in () if (axis.input, axis.dim) in passed or not axis.size else _axes.trials(axis, axes):
            try:
                found = self._relied_on(axes, sizes)
            except (RuntimeError, IndexError, ValueError) as error:
                obstacle = obstacle or str(error)
                continue
            if found == expected:
                passed.update(sizes)
                return ""
            differs = [each for each in expected if each not in found] or [
                each for each in found if each not in expected
            ]
            obstacle = obstacle or f"the model relies on {differs[0][1]}"
        return obstacle

    def program(
        self, axes: list[Axis], output_names: Sequence[str], dynamic_axes: Mapping[str, Any], tried: bool
    ) -> ONNXProgram:
        """`tried` says that the axes are known to be free."""
        with self._translating(axes, self.examples, self.place) as (translator, values, results):
            passed: set[Any] = set()
            for axis in () if tried else axes:
                if obstacle := self._obstacle(axis, axes, _on_sizes(translator), passed):
                    if not axis.required:
                        return self.program([each for each in axes if each != axis], output_names, dynamic_axes, tried)
                    raise OnnxExporterError(
                        f"Axis {axis.dim} of `{self.names[axis.input]}` was declared dynamic ({axis.name}), but works "
                        f"only when it is {axis.size}: {obstacle}. Declare it fixed, or change that code: x.size(0) "
                        "stays dynamic where len(x), int() and loops over a size do not."
                    )
            _check_state(translator, results)
            for check in translator.every_check:
                if check.by_values and check.number is not None:
                    message = f"The model relies on {check.text}. The ONNX file fails on other inputs."
                    warnings.warn(message, OnnxExporterWarning, stacklevel=4)
            return self._assemble(axes, values, results, output_names, dynamic_axes)

    def _assemble(
        self,
        axes: Sequence[Axis],
        values: dict[str, Any],
        results: list[Value],
        output_names: Sequence[str],
        dynamic_axes: Mapping[str, Any],
    ) -> ONNXProgram:
        if not results:
            raise OnnxExporterError("the model returns no tensor")
        if len(output_names) > len(results):
            raise ValueError(f"{len(output_names)} output_names were given, but the model has {len(results)} outputs")
        names = [*output_names, *(f"output_{n}" if n else "output" for n in range(len(output_names), len(results)))]
        used = _proto.reached(results, True)
        state = {key: values[key] for key in self.state if values[key] in used}
        every = [*self.names.values(), *names, *(each.name for each in state.values())]
        if repeated := {name for name in every if every.count(name) > 1}:
            raise ValueError(
                f"inputs, outputs and weights need names of their own, but these repeat: {sorted(repeated)}"
            )
        if unknown := set(dynamic_axes) - {*self.names.values(), *names}:
            message = (
                f"dynamic_axes has {sorted(unknown)}, but the inputs and outputs are {[*self.names.values(), *names]}"
            )
            warnings.warn(message, OnnxExporterWarning, stacklevel=5)
        labels = {values[each.input].shape[each.dim]: each.name for each in axes}
        inputs = [getattr(values[key], "value", values[key]) for key in self.names]
        outputs = []
        for name, value in zip(names, results, strict=True):
            given = _axes.labels(dynamic_axes, name, value.ndim)
            shape = [
                given.get(dim, size if isinstance(size, int) else labels.get(size, f"{name}_dim{dim}"))
                for dim, size in enumerate(value.shape)
            ]
            outputs.append(value.info(shape))
            outputs[-1].name = name
        infos = [each.info([labels.get(size, size) for size in each.shape]) for each in inputs]
        bare = _proto.model(_proto.graph("main_graph", infos, results, outputs), self.opset)
        arrays = {key: array_of(self.state[key]) for key in state}
        weights = {key[1:]: array for key, array in arrays.items() if key in self.weights}
        constants = {key[1:]: array for key, array in arrays.items() if key not in self.weights}
        constants |= {each.name: each.array for each in used if each.array is not None}
        return ONNXProgram(bare, weights, constants, self.graph, self.names)


def _on_sizes(translator: Translator) -> list[tuple[Any, str]]:
    return [(each.equals, each.text) for each in translator.every_check if not each.by_values]


def _check_state(translator: Translator, results: list[Value]) -> None:
    """A write to the model's own tensor is lost. That is harmless only if no result depends on its earlier value."""
    used = _proto.reached([*results, *translator.folded], True)
    for value, source in translator.written.items():
        if value in used:
            raise OnnxExporterError(
                f"The model reads `{value.name}` and writes it (at {source}), but an ONNX file keeps no state between "
                "runs. Make it an argument and a result of the model."
            )
