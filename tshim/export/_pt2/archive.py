"""The zip file: its versions, its tensors and its example inputs. They make a module around the translated graph."""

from __future__ import annotations

import collections
import io
import json
import pickle
import re
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from tshim import _utils, serialization
from tshim._capture.graphs.capture import tensor_places
from tshim._capture.graphs.graph import Ref
from tshim._capture.graphs.program import P
from tshim._core.device import CPU, META, available
from tshim._core.formats import strided
from tshim._core.tensor import Tensor
from tshim._tensor.storages import Array, UntypedStorage, over_array, swap_bytes
from tshim.export._pt2.signature import STATE, translate
from tshim.export._pt2.values import check_depth, device_of, dtype_of, layout_of, typed, unsupported, variant
from tshim.nn import Parameter
from tshim.serialization._files import Source, damaged
from tshim.serialization._zip_reader import ZipReader

ARCHIVE_VERSION, SCHEMA_MAJOR, MAX_JSON = 0, 8, 1 << 28
_MODEL = "models/model.json"
# Until 2.7 the members had no folder, and other names.
_OLDER = {
    "serialized_exported_program.json": _MODEL,
    "serialized_state_dict.pt": "data/weights/model.pt",
    "serialized_constants.pt": "data/constants/model.pt",
    "serialized_example_inputs.pt": "data/sample_inputs/model.pt",
}
_MALFORMED = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, StopIteration, EOFError)
_FIRST_MEMBER = re.compile(rb"serialized_|[^/]*/(data/(weights|constants|aotinductor)/|models/|archive_format)")


def is_pytorchs(stream: IO[bytes]) -> bool:
    """Whether this is one of PyTorch's .pt2 files. One that has been cut short is known by its first member."""
    try:
        with zipfile.ZipFile(stream) as archive:
            names = archive.namelist()
        return "manifest.json" not in names and any(x.endswith("/archive_format") or x in _OLDER for x in names)
    except (zipfile.BadZipFile, NotImplementedError, OSError, *_MALFORMED):
        stream.seek(0)
        return _FIRST_MEMBER.match(stream.read(512), 30) is not None
    finally:
        stream.seek(0)


class _Reader(ZipReader):
    def _check_kind(self, records: list[zipfile.ZipInfo]) -> None:
        if any(record.filename in _OLDER for record in records):
            names = (_OLDER.get(each.filename) or re.sub("^extra_files/", "extra/", each.filename) for each in records)
            self._records = dict(zip(names, records, strict=True))
        if _MODEL in self._records:
            return
        if any(name.startswith("data/aotinductor/") for name in self._records):
            raise RuntimeError("the file holds machine code from AOTInductor, and no graph: use torch.export.save")
        models = [name[:80] for name in self._records if name.startswith("models/")]
        raise damaged(f"it has no {_MODEL}" + (f", only {models[:5]}" if models else ""))

    def names(self) -> list[str]:
        return [name for name in self._records if not name.endswith("/")]

    def __contains__(self, name: str) -> bool:
        return name in self._records

    def array(self, name: str, dtype: np.dtype[Any]) -> Array:
        if name not in self._records:
            raise damaged(f"it has no member {name[:80]!r}")
        record = self._records[name]
        values = self._read(record, dtype)
        # A checksum of 0 means that PyTorch was told not to compute them.
        if values.nbytes != record.file_size or record.CRC not in (0, zlib.crc32(values.view(np.uint8).data)):
            raise damaged(f"its member {name[:80]!r} has the wrong size or checksum")
        return values

    def read(self, name: str) -> bytes:
        return self.array(name, np.dtype(np.uint8)).tobytes()

    def json(self, name: str) -> Any:
        if name in self._records and self._records[name].file_size > MAX_JSON:
            raise RuntimeError(f"{name} has more than {MAX_JSON:,} bytes, which tshim refuses")
        return json.loads(self.read(name))

    def tensors(self, folder: str) -> dict[str, Tensor]:
        """The weights or the constants, by path. Those with the same memory and geometry are one object."""
        if f"data/{folder}/model.pt" in self:  # until 2.8
            return _all_tensors(_unpickled(self.read(f"data/{folder}/model.pt")) or {})
        storages: dict[str, UntypedStorage] = {}
        made: dict[str, Tensor] = {}
        found = {}
        for path, entry in self.json(f"data/{folder}/model_{folder}_config.json")["config"].items():
            member, facts = f"data/{folder}/{entry['path_name']}", entry["tensor_meta"]
            if facts is None:
                raise unsupported(f"an object of a custom class, {path!r}")
            if (key := member if entry["use_pickle"] else json.dumps(entry)) not in made:
                made[key] = _unpickled(self.read(member)) if entry["use_pickle"] else self._raw(member, entry, storages)
            found[path] = made[key]
        return _all_tensors(found)

    def _raw(self, member: str, entry: Any, storages: dict[str, UntypedStorage]) -> Tensor:
        facts = entry["tensor_meta"]
        dtype, place = dtype_of(facts["dtype"]), device_of(facts["device"])
        sizes, strides = ([each["as_int"] for each in facts[part]] for part in ("sizes", "strides"))
        if layout_of(facts["layout"]) is not strided:
            raise unsupported(f"a weight with the layout {layout_of(facts['layout'])}")
        if place is META:
            tensor = _utils._rebuild_meta_tensor_no_storage(dtype, sizes, strides, False)
        else:
            if member not in storages:
                values = self.array(member, dtype.numpy)
                if not values.size and all(sizes):
                    raise RuntimeError(f"{member} has no values: the program was exported with fake tensors")
                if self._swapped:
                    swap_bytes(values, dtype)
                if place is not CPU and len(available(place.type)) <= (place.index or 0):
                    raise RuntimeError(f"the program was saved on {place}, and JAX has no such device")
                storages[member] = over_array(values).to(device=place)
            offset = facts["storage_offset"]["as_int"]
            tensor = _utils._rebuild_tensor_v3(storages[member], offset, sizes, strides, False, None, dtype)
        return Parameter(tensor, typed(facts["requires_grad"], bool)) if entry["is_param"] else tensor


