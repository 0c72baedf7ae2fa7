"""Helpers for testing programs that use tensors."""

from tshim.testing._comparison import assert_allclose, assert_close
from tshim.testing._creation import make_tensor

__all__ = ["assert_allclose", "assert_close", "make_tensor"]
