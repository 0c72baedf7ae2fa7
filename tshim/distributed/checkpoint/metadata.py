"""What a checkpoint holds, as `FileSystemReader.read_metadata` describes it."""

import os
from dataclasses import dataclass, field
from typing import Any

import tshim
from tshim import Size

__all__ = [
    "BytesStorageMetadata",
    "ChunkStorageMetadata",
    "Metadata",
    "MetadataIndex",
    "StorageMeta",
    "TensorProperties",
    "TensorStorageMetadata",
]

# The keys and positions that lead to a value.
Route = tuple[Any, ...]


def name_of(route: Route) -> str:
    return ".".join(map(str, route))


@dataclass
class ChunkStorageMetadata:
    """The block of a tensor that one rank wrote."""

    offsets: Size
    sizes: Size


@dataclass
class TensorProperties:
    """All about a tensor but its size and its values."""

    dtype: tshim.dtype = field(default_factory=tshim.get_default_dtype)
    layout: tshim.layout = tshim.strided
    requires_grad: bool = False
    memory_format: tshim.memory_format = tshim.contiguous_format
    pin_memory: bool = False


@dataclass
class TensorStorageMetadata:
    """A tensor, with its whole size."""

    properties: TensorProperties
    size: Size
    chunks: list[ChunkStorageMetadata]


@dataclass
class BytesStorageMetadata:
    """A value that is no tensor."""


@dataclass
class StorageMeta:
    """Where the checkpoint was saved, and the ids of that save."""

    checkpoint_id: str | os.PathLike[str] | None = None
    save_id: str | None = None
    load_id: str | None = None
    modules: list[str] = field(default_factory=list)


@dataclass
class Metadata:
    """By dotted name: each value's description, and in `planner_data` the keys that lead to it."""

    state_dict_metadata: dict[str, TensorStorageMetadata | BytesStorageMetadata]
    planner_data: Any = None
    storage_data: Any = None
    storage_meta: StorageMeta | None = None
    version: str | None = None


@dataclass(frozen=True)
class MetadataIndex:
    """A key of `storage_data`: the name of a value and, for a tensor, where the chunk starts."""

    fqn: str
    offset: Size | None = None
    index: int | None = field(default=None, compare=False)
