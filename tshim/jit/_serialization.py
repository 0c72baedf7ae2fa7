"""`save` and `load`, and the recording that turns a scripted module into graphs."""

from __future__ import annotations

import contextlib
import inspect
import io
import os
from collections.abc import Iterator
from typing import Any

from tshim._capture.graphs import archive
from tshim._capture.graphs.capture import Capture, Example
from tshim._capture.graphs.graph import Graph, NotRecordable, every_node, same_nodes
from tshim._capture.graphs.program import RecordedModule, assemble, free_batch
from tshim._core.device import device, resolve
from tshim._core.state import forbid_tracing
from tshim.jit import _inference
from tshim.jit._script import RecursiveScriptModule, ScriptFunction, ScriptModule, exported_methods
from tshim.jit._torchscript import _reading, _writing
from tshim.jit._torchscript.objects import ArchivedModule
from tshim.nn import Module
from tshim.nn.modules.module import _forward_unimplemented
from tshim.serialization._files import Source


class LoadedModule(RecordedModule, RecursiveScriptModule):
    """A module from an archive. It runs its graphs, and can be trained, moved and saved again."""

    __call__ = Module.__call__


@contextlib.contextmanager
def _in_modes(root: Module, flags: list[bool]) -> Iterator[None]:
    modules = list(root.modules())
    before = [module.training for module in modules]
    try:
        for module, flag in zip(modules, flags, strict=True):
            module.training = flag
        yield
    finally:
        for module, flag in zip(modules, before, strict=True):
            module.training = flag


def _graphs(capture: Capture, function: Any, examples: list[Example]) -> list[Graph]:
    """The graphs for the modes that the modules are in, and for `eval()` and `train()` where those differ."""
    current = [module.training for module in capture.root.modules()]
    modes = list(dict.fromkeys(map(tuple, (current, [False] * len(current), [True] * len(current)))))
    found: dict[tuple[bool, ...], list[Graph]] = {}
    for mode in modes:
        effects = dict(capture.effects)
        try:
            with _in_modes(capture.root, list(mode)):
                found[mode] = capture.record(function, examples)
            if capture.effects:
                raise NotRecordable(
                    f"the scripted code {' and '.join(capture.effects)}, which a saved model cannot do. Keep such "
                    "state in a buffer, and draw random numbers with torch."
                )
        except Exception:
            if mode == modes[0]:
                raise
            # Training may need targets, or a larger batch. The loaded model then refuses that mode.
            found.pop(mode, None)
            capture.effects = effects
    first = found[modes[0]]
    if len(found) == len(modes) and all(_alike(first, graphs) for graphs in found.values()):
        return first
    for mode, graphs in found.items():
        for graph in graphs:
            graph.training = list(mode)
    return [graph for mode in sorted(found) for graph in found[mode]]


def _alike(a: list[Graph], b: list[Graph]) -> bool:
    return len(a) == len(b) and all(same_nodes(x.nodes, y.nodes) for x, y in zip(a, b, strict=True))


def _inferred(capture: Capture, name: str) -> list[Graph]:
    failure = ""
    for tensor, free in _inference.guesses(capture.root):
        try:
            graphs = _graphs(capture, capture.root, [Example((tensor,), {})])
        except NotRecordable:
            raise
        except Exception as error:
            failure = failure or f", and an input of shape {list(tensor.shape)} for its first layer gave {error!r}"
            continue
        for graph in graphs:
            graph.inputs[0].free, graph.ranges = free, {symbol: (1, None) for symbol in free if symbol}
        return graphs
    raise RuntimeError(
        f"saving {name} needs the shapes of its inputs. It has not been called{failure}. Call it once before saving, "
        "or use torch.jit.script(model, example_inputs=[(x,)])."
    )


def program_of(m: Any) -> RecordedModule:
    """`m` as graphs and tensors."""
    function = m._function if isinstance(m, ScriptFunction) else m
    if isinstance(function, RecordedModule):
        if not function._methods:
            raise RuntimeError(f"{function.original_name} is part of a recorded model, and has no graph of its own")
        return function
    root = function if isinstance(function, Module) else Module()
    name = getattr(m, "original_name", type(m).__name__) if root is m else m.name
    capture, methods = Capture(root, scripted=True), {}
    names = exported_methods(type(root))
    if root is not m or inspect.unwrap(type(m).forward) is not _forward_unimplemented or not names:
        names = list(dict.fromkeys(["forward", *names]))
    for method in names:
        examples = [Example(*call) for call in vars(m)["_examples"].calls(method)] if "_examples" in vars(m) else []
        target = function if method == "forward" else getattr(m, method)
        if not examples and method != "forward":
            if any(each.default is each.empty for each in inspect.signature(target).parameters.values()):
                raise RuntimeError(
                    f"saving {name} needs the shapes of the inputs of its exported method `{method}`. Call that once "
                    f"before saving, or use torch.jit.script(model, example_inputs={{model.{method}: [(x,)]}})."
                )
            examples = [Example((), {})]
        graphs = list(map(free_batch, _graphs(capture, target, examples))) if examples else _inferred(capture, name)
        methods[method] = graphs
    return assemble(LoadedModule, capture, methods, name)


def save(m: Any, f: Any, _extra_files: dict[str, str | bytes] | None = None) -> None:
    """Write a traced, scripted or loaded model to a path or a binary file, with any extra files by name."""
    if not isinstance(m, (ScriptModule, ScriptFunction)):
        raise AttributeError(
            f"'{type(m).__name__}' object has no attribute 'save': pass it through torch.jit.script or torch.jit.trace"
        )
    if isinstance(m, ArchivedModule):
        _writing.save(m, f, _extra_files)
    else:
        archive.save(program_of(m), f, "jit", _extra_files)


def load(
    f: Any, map_location: Any = None, _extra_files: dict[str, Any] | None = None, _restore_shapes: bool = False
) -> RecursiveScriptModule:
    """Read what `save` or PyTorch wrote. Each key of `_extra_files` gets that file's bytes.

    `_restore_shapes` would only annotate PyTorch's graphs, and changes nothing.
    """
    if isinstance(f, (str, os.PathLike)) and (not os.path.exists(f) or os.path.isdir(f)):
        raise ValueError(f"The provided filename {f} {'is a directory' if os.path.isdir(f) else 'does not exist'}")
    if map_location is not None and not isinstance(map_location, (str, device)):
        raise ValueError(f"map_location should be None, a string or a device, not {type(map_location).__name__}")
    if not isinstance(f, (str, os.PathLike)) and not hasattr(f, "read"):
        raise TypeError(f"expected a path or a binary file, not {type(f).__name__}")
    forbid_tracing("it loads a file")
    place = None if map_location is None else resolve(map_location)
    with open(f, "rb") if isinstance(f, (str, os.PathLike)) else io.BytesIO(f.read()) as file:
        if _reading.is_torchscript(source := Source(file)):
            return _reading.load(source, place, _extra_files)
        program, files = archive.load(LoadedModule, f if isinstance(f, (str, os.PathLike)) else file, "jit", place)
    for name in _extra_files or ():
        _extra_files[name] = files.get(name, b"")  # type: ignore[index]
    return program


def export_opnames(m: Any) -> list[str]:
    """The ATen operators that a model's graphs call."""
    if isinstance(m, ArchivedModule):
        return sorted(m._archive.code.operators)
    ops = {n.op for graphs in program_of(m)._methods.values() for graph in graphs for n in every_node(graph.nodes)}
    return sorted(f"aten::{op[5:].removesuffix('.default')}" for op in ops if op.startswith("aten."))
