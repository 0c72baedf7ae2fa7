"""A program as a zip file of JSON, raw tensor bytes and StableHLO. Nothing in it is pickled, imported or evaluated.

This is version 2 of the format. A file from a later version, or a damaged one, raises `RuntimeError`. Saving to a path
writes a temporary file beside it and then renames that. The file names none of the machine's folders, unless a module's
own string attribute does. Its members are:

- `manifest.json`: The index, below.
- `tensors/<n>`: One tensor's elements: little-endian, in row-major order.
- `graphs/<method>.<n>.json`: One graph. A method has one for each mode and structure of arguments.
- `stablehlo/<method>.<n>`: That graph, from `jax.export.Exported.serialize`. Optional.
- `extra/<name>`: The extra files.

The keys of the manifest are:

- `format`, `version`, `kind`: `"tshim.model"`, `2`, and `"jit"` or `"export"`.
- `tensors`: By path: `file`, `dtype`, `shape`, `strides` in memory, `device`, `parameter`, `requires_grad`.
- `modules`: A list, root first: `name`, `training`, `parameters` and `buffers` (name to path), `non_persistent`,
  `settings` (plain attributes), `children` (name to position in the list).
- `methods`: By name, a list of `graph` and `stablehlo`. The latter is null with an `obstacle` beside it, or has `file`,
  `weights`, `inputs`, `constraints`, `numbers`, `narrowed_by`, `jax` and `platforms`.

`encoding.py` describes a graph. To change the format, raise `VERSION`, go on reading the earlier versions, and add a
file beside `tests/jit/version1.pt` and `version2.pt2`.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import secrets
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from tshim._capture.graphs import encoding, stablehlo
from tshim._capture.graphs.capture import tensor_places
from tshim._capture.graphs.graph import Graph, every_node
from tshim._capture.graphs.program import P, RecordedModule
from tshim._core import dtypes
from tshim._core.device import device
from tshim._core.tensor import Tensor, from_host
from tshim._registry import aten
from tshim.nn import Parameter

FORMAT, VERSION = "tshim.model", 2
_MANIFEST, _EXTRA = "manifest.json", "extra/"
_MALFORMED = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, AttributeError)


def save(program: RecordedModule, file: Any, kind: str, extra_files: Mapping[str, str | bytes] | None) -> None:
    """Write the archive. A path gets the whole of it, or keeps what it had."""
    if program._shared_writes:
        raise RuntimeError(
            "the model cannot be saved: it writes to memory that several of its tensors share "
            f"({', '.join(program._shared_writes)}), and an archive keeps each by itself. Take the views in forward()."
        )
    members: dict[str, Any] = {}
    names: dict[int, str] = {}
    tensors: dict[str, Any] = {}
    for path, table, key in tensor_places(program):
        if names.setdefault(id(table[key]), path) == path:
            members[f"tensors/{len(tensors)}"] = table[key]
            tensors[path] = _describe_tensor(table[key], f"tensors/{len(tensors)}")
    methods = {
        name: [_add_graph(program, graphs, n, f"{name}.{n}", members) for n in range(len(graphs))]
        for name, graphs in program._methods.items()
    }
    for name, (first, *_) in methods.items():
        lowered = first["stablehlo"]
        if lowered is None:
            warnings.warn(f"`{name}` has no StableHLO, so only tshim can run it: {first['obstacle']}", stacklevel=3)
        elif kind == "export" and lowered["narrowed_by"]:
            shapes = [each["shape"] for each in lowered["inputs"]] + lowered["constraints"]
            warnings.warn(f"The StableHLO takes only {shapes}, because: {lowered['narrowed_by']}", stacklevel=3)
    manifest = {"format": FORMAT, "version": VERSION, "kind": kind, "methods": methods, "tensors": tensors}
    members = {_MANIFEST: json.dumps(manifest | {"modules": _describe_modules(program, names)}, indent=1), **members}
    for name, content in (extra_files or {}).items():
        if not isinstance(name, str) or not isinstance(content, (str, bytes)):
            raise TypeError(f"extra files map names to str or bytes, but {name!r} has a {type(content).__name__}")
        members[_EXTRA + name] = content
    with _writing(file) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            # A ZipInfo has no clock time, so one model always gives the same bytes.
            info = zipfile.ZipInfo(name)
            info.external_attr = 0o644 << 16
            if isinstance(content, Tensor):
                archive.writestr(info, content._host().tobytes())
            else:
                archive.writestr(info, content, zipfile.ZIP_DEFLATED)


def _describe_tensor(tensor: Tensor, file: str) -> dict[str, Any]:
    if tensor.is_meta:
        raise RuntimeError("the model cannot be saved: it has tensors on the meta device, which have no values")
    return {
        "file": file,
        "dtype": tensor.dtype.name,
        "shape": list(tensor.shape),
        "strides": list(tensor._spec.packed().strides),
        "device": str(tensor.device),
        "parameter": isinstance(tensor, Parameter),
        "requires_grad": tensor.requires_grad and tensor.is_leaf,
    }


def _describe_modules(program: RecordedModule, names: dict[int, str]) -> list[dict[str, Any]]:
    modules: list[Any] = list(program.modules())
    numbers = {id(module): number for number, module in enumerate(modules)}
    return [
        {
            "name": module.original_name,
            "training": module.training,
            "parameters": {key: names.get(id(tensor)) for key, tensor in module._parameters.items()},
            "buffers": {key: names.get(id(tensor)) for key, tensor in module._buffers.items()},
            "non_persistent": sorted(module._non_persistent_buffers_set),
            "settings": {key: encoding.encode(value) for key, value in module._settings.items()},
            "children": {key: numbers.get(id(child)) for key, child in module._modules.items()},
        }
        for module in modules
    ]


def _add_graph(
    program: RecordedModule, graphs: list[Graph], n: int, stem: str, members: dict[str, Any]
) -> dict[str, Any]:
    graph = graphs[n]
    members[f"graphs/{stem}.json"] = encoding.dumps(graph)
    entry: dict[str, Any] = {"graph": f"graphs/{stem}.json", "stablehlo": None}
    if any(graph.training or ()) and any(each.training and not any(each.training) for each in graphs):
        return entry | {"obstacle": "only the graph for eval() is lowered"}
    content, facts = stablehlo.lower(graph, {path: program._tensor(path) for path in graph.state})
    if content is None:
        return entry | facts
    members[f"stablehlo/{stem}"] = content
    return entry | {"stablehlo": {"file": f"stablehlo/{stem}", **facts}}


@contextlib.contextmanager
def _writing(file: Any) -> Iterator[IO[bytes]]:
    if not isinstance(file, (str, os.PathLike)):
        if not hasattr(file, "write"):
            raise TypeError(f"expected a path or a binary file, not {type(file).__name__}")
        yield file
        return
    target = os.path.realpath(file)
    if not os.path.isdir(os.path.dirname(target)):
        raise RuntimeError(f"Parent directory {os.path.dirname(target)} does not exist.")
    if os.path.exists(target) and not os.path.isfile(target):
        with open(target, "wb") as stream:  # a pipe or a device must not be replaced
            yield stream
        return
    draft = os.path.join(os.path.dirname(target), f".{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if os.path.exists(target):
            os.chmod(draft, os.stat(target).st_mode)
        os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)


def load(cls: type[P], file: Any, kind: str, place: device | None = None) -> tuple[P, dict[str, bytes]]:
    """The program, from its graphs and tensors alone, and the extra files."""
    is_path = isinstance(file, (str, os.PathLike))
    if not is_path and not hasattr(file, "read"):
        raise TypeError(f"expected a path or a binary file, not {type(file).__name__}")
    label = repr(os.fspath(file)) if is_path else "the file"
    with open(file, "rb") if is_path else io.BytesIO(file.read()) as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                manifest = _manifest(archive, label, kind)
                extra = [name for name in archive.namelist() if name.startswith(_EXTRA)]
                files = {name.removeprefix(_EXTRA): archive.read(name) for name in extra}
                return _read(cls, archive, manifest, place), files
        except (*_MALFORMED, OSError) as error:
            raise RuntimeError(
                f"{label} is damaged, or is no model that tshim saved ({type(error).__name__}: {error})"
            ) from None


def _manifest(archive: zipfile.ZipFile, label: str, kind: str) -> dict[str, Any]:
    members = {name.rpartition("/")[2] for name in archive.namelist()}
    if _MANIFEST not in members and members & {"constants.pkl", "archive_format"}:
        loader = "jit" if "constants.pkl" in members else "export"
        raise RuntimeError(f"{label} is a program that PyTorch saved with torch.{loader}.save: use torch.{loader}.load")
    if _MANIFEST not in members and "data.pkl" in members:
        raise RuntimeError(f"{label} is a checkpoint, not a saved model: read it with torch.load")
    manifest: dict[str, Any] = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != FORMAT or manifest["version"] < 1:
        raise ValueError(f"its format is {manifest['format']!r}, version {manifest['version']}")
    if manifest["version"] > VERSION:
        raise RuntimeError(
            f"{label} has version {manifest['version']} of the format, and this release of tshim reads up to version "
            f"{VERSION}. Upgrade tshim."
        )
    if manifest["kind"] != kind:
        raise RuntimeError(f"{label} was written by torch.{manifest['kind']}.save: use torch.{manifest['kind']}.load")
    return manifest


def _read_tensor(archive: zipfile.ZipFile, facts: dict[str, Any], place: device | None) -> Tensor:
    dtype, shape, strides = dtypes.BY_NAME[facts["dtype"]], facts["shape"], tuple(facts["strides"])
    tensor = from_host(np.frombuffer(archive.read(facts["file"]), dtype.numpy).reshape(shape).copy())
    if strides != tensor.stride() and tensor.numel() > 1:
        order = sorted(range(len(shape)), key=lambda dim: -strides[dim])
        tensor = aten.movedim(tensor.permute(order).contiguous(), list(range(len(shape))), order).detach()
    tensor = tensor.to(place or device(facts["device"]))
    wanted = facts["requires_grad"]
    return Parameter(tensor, wanted) if facts["parameter"] else tensor.requires_grad_(wanted)


def _read(cls: type[P], archive: zipfile.ZipFile, manifest: dict[str, Any], place: device | None) -> P:
    tensors: dict[Any, Any] = {path: _read_tensor(archive, facts, place) for path, facts in manifest["tensors"].items()}
    tensors[None] = None
    modules = [cls(str(facts["name"])) for facts in manifest["modules"]]
    for module, facts in zip(modules, manifest["modules"], strict=True):
        module.training = bool(facts["training"])
        module._parameters.update({key: tensors[path] for key, path in facts["parameters"].items()})
        module._buffers.update({key: tensors[path] for key, path in facts["buffers"].items()})
        module._non_persistent_buffers_set.update(facts["non_persistent"])
        module._settings.update({key: encoding.decode(value) for key, value in facts["settings"].items()})
        module._modules.update({key: None if n is None else modules[n] for key, n in facts["children"].items()})
    program = modules[0]
    for name, entries in manifest["methods"].items():
        graphs = program._methods[name] = [encoding.loads(archive.read(entry["graph"])) for entry in entries]
        for graph in graphs:
            replaced = [
                path for node in every_node(graph.nodes) if node.op == "return" for path in node.args["replaced"]
            ]
            for path in (*graph.state, *replaced):
                program._tensor(path)  # so that a graph can name nothing but the tensors of the archive
    return program
