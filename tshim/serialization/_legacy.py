"""The format before PyTorch 1.6: three small pickles, the main one, a list of keys, then each storage's bytes."""

import pickle
import struct
import sys
from typing import IO, Any

import numpy as np

from tshim._core import dtypes
from tshim._tensor.storages import UntypedStorage, bytes_of, over_array, swap_bytes
from tshim.serialization import _allowed
from tshim.serialization._files import Source, damaged, fill, write
from tshim.serialization._machine import Skimmer
from tshim.serialization._restricted import RestrictedUnpickler

MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
PROTOCOL_VERSION = 1001


def write_legacy(file: IO[bytes], pickled: bytes, storages: list[Any], protocol: int) -> None:
    sizes = {"short": 2, "int": 4, "long": 4}
    system = {"protocol_version": PROTOCOL_VERSION, "little_endian": sys.byteorder == "little", "type_sizes": sizes}
    for header in (MAGIC_NUMBER, PROTOCOL_VERSION, system):
        write(file, pickle.dumps(header, protocol))
    write(file, pickled)
    write(file, pickle.dumps([str(number) for number in range(len(storages))], protocol))
    for storage in storages:
        values = storage._storage.host()
        if sys.byteorder != "little":
            swap_bytes(values := values.copy(), storage.dtype)
        write(file, struct.pack("<q", storage.size()))
        write(file, bytes_of(values).data)


class LegacyReader:
    """Finds the storages before anything is unpickled, so that objects are rebuilt from tensors that have values."""

    def __init__(self, source: Source, trusted: bool) -> None:
        self._source = source
        # A plain pickle is what other loaders would run, so an untrusted one is refused for what it names.
        first = Skimmer(source).run() if trusted else self._next_pickle()
        if type(first) is not int or first != MAGIC_NUMBER:
            raise RuntimeError("Invalid magic number: the file is a plain pickle, not a checkpoint. Use pickle.load")
        if type(version := self._next_pickle()) is not int or version != PROTOCOL_VERSION:
            raise damaged(f"its protocol version is not {PROTOCOL_VERSION}")
        self._next_pickle()
        start, skimmer = source.tell(), Skimmer(source)
        skimmer.run()
        self._pickle = source.read_at(start, source.tell() - start)
        self._places: dict[str, tuple[int, int]] = {}
        self.end = self._find_storages(self._next_pickle(), _item_sizes(skimmer.references))

    def _next_pickle(self) -> Any:
        return RestrictedUnpickler(self._source).run()

    def _find_storages(self, keys: Any, item_sizes: dict[str, int]) -> int:
        if type(keys) is not list or not all(type(key) is str and key in item_sizes for key in keys):
            raise damaged("its list of storages does not match its tensors")
        position = self._source.tell()
        for key in keys:
            size = int.from_bytes(self._source.read_at(position, 8), "little") * item_sizes[key]
            self._source.seek(position + 8, size)
            self._places[key] = position + 8, size
            position += 8 + size
        return position

    def pickle(self) -> bytes:
        return self._pickle

    def storage(self, key: str, dtype: dtypes.dtype, count: int) -> UntypedStorage:
        position, size = self._places.get(key, (0, None))
        if size != count * dtype.itemsize:
            raise damaged(f"it has no storage {key[:80]!r} with {count:,} elements of {dtype}")
        self._source.seek(position, size)
        values = fill(np.empty(count, dtype.numpy), self._source.file)
        if sys.byteorder != "little":
            swap_bytes(values, dtype)
        return over_array(values)


def _item_sizes(references: list[Any]) -> dict[str, int]:
    """The size of each storage's elements. The file gives lengths in elements, and dtypes only in the main pickle."""
    sizes: dict[str, int] = {}
    for reference in references:
        match reference:
            case ("storage", str(cls), str(key), *_):
                dtype = getattr(_allowed.standard(cls), "dtype", None)
                if not isinstance(dtype, dtypes.dtype):
                    raise damaged(f"{cls[:80]!r} is no storage class")
                sizes.setdefault(key, dtype.itemsize)
    return sizes
