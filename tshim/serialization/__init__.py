"""`save` and `load`, in PyTorch's file formats."""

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
