"""PyTorch's folders: a pickled index, and files in which each chunk or other value is a `torch.save` of its own."""

import collections
import dataclasses
import functools
import io
import math
import pickle
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

import numpy as np

import tshim
from tshim import Size, Tensor
from tshim._core.tensor import from_host
from tshim._utils import checked_counts
from tshim.distributed.checkpoint.metadata import (
    BytesStorageMetadata,
    ChunkStorageMetadata,
    Metadata,
    MetadataIndex,
    Route,
    StorageMeta,
    TensorProperties,
    TensorStorageMetadata,
    name_of,
)
from tshim.serialization._files import damaged
from tshim.serialization._restricted import RestrictedUnpickler

METADATA, MAJOR_VERSION = ".metadata", 1
MAX_METADATA, MAX_DEPTH, MAX_NAME = 1 << 30, 64, 4096
_HOME = "torch.distributed.checkpoint"
_MEMORY_FORMATS = tshim.contiguous_format, tshim.channels_last, tshim.preserve_format


@dataclasses.dataclass
class _StorageInfo:
    """Where a chunk or another value is."""

    relative_path: str
    offset: int
    length: int
    transform_descriptors: list[str] | None = None


def _path(*parts: str) -> PurePath:
    if not all(type(part) is str for part in parts) or sum(map(len, parts)) > MAX_NAME:
        raise TypeError("a path must be a few short strings")
    return PurePath(*parts)


# The types that the fields of each class may have.
_FIELDS: dict[type, dict[str, Any]] = {
    Metadata: {
        "state_dict_metadata": dict,
        "planner_data": object,
        "storage_data": dict,
        "storage_meta": StorageMeta | None,
        "version": str | None,
    },
    TensorStorageMetadata: {"properties": TensorProperties, "size": Size, "chunks": list},
    TensorProperties: {
        "dtype": tshim.dtype,
        "layout": tshim.layout,
        "requires_grad": bool,
        "memory_format": tshim.memory_format,
        "pin_memory": bool,
    },
    ChunkStorageMetadata: {"offsets": Size, "sizes": Size},
    BytesStorageMetadata: {},
    MetadataIndex: {"fqn": str, "offset": Size | None, "index": int | None},
    StorageMeta: {"checkpoint_id": str | PurePath | None, "save_id": object, "load_id": object, "modules": list},
    _StorageInfo: {"relative_path": str, "offset": int, "length": int, "transform_descriptors": list | tuple | None},
}
_NAMES: dict[str, Any] = {
    **{f"{_HOME}.{'filesystem' if cls is _StorageInfo else 'metadata'}.{cls.__name__}": cls for cls in _FIELDS},
    f"{_HOME}.metadata._MEM_FORMAT_ENCODING": _MEMORY_FORMATS.__getitem__,
    **{f"{home}.{kind}Path": _path for home in ("pathlib", "pathlib._local") for kind in ("Posix", "Windows")},
}


class _Unpickler(RestrictedUnpickler):
    """Also builds the classes of the index, each only from fields of the right types."""

    def __init__(self, pickled: bytes) -> None:
        super().__init__(pickled)
        self._added |= _NAMES
        self._trusted |= {id(each) for each in _NAMES.values() if not isinstance(each, type)}

    def call(self, function: Any, args: Any, new: bool = False, kwargs: Any = None) -> Any:
        if new and type(function) is type and function in _FIELDS:
            return object.__new__(function)
        return super().call(function, args, new, kwargs)

    def build(self, obj: Any, state: Any) -> None:
        kinds = _FIELDS.get(type(obj))
        if kinds is None:
            return super().build(obj, state)
        state = dict(zip(kinds, state, strict=True)) if type(obj) is TensorProperties else state
        fields = {name: state[name] for name in kinds if name in state.keys()}
        for name, value in fields.items():
            if not isinstance(value, kinds[name]):
                raise TypeError(f"the {name} of a {type(obj).__name__} is a {type(value).__name__}")
            if type(value) is Size:
                checked_counts(value, name)
        obj.__init__(**fields)


def read_metadata(folder: Path) -> Metadata:
    path = folder / METADATA
    if not path.is_file():
        if any(folder.glob(f"__*{METADATA}")):
            raise NotImplementedError(f"{folder} was saved with use_collectives=False, which tshim does not read")
        raise damaged(f"{folder} has no {METADATA}, which a save writes last and `cp *` leaves out")
    if path.stat().st_size > MAX_METADATA:
        raise RuntimeError(f"{path} has more than {MAX_METADATA:,} bytes, which tshim refuses")
    try:
        found = _Unpickler(path.read_bytes()).run()
    except pickle.UnpicklingError as error:
        raise RuntimeError(f"{path} cannot be read: {str(error).partition('. If you trust')[0]}") from error
    if type(found) is not Metadata or not _is_complete(found):
        raise damaged(f"{path} is not the index of a checkpoint, or lacks a part")
    if (found.version or "1").partition(".")[0] != str(MAJOR_VERSION):
        raise RuntimeError(f"{folder} has version {found.version!s:.20} of the format, and tshim reads {MAJOR_VERSION}")
    return found


def _is_built(value: Any, cls: type) -> bool:
    return type(value) is cls and vars(value).keys() == _FIELDS[cls].keys()


