"""`save`."""

import contextlib
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from tshim._core.state import forbid_tracing
from tshim._tensor.storages import bytes_of
from tshim.serialization import _options, _pickler
from tshim.serialization._files import replacing
from tshim.serialization._legacy import write_legacy
from tshim.serialization._zip_writer import ALIGNMENT, ZipWriter

DEFAULT_PROTOCOL = 2


def _write_zip(file: IO[bytes], folder: str, pickled: bytes, storages: list[Any], byteorder: bool) -> None:
    with ThreadPoolExecutor(1) as pool:
        archive = ZipWriter(file, folder, pool if _options.get_crc32_options() else None)
        archive.add("data.pkl", pickled)
        archive.add(".format_version", b"1")
        archive.add(".storage_alignment", b"%d" % ALIGNMENT)
        if byteorder:
            archive.add("byteorder", sys.byteorder.encode())
        for number, storage in enumerate(storages):
            archive.add(f"data/{number}", bytes_of(storage._storage.host()).data)
        archive.add("version", b"3\n")
        archive.finish()


def save(
    obj: object,
    f: str | os.PathLike[str] | IO[bytes],
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
    _disable_byteorder_record: bool = False,
) -> None:
    """Write `obj` to a path or a binary file, in a form that `load` and PyTorch read.

    Tensors that share a storage still do after loading, and a view takes its whole storage with it. A path keeps its
    old contents until the new ones are whole.

    Args:
        obj: Anything that can be pickled. For a model, prefer its `state_dict()`, which loads without running code.
        f: A path, or a file that is open for writing bytes.
        pickle_module: The module that pickles all but the tensors' values.
        pickle_protocol: Its protocol.

    Example:
        >>> import tshim as torch
        >>> import io
        >>> file = io.BytesIO()
        >>> torch.save({"epoch": 3, "bias": torch.ones(2)}, file)
        >>> torch.load(io.BytesIO(file.getvalue()))
        {'epoch': 3, 'bias': tensor([1., 1.])}
    """
    forbid_tracing("it saves a file")
    path = os.fsdecode(f) if isinstance(f, (str, os.PathLike)) else None
    if path is None and not hasattr(f, "write"):
        raise AttributeError(f"save() needs a path, or a file with a 'write' attribute, and got a {type(f).__name__}")
    pickled, storages = _pickler.dump(obj, pickle_module, pickle_protocol, legacy=not _use_new_zipfile_serialization)
    target: Any = contextlib.nullcontext(f) if path is None else replacing(path)
    with target as file:
        if _use_new_zipfile_serialization:
            folder = Path(path).stem if path is not None and path.isascii() else "archive"
            _write_zip(file, folder, pickled, storages, not _disable_byteorder_record)
        else:
            write_legacy(file, pickled, storages, pickle_protocol)
        if hasattr(file, "flush"):
            file.flush()
