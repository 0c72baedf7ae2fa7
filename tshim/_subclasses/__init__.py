"""The tensor subclasses with which PyTorch traces. tshim has none of them."""

from tshim._compat.placeholders import declare
from tshim._subclasses.fake_tensor import FakeTensor, FakeTensorMode

__all__ = ["FakeTensor", "FakeTensorMode"]

declare(__name__, "", {"functional_tensor": "FunctionalTensor"})
