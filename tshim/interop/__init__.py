"""The bridge to JAX: arrays and tensors, modules as pure functions, and JAX functions as operators."""

from tshim._tensor.exchange import from_jax, to_jax
from tshim.interop._call import call_jax
from tshim.interop._functionalize import buffers_of, functionalize

__all__ = ["buffers_of", "call_jax", "from_jax", "functionalize", "to_jax"]
