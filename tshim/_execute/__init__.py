"""Running a plan: on NumPy, as an XLA program, or on `meta`.

`Computation.execute` adds a kernel to the thread's queue. Unless it can wait there for a fused program, its `Step` is
launched: the operator's one definition under `jax.jit`. If its sizes keep changing, a program from `padding` takes its
place. The result's buffer goes into a new storage and tensor, while XLA is still computing its array or has yet to be
given it.

The host lane takes the place of XLA for exact operators: creation, copies, indexing, comparisons, sorting, integer work
and `+ - * /`, on CPU tensors of up to 32,768 elements, or on larger ones that NumPy already holds when the operator
only moves data. It runs the same definition, with `numpy` for `xp`. A large array moves to XLA when a second kernel
reads it, and a small one after 16 reads with no write. Tables that depend on sizes alone, such as resampling weights,
are also built in NumPy, while tracing.

The derivatives of exact operators, and checks on values, exist only as jaxprs. A short one is evaluated on NumPy if
that gives XLA's bits: it has no sum, and rounds each value at most once (`exact_jaxprs.py`). Inexact kernels stay on
XLA however small they are, so that a result does not depend on whether it was fused.

Kernels on tensors of up to 512 elements are compiled without LLVM's optimisations. That more than halves their compile
time, and their run time is less than the cost of calling them.

These files fuse eager kernels, as docs/fusion.md describes:

- `queue.py`: `submit` adds a kernel to a run, and gives `QueuedBuffer`s. Reading the array of one cuts its run.
- `runs.py`: A `Run` refers to its results weakly, so at a cut it knows which are still held. It launches the program,
  or else each kernel.
- `fusion.py`: All runs so far, as a tree of `Prefix`es with one lookup for each kernel, and the counts that decide what
  is fused.
- `fused_programs.py`: Joins the kernels' jaxprs. Held results are the outputs, and overwritten inputs that nothing
  holds are donated.
- `seams.py`: Each result is stored behind a barrier, or has its bits XORed with a zero that is an argument. XLA fuses
  across the second, but can neither skip a rounding nor rewrite arithmetic.
- `passing.py`: Finds the kernels whose shapes keep changing.
"""
