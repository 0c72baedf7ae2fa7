"""What a tensor is: dtype, device, geometry and storage. Nothing here runs an operator.

A tensor is a `Storage`, an offset, and a `Spec`: its dtype, device, sizes and strides as one interned object. A storage
holds one `Buffer`, in its natural shape. The buffer's class says where the values are: in NumPy, on a device, padded,
on a mesh, in a trace, in a batch, or nowhere (`buffer.py`).

- A view operator only computes geometry. A kernel reads a view inside its own XLA program, through a `Window`, as
  reshape, slice, transpose and broadcast. The offset is an argument, so all rows of a matrix share one kernel.
- A write installs a new buffer, or updates the array in place when nothing else holds it. So storages can share a
  buffer until one of them is written, and saving a tensor for backward copies nothing.
- Python's reference counts say who else holds a buffer or its array. A count of our own would need a finalizer on each
  storage and a lock for each reader, and would miss NumPy's views. A stray reference costs a copy, never a wrong value.
- Writers share one lock (`writing.py`), and readers take none. A buffer that is donated to XLA is taken out of its
  storage, so a reader waits for its successor, and Python's signal handlers are held back until that is installed.
- `from_numpy`, `.numpy()` and `data_ptr()` pin a storage: it stays in NumPy's memory, and XLA gets copies, since it
  reads its arguments later and on another thread.
- Kernels are traced and called inside `jax.enable_x64`, which is thread-local, so other JAX code keeps its dtypes.
"""
