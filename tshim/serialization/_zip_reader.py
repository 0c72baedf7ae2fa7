"""Reading the zip format: a pickle, and a record for each storage."""

import errno
import mmap
import struct
import sys
import zipfile
import zlib
from typing import Any

import numpy as np

from tshim._core import dtypes
from tshim._tensor.storages import Array, UntypedStorage, over_array, swap_bytes
from tshim.serialization import _options
from tshim.serialization._files import Source, damaged, fill

# PyTorch never compresses, but a file may have been zipped again. Untrusted, it may grow by this much.
MAX_RATIO, MAX_EXTRA = 16, 1 << 26
_FAULTS = (zipfile.BadZipFile, zlib.error, struct.error, NotImplementedError, ValueError, OverflowError, EOFError)


class IsTorchScript(RuntimeError):
    """The file is for `jit.load`."""


class ZipReader:
    """`access` is the mode in which to map the file into memory, or None to read it."""

    # Where the records of the storages are.
    folder = "data"

    def __init__(self, source: Source, trusted: bool, access: int | None = None) -> None:
        self._source, self._shared = source, access == mmap.ACCESS_WRITE
        try:
            self._zip = zipfile.ZipFile(source.file)
        except (*_FAULTS, OSError) as error:
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # a seek to before the start
                raise
            raise damaged(
                f"it starts as a zip archive, but its table of contents cannot be read ({error}). "
                f"A save or download was probably cut off: the file has {source.size:,} bytes"
            ) from None
        records = self._zip.infolist()
        folder = records[0].filename.partition("/")[0] + "/" if records else ""
        self._records = {r.filename.removeprefix(folder): r for r in records if r.filename.startswith(folder)}
        self._check_kind(records)
        self._check_sizes(records, trusted)
        self._mapping = None if access is None else mmap.mmap(source.file.fileno(), 0, access=access)
        self._swapped = self._byteorder() != sys.byteorder

    def _check_kind(self, records: list[zipfile.ZipInfo]) -> None:
        if "constants.pkl" in self._records:
            raise IsTorchScript(
                "Cannot use ``weights_only=True`` with TorchScript archives: the file holds a model with its code, "
                "and is no checkpoint. Open it with torch.jit.load"
            )
        if records and records[0].filename == "manifest.json":
            raise RuntimeError("the file is a saved model, not a checkpoint: use torch.jit.load or torch.export.load")
        if "data.pkl" not in self._records:
            names = ", ".join(repr(record.filename[:80]) for record in records[:3])
            hint = " It looks like a NumPy .npz file." if records and records[0].filename.endswith(".npy") else ""
            raise RuntimeError(f"the file is a zip archive but no checkpoint: it has {names}, and no data.pkl.{hint}")

    def _check_sizes(self, records: list[zipfile.ZipInfo], trusted: bool) -> None:
        size = self._source.size
        # The table of contents is found from the end, so it would be that of the last archive in the file.
        if min(record.header_offset for record in records) != self._source.start:
            raise damaged("its table of contents starts elsewhere than it does. Were several saves written to it?")
        if sum(record.compress_size for record in records) > size:
            raise damaged(f"its records add up to more than its {size:,} bytes")
        if not trusted and (unpacked := sum(record.file_size for record in records)) > MAX_RATIO * size + MAX_EXTRA:
            raise RuntimeError(
                f"the file has {size:,} bytes and would unpack to {unpacked:,}, which weights_only=True refuses"
            )

    def _byteorder(self) -> str:
        if "byteorder" not in self._records:
            assumed = _options.get_default_load_endianness() or _options.LoadEndianness.LITTLE
            return sys.byteorder if assumed is _options.LoadEndianness.NATIVE else assumed.name.lower()
        order = self._bytes("byteorder").decode("latin-1")
        if order not in ("little", "big"):
            raise damaged(f"its byte order is {order[:20]!r}")
        return order

    def _bytes(self, name: str) -> bytes:
        return self._read(self._records[name], np.dtype(np.uint8)).tobytes()

    def pickle(self) -> bytes:
        return self._bytes("data.pkl")

    def _seek(self, record: zipfile.ZipInfo) -> int:
        """Go to the record's data, and return that position."""
        signature, *lengths = struct.unpack("<4s22xHH", self._source.read_at(record.header_offset, 30))
        if signature != b"PK\3\4":
            raise damaged(f"the record {record.filename!r} is not where its table of contents says")
        position = record.header_offset + 30 + sum(lengths)
        self._source.seek(position, record.compress_size)
        return position

    def _read(self, record: zipfile.ZipInfo, dtype: np.dtype[Any]) -> Array:
        position, count = self._seek(record), record.file_size // dtype.itemsize
        if record.compress_type == zipfile.ZIP_STORED:
            if record.file_size != record.compress_size:
                raise damaged(f"the record {record.filename!r} has two sizes")
            if self._mapping is not None and position % dtype.itemsize == 0 and count:
                return np.frombuffer(self._mapping, dtype, count, position)
            return fill(np.empty(count, dtype), self._source.file)
        if record.compress_type != zipfile.ZIP_DEFLATED:
            raise damaged(f"the record {record.filename!r} has the compression method {record.compress_type}")
        try:
            with self._zip.open(record) as unpacked:
                return fill(np.empty(count, dtype), unpacked)
        except _FAULTS as error:
            raise damaged(f"the record {record.filename!r} cannot be unpacked ({error})") from None

    def storage(self, key: str, dtype: dtypes.dtype, count: int) -> UntypedStorage:
        record = self._records.get(f"{self.folder}/{key}")
        if record is None:
            raise damaged(f"it has no record for the storage {key[:80]!r}")
        if record.file_size != count * dtype.itemsize:
            raise damaged(f"the storage {key!r} has {record.file_size:,} bytes, for {count:,} elements of {dtype}")
        values = self._read(record, dtype.numpy)
        if self._shared and count and (self._swapped or values.base is None):
            raise NotImplementedError("MAP_SHARED is not implemented for compressed, unaligned or byte-swapped files")
        if self._swapped:
            swap_bytes(values, dtype)
        return over_array(values, pinned=self._shared)
