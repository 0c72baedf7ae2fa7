"""Aliases for annotations."""

import os
from collections.abc import Sequence
from typing import IO

from tshim._core.device import device as _device
from tshim._core.dtypes import dtype as _dtype
from tshim._core.formats import layout as _layout
from tshim._core.sizes import Size
from tshim._core.tensor import Tensor
from tshim.storage import TypedStorage, UntypedStorage

__all__ = ["Device", "FileLike", "Number", "Storage", "_device", "_dtype", "_layout"]

Number = int | float | bool
Device = _device | str | int | None
FileLike = str | os.PathLike[str] | IO[bytes]
Storage = TypedStorage | UntypedStorage
_bool, _float, _int = bool, float, int
_size = Size | list[int] | tuple[int, ...]
_TensorOrTensors = Tensor | Sequence[Tensor]
