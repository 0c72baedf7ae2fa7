"""Tensors on several devices. Such a tensor keeps its whole shape, and its storage's array has a `NamedSharding`.

The storage of a DTensor has a `ShardingSpec`: a mesh, and the dimensions that it cuts. Every write restores the array's
sharding. A call with such an operand runs the usual kernel, which XLA partitions, and is never padded.
"""

from tshim._parallel.sharding import interpreter  # noqa: F401  (which sharded buffers bring from now on)
