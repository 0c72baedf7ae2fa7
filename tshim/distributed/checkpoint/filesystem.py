"""A checkpoint's folder.

tshim's holds one file, written by `torch.save`: a dict of the format's name, its version, and `items`, which maps the
path of each value in the nested state to that value. Tensors are whole, so the file does not depend on any mesh.
"""

import functools
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tshim
from tshim.distributed.checkpoint import _sharded
from tshim.distributed.checkpoint.metadata import (
    BytesStorageMetadata,
    ChunkStorageMetadata,
    Metadata,
    Route,
    TensorProperties,
    TensorStorageMetadata,
    name_of,
)
from tshim.serialization._files import replacing

__all__ = ["FileSystemReader", "FileSystemWriter"]

FILE, FORMAT, VERSION = "checkpoint.pt", "tshim.distributed.checkpoint", 1


class FileSystemWriter:
    """Writes to a folder. An earlier checkpoint there stays as it is until the new one is whole."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        single_file_per_rank: bool = True,
        sync_files: bool = True,
        thread_count: int = 1,
        per_thread_copy_ahead: int = 10_000_000,
        cache_staged_state_dict: bool = False,
        overwrite: bool = True,
    ) -> None:
        self.path, self.sync_files, self.overwrite = Path(path), sync_files, overwrite

    def _write(self, items: dict[Route, Any]) -> None:
        if not self.overwrite and any((self.path / name).exists() for name in (FILE, _sharded.METADATA)):
            raise RuntimeError(f"Checkpoint already exists at {self.path}, and overwrite=False")
        self.path.mkdir(parents=True, exist_ok=True)
        with replacing(str(self.path / FILE)) as file:
            tshim.save({"format": FORMAT, "version": VERSION, "items": items}, file)
            if self.sync_files:
                os.fsync(file.fileno())


class FileSystemReader:
    """Reads from a folder, tshim's or PyTorch's.

    PyTorch's is read as `weights_only=True` would. tshim's is unpickled without restriction, so it must be trusted.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def read_metadata(self) -> Metadata:
        """The name of each value, with the size and dtype of those that are tensors."""
        if self._is_pytorchs():
            return _sharded.read_metadata(self.path)
        items = self._read()
        routes = {name_of(route): route for route in items}
        return Metadata({name: _described(items[route]) for name, route in routes.items()}, routes)

    def _is_pytorchs(self) -> bool:
        own, theirs = self.path / FILE, self.path / _sharded.METADATA
        if not own.exists():
            return theirs.exists() or any(self.path.glob("*.distcp"))
        if theirs.exists() and theirs.stat().st_mtime > own.stat().st_mtime:
            warnings.warn(
                f"{self.path} has a later checkpoint from PyTorch too: remove {FILE} to read it", stacklevel=2
            )
        return False

    def _items(self) -> dict[Route, Callable[[], Any]]:
        """For each value, a function that reads it."""
        if self._is_pytorchs():
            return _sharded.items(self.path)
        items = self._read()
        return {route: functools.partial(items.get, route) for route in items}

    def _read(self) -> dict[Route, Any]:
        found = tshim.load(self.path / FILE, map_location="cpu", weights_only=False, mmap=True)
        if not isinstance(found, dict) or found.get("format") != FORMAT:
            raise RuntimeError(f"{self.path / FILE} was not written by torch.distributed.checkpoint.save")
        if found["version"] != VERSION:
            raise RuntimeError(
                f"{self.path} has version {found['version']} of the format, and this tshim reads {VERSION}"
            )
        return found["items"]  # type: ignore[no-any-return]


def _described(value: Any) -> TensorStorageMetadata | BytesStorageMetadata:
    if not isinstance(value, tshim.Tensor):
        return BytesStorageMetadata()
    whole = ChunkStorageMetadata(tshim.Size([0] * value.ndim), value.shape)
    return TensorStorageMetadata(TensorProperties(value.dtype, value.layout), value.shape, [whole])
