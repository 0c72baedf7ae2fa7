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
from tshim.masked._elementwise import cumprod as cumprod
from tshim.masked._elementwise import cumsum as cumsum
from tshim.masked._elementwise import log_softmax as log_softmax
from tshim.masked._elementwise import logaddexp as logaddexp
from tshim.masked._elementwise import normalize as normalize
from tshim.masked._elementwise import softmax as softmax
from tshim.masked._elementwise import softmin as softmin
from tshim.masked._reductions import amax as amax
from tshim.masked._reductions import amin as amin
from tshim.masked._reductions import argmax as argmax
from tshim.masked._reductions import argmin as argmin
from tshim.masked._reductions import logsumexp as logsumexp
from tshim.masked._reductions import mean as mean
from tshim.masked._reductions import median as median
from tshim.masked._reductions import norm as norm
from tshim.masked._reductions import prod as prod
from tshim.masked._reductions import std as std
from tshim.masked._reductions import sum as sum
from tshim.masked._reductions import var as var
