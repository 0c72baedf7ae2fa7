"""Running kernels whose sizes keep changing on padded arrays, so that many sizes share one program.

docs/shapes.md says what a user sees. It all happens inside `Computation.execute`, so the tape, hooks and interpreters
meet only true tensors. The size that an axis is padded to is its room.

- `history.py`, `families.py`: Find the sizes that change. A `Recipe` makes the same plan for other sizes.
- `symbols.py`, `generic.py`: Trace that plan once with JAX's symbolic sizes. What `less` and `equal` answered become
  guards. A new size gets its results' shapes from formulas, and its derivative is that of the symbolic plan.
- `evaluation.py`, `rules/`: Evaluate the jaxpr on padded arrays, with a rule for each kind of primitive: a reduction
  masks, a gather clamps to the true bounds, a reshape moves rows.
- `buffers.py`: A `PaddedBuffer` holds an ordinary tensor of the padded shape. A reader that is not padded gets a
  cropped copy.
- `geometry.py`, `operands.py`: Read and write a view of one: as a window of the padded array if its strides allow, and
  else row by row.
- `sizing.py`: Run a call as the `Program` of its buckets. That is a computation like any other, so it is queued, fused
  and checked as they are.
- `crossings.py`: Let a call at its true sizes read a padded storage in place, and pad writes through views.

The design:

- Rules are for primitives and not for operators, so one serves forward and backward, and a new operator is padded with
  no work. Padding may hold anything: a rule selects it away, and never multiplies it by zero.
- A result stays padded, and the next kernel takes its room, so no copy stands between them. The other choice, a flat
  buffer read by strides that are arguments, would make every operand a gather.
- A kernel that has no trace with symbols, or uses a primitive with no rule, runs at its true sizes.
- The backward pass of a view is a plan with the view's place as an argument (`_tape/placements.py`).
- On the CPU an exact kernel whose operands are on the host runs on NumPy, at any size. So does a factory that cannot be
  padded, such as `arange` with float bounds, on any device.
- `to_jax` crops a small tensor on the host, with a wait unless it came from there.

`tests/shapes/operators.py` has a call of each operator that is known to be padded.
"""
