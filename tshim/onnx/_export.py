"""`export`: its arguments, and the recording of the model."""

from __future__ import annotations

import dataclasses
import enum
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tshim
from tshim._capture.graphs import replay
from tshim._capture.graphs.capture import Example, home
from tshim._capture.graphs.graph import every_node, map_leaves, refs_in
from tshim._capture.graphs.program import RecordedModule
from tshim._core.mistakes import muted
from tshim._core.tensor import Tensor
from tshim.export import ExportedProgram
from tshim.jit._script import ScriptFunction
from tshim.nn import Module
from tshim.onnx import _axes
from tshim.onnx._program import ONNXProgram
from tshim.onnx._record import Recording, TrainingMode
from tshim.onnx.errors import OnnxExporterWarning

DEFAULT_OPSET = 20

_with_custom_rules: set[str] = set()


class OperatorExportTypes(enum.Enum):
    """What a file may hold. tshim writes only ONNX's own operators."""

    ONNX = 0
    ONNX_ATEN = 1
    ONNX_ATEN_FALLBACK = 2
    ONNX_FALLTHROUGH = 3


def register_custom_op_symbolic(symbolic_name: str, symbolic_fn: Callable[..., Any], opset_version: int) -> None:
    """Accept a rule, as libraries do on import. `export` does not run it, and warns if it meets that ATen operator."""
    if symbolic_name.startswith("aten::"):
        _with_custom_rules.add(symbolic_name)


def _example(args: Any, kwargs: Mapping[str, Any] | None, dynamo: bool) -> Example:
    args = tuple(args) if isinstance(args, tuple) or (dynamo and isinstance(args, list)) else (args,)
    if not dynamo and kwargs is None and args and isinstance(args[-1], dict):
        return Example(args[:-1], dict(args[-1]))
    return Example(args, dict(kwargs or {}))


def _input_names(paths: Sequence[str], given: Sequence[str]) -> dict[str, str]:
    if len(given) > len(paths):
        raise ValueError(f"{len(given)} input_names were given, but the model has {len(paths)} inputs: {list(paths)}")
    defaults = (re.sub(r"\W+", "_", path).rstrip("_") for path in paths[len(given) :])
    return dict(zip(paths, [*given, *defaults], strict=True))


