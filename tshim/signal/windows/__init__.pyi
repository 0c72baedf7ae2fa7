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
from tshim.signal.windows import windows as windows
from tshim.signal.windows.windows import bartlett as bartlett
from tshim.signal.windows.windows import blackman as blackman
from tshim.signal.windows.windows import cosine as cosine
from tshim.signal.windows.windows import exponential as exponential
from tshim.signal.windows.windows import gaussian as gaussian
from tshim.signal.windows.windows import general_cosine as general_cosine
from tshim.signal.windows.windows import general_hamming as general_hamming
from tshim.signal.windows.windows import hamming as hamming
from tshim.signal.windows.windows import hann as hann
from tshim.signal.windows.windows import kaiser as kaiser
from tshim.signal.windows.windows import nuttall as nuttall
