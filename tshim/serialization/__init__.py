"""`save` and `load`, in PyTorch's file formats.

A checkpoint keeps dtypes, strides, offsets, conjugate and negative views, `requires_grad`, attributes, and which
tensors share a storage, also for sparse, quantized and nested tensors. It holds each storage whole, so `clone()` a
small view of a large tensor before saving it. On the CPU a save copies no tensor, and computes checksums in a second
thread. A load reads each storage straight into the array that keeps it.

With `mmap=True`, a storage is read when it is first used. The first write, `.numpy()` or `data_ptr()` copies it into
memory. Under `set_default_mmap_options(mmap.MAP_SHARED)`, writes reach the file instead. With `map_location="meta"`, no
tensor data is read.

An empty file raises `EOFError`. A damaged one, a TorchScript archive under `weights_only`, another zip archive or a
plain pickle raises `RuntimeError`. A fault in the pickle raises `UnpicklingError`, as does a file of another kind, such
as a Git LFS pointer or an HTML page.

A class that only tshim has loads only in tshim. A module, optimizer or scheduler that an old PyTorch pickled whole gets
the settings that were added since, with the values that it acted on (a layer's `_added_later`).

`tests/serialization/fixtures/` holds a file in each format that tshim has written, and these are never rewritten. Plain
pickles name the functions in `tshim._utils` and the classes in `tshim._core`, so those paths stay importable.
"""

from tshim.serialization._allowed import add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals
from tshim.serialization._legacy import MAGIC_NUMBER, PROTOCOL_VERSION
from tshim.serialization._loading import MAP_LOCATION, get_unsafe_globals_in_checkpoint, load
from tshim.serialization._locations import default_restore_location, location_tag, register_package
from tshim.serialization._options import (
    LoadEndianness,
    get_crc32_options,
    get_default_load_endianness,
    get_default_mmap_options,
    set_crc32_options,
    set_default_load_endianness,
    set_default_mmap_options,
)
from tshim.serialization._pickler import _get_layout as _get_layout
from tshim.serialization._saving import DEFAULT_PROTOCOL, save


class SourceChangeWarning(Warning):
    """Programs filter this warning. It is never given: the source of a class is not compared with a file's."""


__all__ = [
    "DEFAULT_PROTOCOL",
    "MAGIC_NUMBER",
    "MAP_LOCATION",
    "PROTOCOL_VERSION",
    "LoadEndianness",
    "SourceChangeWarning",
    "add_safe_globals",
    "clear_safe_globals",
    "default_restore_location",
    "get_crc32_options",
    "get_default_load_endianness",
    "get_default_mmap_options",
    "get_safe_globals",
    "get_unsafe_globals_in_checkpoint",
    "load",
    "location_tag",
    "register_package",
    "safe_globals",
    "save",
    "set_crc32_options",
    "set_default_load_endianness",
    "set_default_mmap_options",
]