def _all_tensors(found: Any) -> dict[str, Tensor]:
    for path, tensor in found.items():
        if not isinstance(tensor, Tensor):
            raise unsupported(f"a {type(tensor).__name__} for the tensor {path!r}")
    return dict(found)


def _unpickled(content: bytes) -> Any:
    return serialization.load(io.BytesIO(content), weights_only=True) if content else None


def _example_inputs(reader: _Reader) -> Any:
    """They are left out if they hold a class that `weights_only` does not allow."""
    content = reader.read(name) if (name := "data/sample_inputs/model.pt") in reader else b""
    if content and serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(content)):
        return None
    return _unpickled(content)


def _program(reader: _Reader, expected_opsets: Mapping[str, int]) -> Any:
    if "archive_version" in reader and (version := int(reader.read("archive_version"))) != ARCHIVE_VERSION:
        raise RuntimeError(f"the file has version {version} of the .pt2 archive, and tshim reads {ARCHIVE_VERSION}")
    program = reader.json(_MODEL)
    if (major := typed(program["schema_version"]["major"], int)) != SCHEMA_MAJOR:
        advice = "Upgrade tshim" if major > SCHEMA_MAJOR else "Export the model again with a later PyTorch"
        raise RuntimeError(
            f"the file has version {major} of PyTorch's schema for graphs, and tshim reads {SCHEMA_MAJOR}. {advice}."
        )
    for name, version in expected_opsets.items():
        if program["opset_version"].get(name, version) != version:
            raise RuntimeError(f"the file has version {program['opset_version'][name]} of {name}, not {version}")
    return program


def _assemble(cls: type[P], specs: list[tuple[str, Any]], weights: dict[str, Tensor], others: dict[str, Tensor]) -> P:
    """A tree of modules with the tensors, in the order in which the graph takes them."""
    root, tensors = cls("GraphModule"), others | weights
    for path in dict.fromkeys([*(spec[STATE[kind]] for kind, spec in specs if kind in STATE), *weights]):
        if path not in tensors:
            raise damaged(f"it has no values for the tensor {path[:80]!r}")
        *parents, name = path.split(".")
        check_depth(len(parents), "submodules")
        module: Any = root
        for child in parents:
            if child not in module._modules:
                module._modules[child] = cls("Module")
            module = module._modules[child]
        tensor = tensors[path]
        if isinstance(tensor, Parameter) and path in weights:
            module._parameters[name] = tensor
        else:
            module._buffers[name] = tensor.detach() if tensor.requires_grad else tensor
            if path not in weights:
                module._non_persistent_buffers_set.add(name)
    return root


def load(cls: type[P], stream: IO[bytes], expected_opsets: Mapping[str, int]) -> tuple[P, Any, dict[str, bytes]]:
    """The module, the example inputs and the extra files."""
    try:
        reader = _Reader(Source(stream), trusted=False)
        program = _program(reader, expected_opsets)
        weights, constants = reader.tensors("weights"), reader.tensors("constants")
        specs = [variant(each) for each in program["graph_module"]["signature"]["input_specs"]]
        module = _assemble(cls, specs, weights, constants)
        # A graph knows a tensor that has several paths by the first.
        first: dict[Tensor, Ref] = {}
        refs = {path: first.setdefault(held[key], Ref(f"@{path}")) for path, held, key in tensor_places(module)}
        graph, written = translate(program, refs)
        holders = collections.Counter(tensor._storage for tensor in first)
        shared = [ref.name[1:] for tensor, ref in first.items() if ref in written and holders[tensor._storage] > 1]
        vars(module).update(_methods={"forward": [graph]}, _shared_writes=shared)
        extra = {name.removeprefix("extra/"): reader.read(name) for name in reader.names() if name.startswith("extra/")}
        return module, _example_inputs(reader), extra
    except RecursionError:
        raise RuntimeError("the exported program is nested too deeply to be read") from None
    except pickle.UnpicklingError as error:
        raise RuntimeError(f"the exported program has a pickle that cannot be read: {error}") from None
    except _MALFORMED as error:
        raise RuntimeError(f"the exported program is damaged ({type(error).__name__}: {str(error)[:200]})") from error
