"""The last pass over a program: it puts slow primitives into forms that XLA runs well.

Derivatives, batching and padding come first, so one rule serves an operator's forward and backward passes, and
definitions stay plain. docs/architecture.md lists the forms.

- `values.py`: an array whose transposes are put off until something needs them.
- `evaluation.py`: the interpreter, and which programs are worth it.
- `orders.py`: the operations that can run on an array as it lies.
- `convolutions.py`, `products.py`, `reductions.py`, `scatters.py`, `short_rows.py`, `sines.py`: the rules for those
  primitives. The forms of a convolution are in `patches.py` and `depthwise.py`.
"""

from tshim._execute.lowering.evaluation import applies, evaluate, has_convolution, lowered

__all__ = ["applies", "evaluate", "has_convolution", "lowered"]
