"""The switches of PyTorch's kernel libraries.

XLA chooses its own kernels, so most of these are only recorded. The precision of float32 products on accelerators,
the choice of attention backends and `cudnn.deterministic` take effect.
"""

import contextlib as _contextlib
import sys as _sys
from collections.abc import Iterator as _Iterator
from types import ModuleType as _ModuleType

from tshim._core import precision as _precision
from tshim.backends import cpu, cuda, cudnn, mha, mkl, mkldnn, mps, nnpack, openmp, opt_einsum, quantized

__all__ = ["cpu", "cuda", "cudnn", "mha", "mkl", "mkldnn", "mps", "nnpack", "openmp", "opt_einsum", "quantized"]
fp32_precision: str  # a property of `_Switches`


@_contextlib.contextmanager
def flags(fp32_precision: str = "none") -> _Iterator[None]:
    """Set `fp32_precision` for a block."""
    with _precision.restored("all"):
        _precision.write("all", fp32_precision)
        yield


# PyTorch's test suite can freeze the switches outside such a block. Here they can always be set.
__allow_nonbracketed_mutation = _contextlib.nullcontext


class _Switches(_ModuleType):
    fp32_precision = _precision.setting("all")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), "fp32_precision"]


_sys.modules[__name__].__class__ = _Switches
