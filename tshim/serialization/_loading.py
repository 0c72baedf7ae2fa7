"""`load`."""

import contextlib
import io
import mmap as mmaps
import os
import pickle
import warnings
from collections.abc import Callable, Iterator
from typing import IO, Any

from tshim import _utils
from tshim._core import dtypes
from tshim._core.device import META
from tshim._core.device import device as Device
from tshim._core.packages import upward
from tshim._core.spec import spec_of
from tshim._core.state import forbid_tracing
from tshim._core.tensor import wrap
from tshim._tensor.storages import TypedStorage, UntypedStorage, untyped
from tshim.serialization import _allowed, _foreign, _names, _options, _safetensors
from tshim.serialization._files import Source, damaged
from tshim.serialization._legacy import LegacyReader
from tshim.serialization._locations import Restore, restorer
from tshim.serialization._machine import Skimmer
from tshim.serialization._restricted import RestrictedUnpickler
from tshim.serialization._zip_reader import IsTorchScript, ZipReader

MAP_LOCATION = Callable[[Any, str], Any] | Device | str | dict[str, str] | None
File = str | os.PathLike[str] | IO[bytes]


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**63


class _Storages:
    """Turns the pickle's references into storages, reading each once. With `skip`, they are on `meta` and unread."""

    def __init__(self, reader: ZipReader | LegacyReader, restore: Restore, skip: bool) -> None:
        self._reader, self._restore, self._skip = reader, restore, skip
        self._loaded: dict[Any, UntypedStorage] = {}

    def __call__(self, reference: Any) -> Any:
        match reference:
            case tuple((str("module"), type() as cls, _, _)):
                return cls  # the older format keeps a module's source beside its class
            case tuple((kind, type() as cls, key, location, count, *view)) if _is_count(count) and len(view) < 2:
                # With encoding="bytes", the strings of Python 2 stay bytes.
                kind, key, location = (x.decode("latin-1") if type(x) is bytes else x for x in (kind, key, location))
                dtype = getattr(cls, "dtype", None)
                named = type(kind) is type(key) is type(location) is str and kind == "storage"
                if named and isinstance(dtype, dtypes.dtype):
                    storage = self._whole(key, dtype, count, location)
                    storage = storage if not view or view[0] is None else self._part(storage, dtype, view[0])
                    return TypedStorage(wrap_storage=storage, dtype=dtype)
        raise damaged("its pickle has a malformed reference to a storage")

    def _whole(self, key: str, dtype: dtypes.dtype, count: int, location: str) -> UntypedStorage:
        if key not in self._loaded:
            if self._skip:
                self._loaded[key] = untyped(wrap(None, spec_of(dtype, META, (count,)))._storage)
            else:
                self._loaded[key] = self._restore(self._reader.storage(key, dtype, count), location).untyped()
        return self._loaded[key]

    def _part(self, storage: UntypedStorage, dtype: dtypes.dtype, view: Any) -> UntypedStorage:
        """Before PyTorch 1.0, a storage could be a part of another."""
        match view:
            case tuple((_, offset, count)) if _is_count(offset) and _is_count(count):
                return storage[offset * dtype.itemsize : (offset + count) * dtype.itemsize]
        raise damaged("its pickle has a malformed view of a storage")


def _unpickle_anything(pickled: bytes, storages: _Storages, pickle_module: Any, options: dict[str, Any]) -> Any:
    class Unpickler(pickle_module.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return _names.find(module, name) if _names.is_torch(module) else super().find_class(module, name)

        def persistent_load(self, reference: Any) -> Any:
            return storages(reference)

    return Unpickler(io.BytesIO(pickled), **{"encoding": "utf-8", **options}).load()


def _unpickle_weights(pickled: bytes, storages: _Storages, options: dict[str, Any]) -> Any:
    if unknown := options.keys() - {"encoding", "errors"}:
        raise TypeError(f"load() with weights_only=True got an unexpected keyword argument {min(unknown)!r}")
    unpickler = RestrictedUnpickler(pickled, **options)
    vars(unpickler)["persistent_load"] = storages
    return unpickler.run()


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "y", "yes", "true")


