"""`export`, and the program that it makes."""

from __future__ import annotations

import copy
import functools
import io
import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tshim._capture.graphs import archive
from tshim._capture.graphs.capture import Capture, Example, positional_names
from tshim._capture.graphs.graph import Graph
from tshim._capture.graphs.program import RecordedModule, assemble
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim.export import _constraints
from tshim.export.dynamic_shapes import declared
from tshim.nn import Module, Parameter
from tshim.utils import _pytree as pytree


class ExportedModule(RecordedModule):
    """Runs an exported graph, in the mode that it was exported in."""

    def train(self, mode: bool = True) -> Any:
        raise NotImplementedError(
            f"Calling {'train' if mode else 'eval'}() is not supported: set the mode before exporting the module"
        )


class ValueRange(NamedTuple):
    lower: int
    upper: int | None


class ExportedProgram:
    """A module's `forward` as a graph of ATen calls, with its tensors. `module()` gives something to call."""

    def __init__(self, program: ExportedModule, example_inputs: Any = None) -> None:
        self._program, self.example_inputs = program, example_inputs

    def module(self, check_guards: bool = True) -> Module:
        """A module that shares this program's tensors. Its guards decide what it computes, so it always checks them."""
        shared = [*self._program.parameters(), *self._program.buffers(), self._recording]
        return copy.deepcopy(self._program, {id(each): each for each in shared})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError("Unable to call ExportedProgram directly. Call `exported_program.module()` instead.")

    @property
    def _recording(self) -> Graph:
        return self._program._methods["forward"][0]

    @functools.cached_property
    def _as_fx(self) -> Any:
        from tshim.export._as_fx import convert

        return convert(self._program, self._recording)

    @property
    def graph_module(self) -> Any:
        """An `fx.GraphModule` that takes the tensors of `graph_signature`. Editing it does not change this program."""
        return self._as_fx[0]

    @property
    def graph_signature(self) -> Any:
        return self._as_fx[1]

    @property
    def graph(self) -> Any:
        """The `fx.Graph` of `graph_module`. A program with branches has none, and gives tshim's own listing."""
        branches = any(node.otherwise for node in self._recording.nodes)
        return self._recording if branches else self.graph_module.graph

    @property
    def state_dict(self) -> dict[str, Tensor]:
        return self._program.state_dict(keep_vars=True)

    @property
    def constants(self) -> dict[str, Tensor]:
        """The tensors that are not in the state dict."""
        saved = self.state_dict
        return {name: tensor for name, tensor in self._program.named_buffers() if name not in saved}

    tensor_constants = constants

    @property
    def range_constraints(self) -> dict[str, ValueRange]:
        """The bounds of each dynamic dimension, by its name."""
        return {symbol: ValueRange(*bounds) for symbol, bounds in self._recording.ranges.items()}

    def named_parameters(self) -> Iterator[tuple[str, Parameter]]:
        return self._program.named_parameters(remove_duplicate=False)

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        return self._program.named_buffers(remove_duplicate=False)

    def parameters(self) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters())

    def buffers(self) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers())

    def __getattr__(self, name: str) -> Any:
        if name in ("module_call_graph", "call_spec", "run_decompositions"):
            raise NotImplementedError(f"ExportedProgram.{name} is not implemented in tshim")
        raise AttributeError(f"'ExportedProgram' object has no attribute {name!r}")

    def __str__(self) -> str:
        return f"ExportedProgram:\n{self._recording}\nRange constraints: {self.range_constraints}"


def export(
    mod: Module,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    strict: bool = False,
    preserve_module_call_signature: tuple[str, ...] = (),
    prefer_deferred_runtime_asserts_over_guards: bool = False,
) -> ExportedProgram:
    """Record `mod` on an example. Each size is fixed unless `dynamic_shapes` frees it, and so is each other argument.

    `strict` and `prefer_deferred_runtime_asserts_over_guards` choose among PyTorch's tracers. tshim has just one.
    """
    if not isinstance(mod, Module):
        raise ValueError(f"Expected `mod` to be an instance of `torch.nn.Module`, got {type(mod)}.")
    if not isinstance(args, tuple):
        raise RuntimeError(f"Expecting `args` to be a tuple of example positional inputs, got {type(args)}")
    if preserve_module_call_signature:
        raise NotImplementedError("export: `preserve_module_call_signature` is not implemented in tshim")
    example = Example(args, dict(kwargs or {}))
    arguments = dict(zip(positional_names(mod, len(args)), args, strict=False)) | example.kwargs
    shapes, capture = declared(arguments, dynamic_shapes), Capture(mod)
    outer, state.exporting = getattr(state, "exporting", False), True
    try:
        (graph,) = capture.record(mod, [example], functools.partial(_constraints.impose, shapes))
    finally:
        state.exporting = outer
    for effect in capture.effects:
        warnings.warn(f"The module {effect}, which the exported program will not do again.", stacklevel=2)
    program = assemble(ExportedModule, capture, {"forward": [graph]})
    for symbol, places in _constraints.name_sizes(graph, shapes).items():
        _constraints.check_free(program, graph, symbol, places)
    return ExportedProgram(program, tuple(example))


def save(
    ep: ExportedProgram,
    f: Any,
    *,
    extra_files: dict[str, Any] | None = None,
    opset_version: dict[str, int] | None = None,
    pickle_protocol: int = 2,
) -> None:
    """Write a program to a path or a binary file. Nothing is pickled, whatever `pickle_protocol` says."""
    if not isinstance(ep, ExportedProgram):
        raise TypeError(f"The 'ep' parameter must be an instance of 'ExportedProgram', got '{type(ep).__name__}'")
    if opset_version:
        raise NotImplementedError("`opset_version` is not implemented in tshim: an archive has one version of its own")
    archive.save(ep._program, f, "export", extra_files)


def load(
    f: Any, *, extra_files: dict[str, Any] | None = None, expected_opset_version: dict[str, int] | None = None
) -> ExportedProgram:
    """Read what `save` or PyTorch wrote. No code from the file runs. `extra_files` gets every extra file's text."""
    from tshim.export import _pt2

    is_path = isinstance(f, (str, os.PathLike))
    if not is_path and not hasattr(f, "read"):
        raise TypeError(f"expected a path or a binary file, not {type(f).__name__}")
    with open(f, "rb") if is_path else io.BytesIO(f.read()) as stream:
        if _pt2.is_pytorchs(stream):
            program, example, files = _pt2.load(ExportedModule, stream, expected_opset_version or {})
        elif expected_opset_version:
            raise NotImplementedError("`expected_opset_version` is not implemented for tshim's own archives")
        else:
            (program, files), example = archive.load(ExportedModule, f if is_path else stream, "export"), None
    if extra_files is not None:
        extra_files.update({name: content.decode(errors="surrogateescape") for name, content in files.items()})
    return ExportedProgram(program, example)


def register_dataclass(cls: type, *, serialized_type_name: str | None = None) -> None:
    """Let a dataclass be an input or output. With a name, a process that registers it too gets it back from `load`."""
    pytree.register_dataclass(cls, serialized_type_name=serialized_type_name)
