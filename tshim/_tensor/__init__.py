"""The methods of Tensor, and the functions that make tensors from Python data."""

from tshim._core.packages import gather

__all__ = gather(globals())