def _is_restricted(weights_only: bool | None, pickle_module: Any) -> bool:
    always, never = _is_set("TORCH_FORCE_WEIGHTS_ONLY_LOAD"), _is_set("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
    if always and never:
        raise RuntimeError("TORCH_FORCE_WEIGHTS_ONLY_LOAD and TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD cannot both be set")
    if never and weights_only is None:
        warnings.warn("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD is set, so this file may run any code", stacklevel=3)
    restricted = always or (not never and pickle_module is None if weights_only is None else bool(weights_only))
    if restricted and pickle_module is not None:
        raise RuntimeError("Can not safely load weights with a pickle_module: leave it out, or pass weights_only=False")
    return restricted


@contextlib.contextmanager
def _opened(f: Any, mode: str = "rb") -> Iterator[Source]:
    if isinstance(f, (str, os.PathLike)):
        with open(f, mode) as file:
            yield Source(file)
        return
    if isinstance(f, io.TextIOBase):
        raise TypeError("a checkpoint is binary: open the file with the mode 'rb'")
    try:
        source = Source(f)
    except (AttributeError, io.UnsupportedOperation) as error:
        advice = "load() needs a path or a seekable file: read the data into an io.BytesIO first"
        raise type(error)(f"{error}. {advice}") from None
    yield source


def _reader(source: Source, trusted: bool, access: int | None = None) -> ZipReader | LegacyReader:
    if _foreign.is_zip(source):
        return ZipReader(source, trusted, access)
    if access is not None:
        raise RuntimeError("mmap can only be used with files in the zip format: load this one and save it again")
    return LegacyReader(source, trusted)


def load(
    f: File,
    map_location: MAP_LOCATION = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read what `save` or PyTorch wrote.

    Args:
        f: A path, or a seekable binary file.
        map_location: A device, a dict from saved devices to new ones, or a function of a storage and its saved device.
        pickle_module: The module to unpickle with. Giving one turns `weights_only` off by default.
        weights_only: Unless it is False, the file may hold only tensors, plain containers and what `add_safe_globals`
            allows. With False, the file can run any code.
        mmap: Read a tensor's bytes when they are first used. It needs a path.
        **pickle_load_args: Passed to the unpickler, such as `encoding`.

    Example:
        >>> import tshim as torch
        >>> import io
        >>> file = io.BytesIO()
        >>> torch.save(torch.nn.Linear(3, 4).state_dict(), file)
        >>> saved = torch.load(io.BytesIO(file.getvalue()), map_location="cpu")
        >>> torch.nn.Linear(3, 4).load_state_dict(saved)
        <All keys matched successfully>
    """
    forbid_tracing("it loads a file")
    restricted, restore = _is_restricted(weights_only, pickle_module), restorer(map_location)
    path = os.fsdecode(f) if isinstance(f, (str, os.PathLike)) else ""
    if mmap and not path:
        raise ValueError("f must be a file path in order to use the mmap argument")
    shared = mmap and _options.get_default_mmap_options() == _options.MAP_SHARED
    with _opened(f, "r+b" if shared else "rb") as source:
        if path.endswith(".safetensors") and _safetensors.is_safetensors(source):
            if shared:
                raise NotImplementedError("MAP_SHARED is not implemented for safetensors files")
            return _safetensors.read_safetensors(source, restore)
        access = mmaps.ACCESS_WRITE if shared else mmaps.ACCESS_COPY if mmap else None
        try:
            reader = _reader(source, not restricted, access)
        except IsTorchScript as error:
            if restricted:
                raise RuntimeError(*error.args) from None
            warnings.warn(
                "'torch.load' received a TorchScript archive, and passes it to 'torch.jit.load'", stacklevel=2
            )
            source.seek(source.start)
            return upward.jit_archives.load(source.file, map_location)
        storages = _Storages(reader, restore, skip=map_location in ("meta", META))
        token = _utils.restore_location.set(restore)
        try:
            if restricted:
                result = _unpickle_weights(reader.pickle(), storages, pickle_load_args)
            else:
                result = _unpickle_anything(reader.pickle(), storages, pickle_module or pickle, pickle_load_args)
        finally:
            _utils.restore_location.reset(token)
        if isinstance(reader, LegacyReader):
            source.seek(reader.end)  # in this format, one file may hold several saves in a row
        return result


def get_unsafe_globals_in_checkpoint(f: File) -> list[str]:
    """The classes and functions that a file names and `weights_only=True` refuses. Nothing in it is run."""
    with _opened(f) as source:
        skimmer = Skimmer(_reader(source, trusted=False).pickle())
    skimmer.run()
    return sorted(name for name in skimmer.names if not _allowed.is_allowed(name))