def _is_complete(index: Metadata) -> bool:
    """A pickle can make an object and never give it its fields, put anything in a container, or repeat a long list."""
    if not _is_built(index, Metadata) or index.storage_data is None:
        return False
    tensors: list[Any] = [x for x in index.state_dict_metadata.values() if type(x) is not BytesStorageMetadata]
    return (
        all(type(name) is str and len(name) <= MAX_NAME for name in index.state_dict_metadata)
        and all(_is_built(each, _StorageInfo) for each in index.storage_data.values())
        and all(_is_built(x, TensorStorageMetadata) and _is_built(x.properties, TensorProperties) for x in tensors)
        and len({id(each.chunks) for each in tensors}) == len(tensors)
        and all(_is_built(chunk, ChunkStorageMetadata) for each in tensors for chunk in each.chunks)
    )


def _routes(index: Metadata) -> dict[str, Route]:
    given = index.planner_data if type(index.planner_data) is dict else {}
    routes = {name: given.get(name, (name,)) for name in index.state_dict_metadata}
    # A list has gaps only where it held empty dicts, so a position far beyond the number of values is false.
    positions = range(len(routes) + 1024)
    for name, route in routes.items():
        if type(route) is tuple and len(route) > MAX_DEPTH:
            raise RuntimeError(f"{name[:80]} is nested more than {MAX_DEPTH} deep, which tshim refuses")
        steps = route if type(route) is tuple else ()
        if not steps or not all(type(x) is str or (type(x) is int and x in positions) for x in steps):
            raise damaged(f"its index has no keys that lead to {name[:80]}")
        if sum(len(str(step)) for step in route) > len(name) or name_of(route) != name:
            raise damaged(f"its index has the keys of another value for {name[:80]}")
    if {route[:end] for route in routes.values() for end in range(1, len(route))} & set(routes.values()):
        raise damaged("its index has one value inside another")
    return routes


def items(folder: Path) -> dict[Route, Callable[[], Any]]:
    """For each value, a function that reads it. A tensor comes whole, on the CPU."""
    index = read_metadata(folder)
    _check_files(folder, list(index.storage_data.values()))
    return {route: functools.partial(_value, folder, index, name) for name, route in _routes(index).items()}


def _check_files(folder: Path, places: list[_StorageInfo]) -> None:
    """All that the index refers to must be in the folder, and no bytes may stand for more than one value."""
    by_file = collections.defaultdict(list)
    for place in places:
        by_file[place.relative_path].append(place)
        if place.transform_descriptors:
            raise NotImplementedError(
                f"{folder} was saved with an extension such as ZStandard, which tshim cannot read"
            )
    for name, found in by_file.items():
        if PurePath(name).name != name or len(name) > 250 or not name.isprintable():
            raise damaged(f"its index names {name[:80]!r}, which is no file in its folder")
        if not (folder / name).is_file():
            raise damaged(f"its file {name!r} is missing")
        end = 0
        for place in sorted(found, key=lambda each: each.offset):
            if place.offset < end or place.length <= 0:
                raise damaged(f"its index has values that overlap in {name!r}")
            end = place.offset + place.length
        if end > (size := (folder / name).stat().st_size):
            raise damaged(f"its file {name!r} has {size:,} bytes, fewer than its index says")


def _place(index: Metadata, name: str, offsets: Size | None = None) -> _StorageInfo:
    if (place := index.storage_data.get(MetadataIndex(name, offsets))) is None:
        raise damaged(f"its index does not say where {name} is")
    return place  # type: ignore[no-any-return]


def _read(folder: Path, place: _StorageInfo, name: str) -> Any:
    with open(folder / place.relative_path, "rb") as file:
        file.seek(place.offset)
        content = file.read(place.length)
    if not content.startswith(b"PK"):
        raise damaged(f"{name} is not where its index says, or is in the safetensors format, which is not implemented")
    try:
        return tshim.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except (RuntimeError, pickle.UnpicklingError) as error:
        cause = str(error).partition(". If you trust")[0]
        raise type(error)(f"{name}, in {place.relative_path}, cannot be read: {cause}") from None


def _value(folder: Path, index: Metadata, name: str) -> Any:
    facts = index.state_dict_metadata[name]
    if isinstance(facts, BytesStorageMetadata):
        return _read(folder, _place(index, name), name)
    size, dtype = facts.size, facts.properties.dtype
    blocks = {}
    for chunk in {(each.offsets, each.sizes): each for each in facts.chunks if all(each.sizes)}.values():
        if not len(chunk.offsets) == len(chunk.sizes) == len(size) or chunk.offsets in blocks:
            raise damaged(f"a chunk of {name} has the wrong dimensions")
        place = _place(index, name, chunk.offsets)
        block = blocks[chunk.offsets] = _read(folder, place, name)
        if not isinstance(block, Tensor) or (block.shape, block.dtype, block.layout) != (
            chunk.sizes,
            dtype,
            tshim.strided,
        ):
            raise damaged(f"a chunk of {name} is not the tensor that its index describes")
        if block.is_meta or block.numel() * dtype.itemsize > place.length:
            raise damaged(f"a chunk of {name} has fewer values than its size needs")
    # This comes before the allocation, so that memory is bounded by what the files hold.
    if sum(block.numel() for block in blocks.values()) != math.prod(size):
        raise damaged(f"the chunks of {name} do not add up to its size, {list(size)}")
    if not blocks:
        return tshim.empty(size, dtype=dtype, device="cpu")
    whole, filled = np.empty(size, dtype.numpy), np.zeros(size, bool)
    for offsets, block in blocks.items():
        window: Any = (*(slice(start, start + n) for start, n in zip(offsets, block.shape, strict=True)), ...)
        if whole[window].shape != tuple(block.shape) or filled[window].any():
            raise damaged(f"the chunks of {name} overlap, or lie outside it")
        whole[window], filled[window] = block._host(), True
    return from_host(whole)
