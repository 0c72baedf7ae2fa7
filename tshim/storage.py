"""The storage classes, and `FloatStorage` and its kin, by which checkpoints name dtypes."""

import io
from typing import Any

from tshim._core import dtypes
from tshim._core.packages import upward
from tshim._tensor.storages import TypedStorage, UntypedStorage
from tshim._utils import STORAGE_NAMES

__all__ = ["BY_DTYPE", "TypedStorage", "UntypedStorage", "storage_types"]


class _StorageType(type):
    """Calling one makes a TypedStorage of its dtype, and `isinstance` tests for that dtype and type of device."""

    dtype: dtypes.dtype
    kind: str

    def __call__(cls, *args: Any, wrap_storage: Any = None) -> TypedStorage:
        place = cls.kind if wrap_storage is None else None
        return TypedStorage(*args, wrap_storage=wrap_storage, dtype=cls.dtype, device=place)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, TypedStorage) and (instance.dtype, instance.device.type) == (cls.dtype, cls.kind)

    def __repr__(cls) -> str:
        return f"<class '{cls.__module__.replace('tshim', 'torch')}.{cls.__name__}'>"

    def from_buffer(cls, buffer: Any, byte_order: str = "native", count: int = -1, offset: int = 0) -> TypedStorage:
        """A copy of `count` elements of an object with the buffer protocol."""
        return cls(wrap_storage=UntypedStorage.from_buffer(buffer, byte_order, count, offset, cls.dtype))

    _from_buffer = from_buffer

    def from_file(cls, filename: Any, shared: bool = False, size: int = 0) -> TypedStorage:
        """The first `size` elements of a file, mapped into memory."""
        return cls(wrap_storage=UntypedStorage.from_file(filename, shared, size * cls.dtype.itemsize))


def storage_types(kind: str, module: str) -> dict[dtypes.dtype, _StorageType]:
    return {
        dtype: _StorageType(name, (), {"dtype": dtype, "kind": kind, "__module__": module})
        for dtype, name in STORAGE_NAMES.items()
    }


BY_DTYPE = storage_types("cpu", "tshim")
globals().update({cls.__name__: cls for cls in BY_DTYPE.values()})
Storage = BY_DTYPE[dtypes.float32]


def _load_from_bytes(b: bytes) -> Any:
    """A storage in a plain pickle that PyTorch wrote."""
    return upward.load(io.BytesIO(b), weights_only=True)