def export(
    model: Any,
    args: Any = (),
    f: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    verbose: bool | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int | None = None,
    dynamo: bool = True,
    external_data: bool | None = None,
    dynamic_shapes: Any = None,
    custom_translation_table: Mapping[Any, Any] | None = None,
    report: bool = False,
    optimize: bool = True,
    verify: bool = False,
    profile: bool = False,
    dump_exported_program: bool = False,
    artifacts_dir: Any = ".",
    export_params: bool = True,
    keep_initializers_as_inputs: bool = False,
    dynamic_axes: Mapping[str, Any] | None = None,
    training: TrainingMode | None = None,
    operator_export_type: OperatorExportTypes = OperatorExportTypes.ONNX,
    do_constant_folding: bool = True,
    custom_opsets: Mapping[str, int] | None = None,
    export_modules_as_functions: Any = False,
    autograd_inlining: bool = True,
) -> ONNXProgram | None:
    """Record a model on an example, and write it as ONNX. docs/onnx.md has each argument.

    Args:
        model: A module, a traced or scripted module or function, or an `ExportedProgram`.
        args: The example's positional arguments.
        f: A path or a binary file. With `dynamo=True` it may be left out.
        dynamic_axes: By the name of an input or output, its free axes: `{"x": {0: "batch"}}`.
        dynamic_shapes: The same in the form that `torch.export.export` takes, where a string may stand for a `Dim`.
        dynamo: If False, nothing is returned, the model is put in `eval()` mode while it is recorded, and a dict at the
            end of `args` holds keyword arguments.
        external_data: Write the weights to `<f>.data`. A model above 2 GB always has that.

    Raises:
        UnsupportedOperatorError: An operator has no translation. No file is written or changed.
        OnnxExporterError: An axis that was declared dynamic is fixed by the code, or the model keeps state.
    """
    refused = {
        "custom_translation_table": custom_translation_table,
        "report": report,
        "profile": profile,
        "dump_exported_program": dump_exported_program,
        "export_modules_as_functions": export_modules_as_functions,
        "autograd_inlining": not autograd_inlining,
        "operator_export_type": operator_export_type is OperatorExportTypes.ONNX_ATEN,
    }
    for name in (name for name, is_set in refused.items() if is_set):
        raise NotImplementedError(f"onnx.export: this value of `{name}` is not implemented in tshim")
    try:
        from tshim.onnx._convert import OPSETS, Conversion
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}. torch.onnx.export needs `pip install 'tshim[onnx]'`.") from error
    opset = DEFAULT_OPSET if opset_version is None else opset_version
    if opset in range(7, OPSETS[0]):
        message = f"The file gets opset {OPSETS[0]}, the oldest that tshim writes, in place of opset_version={opset}."
        warnings.warn(message, OnnxExporterWarning, stacklevel=2)
        opset = OPSETS[0]
    if opset not in OPSETS:
        raise ValueError(f"opset_version must be from {OPSETS[0]} to {OPSETS[-1]}, but is {opset!r}")
    if f is None and not dynamo:
        raise ValueError("onnx.export needs `f` when dynamo=False, since it then returns nothing")
    if not isinstance(training, TrainingMode | None):
        raise TypeError(f"`training` must be a torch.onnx.TrainingMode, not {training!r}")
    for name, given in {"input_names": input_names, "output_names": output_names}.items():
        if isinstance(given, str) or not all(isinstance(each, str) and each for each in given or ()):
            raise TypeError(f"`{name}` must be a list of names, but is {given!r}")

    example, is_program = _example(args, kwargs, dynamo), isinstance(model, ExportedProgram)
    if is_program:
        example, model = Example(*(model.example_inputs or example)), model._program
    elif isinstance(model, ScriptFunction) and isinstance(model._function, RecordedModule):
        model = model._function
    elif not isinstance(model, (Module, ScriptFunction)):
        raise TypeError(f"onnx.export takes a module or an ExportedProgram, not {type(model).__name__}")
    elif training is None and dynamo and getattr(model, "training", False):
        message = "The model is exported in training mode. Call model.eval() first if it is meant for inference."
        warnings.warn(message, OnnxExporterWarning, stacklevel=2)
    default = TrainingMode.PRESERVE if dynamo else TrainingMode.EVAL
    recording = Recording(model, example, training or default, dynamo)
    recorded, graph = recording.module, recording.graph
    for name in _with_custom_rules & {"::".join(node.op.split(".")[:2]) for node in every_node(graph.nodes)}:
        warnings.warn(f"The rule registered for {name} is not used.", OnnxExporterWarning, stacklevel=2)

    if example.args or example.kwargs or not graph.inputs:
        examples = replay.bind(graph, *example)
    else:
        place = home(recorded, ())
        examples = {
            each.name: each.example if each.dtype is None else tshim.zeros(each.example, dtype=each.dtype, device=place)
            for each in graph.inputs
        }
    arguments = dict(zip(graph.positional, example.args, strict=False)) | example.kwargs
    order = [*(arguments if dynamo else ()), *graph.arguments]
    paths = list(dict.fromkeys(ref.name for name in order for ref in refs_in(graph.arguments[name])))
    names = _input_names(paths, input_names or ())
    by_path = {each.name: each for each in graph.inputs}
    inputs = [dataclasses.replace(by_path[path], example=list(getattr(examples[path], "shape", ()))) for path in paths]
    if is_program:
        axes = _axes.from_program(inputs)
    if dynamic_shapes is not None and arguments:
        axes = _axes.from_shapes(inputs, list(names.values()), arguments, dynamic_shapes)
    elif dynamic_axes or not is_program:
        axes = _axes.from_axes(inputs, list(names.values()), dynamic_axes or {})
    tried = is_program and not any(each.required for each in axes)

    tensors = recorded._state_for(graph)
    weights = {key for key in tensors if not key.startswith("@_constant")}
    replaceable = keep_initializers_as_inputs or not export_params
    conversion = Conversion(
        graph, names, examples, tensors, weights, replaceable, home(recorded, examples.values()), opset
    )
    conversion.admit_ones(axes, recording.idle_guards)
    program = conversion.program(axes, output_names or (), dynamic_axes or {}, tried)
    program._options = {
        "include_initializers": export_params,
        "keep_initializers_as_inputs": keep_initializers_as_inputs,
    }
    if verify:
        _verify(program, conversion)
    if verbose:
        print(graph)
    if f is not None:
        program.save(f, external_data=external_data)
    return program if dynamo else None


def _verify(program: ONNXProgram, conversion: Any) -> None:
    """Compare onnxruntime's results on the example with those of the recorded graph."""
    given = conversion.examples | conversion.state
    copies = {key: each.detach().clone() if isinstance(each, Tensor) else each for key, each in given.items()}
    leaves: list[Any] = []
    with muted():
        map_leaves(replay.run(conversion.graph, copies, conversion.place)[0], leaves.append)
    expected = [tshim.as_tensor(each) for each in leaves if isinstance(each, (Tensor, int, float))]
    for found, wanted in zip(program._run(conversion.examples), expected, strict=True):
        tolerance = 1e-2 if wanted.element_size() == 2 else 1e-3
        if not tshim.allclose(found.double(), wanted.cpu().double(), tolerance, tolerance / 10, equal_nan=True):
            gap = float((found.double() - wanted.cpu().double()).abs().max())
            warnings.warn(
                f"onnxruntime's result differs from the model's by {gap:.3g}.", OnnxExporterWarning, stacklevel=3
            )
    program.release()
