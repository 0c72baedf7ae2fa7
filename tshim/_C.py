"""The names that programs take from PyTorch's extension module."""

import functools
from types import SimpleNamespace

from tshim._core.generator import Generator
from tshim._core.sizes import Size
from tshim._core.tensor import Tensor as TensorBase
from tshim._runtime import overrides
from tshim._runtime.exports import operators

__all__ = ["Generator", "Size", "TensorBase"]

_nn = SimpleNamespace(**operators("nn"))
_disabled_torch_function_impl = overrides.disabled
DisableTorchFunctionSubclass = overrides.switched_off
DisableTorchFunction = functools.partial(overrides.switched_off, modes_too=True)
