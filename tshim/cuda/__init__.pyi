# Written by tools/generate_stubs.py. Do not edit.
# ruff: noqa
# fmt: off
# mypy: disable-error-code="overload-cannot-match, overload-overlap, override, misc"
from builtins import bool as _bool, complex as _complex, float as _float, int as _int
from collections.abc import Iterator, Sequence
from typing import Any, Self, overload
from tshim import return_types as _results
from tshim._core.device import device as _device
from tshim._core.dtypes import dtype as _dtype
from tshim._core.formats import layout as _layout, memory_format as _memory_format
from tshim._core.generator import Generator as _Generator
from tshim._core.tensor import Tensor as _Tensor
from tshim._core.device import available as available
from tshim._core.device import resolve as resolve
from tshim._core.device import to_jax as to_jax
from tshim._core.generator import default_for as default_for
from tshim._core.generator import seed_accelerators as seed_accelerators
from tshim._tensor.legacy_types import tensor_types as tensor_types

BFloat16Tensor: Any
BoolTensor: Any
ByteTensor: Any
CharTensor: Any
Device: Any
DoubleTensor: Any
FloatTensor: Any
HalfTensor: Any
IntTensor: Any
LongTensor: Any
ShortTensor: Any
def current_device() -> _int: ...
def device_count() -> _int: ...
def empty_cache() -> None: ...
def get_device_name(device: Any = None) -> str: ...
def is_available() -> _bool: ...
def is_bf16_supported(including_emulation: _bool = True) -> _bool: ...
def manual_seed(seed: _int) -> None: ...
def manual_seed_all(seed: _int) -> None: ...
def synchronize(device: Any = None) -> None: ...
