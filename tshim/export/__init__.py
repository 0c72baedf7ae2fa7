"""Exporting a module as a graph with declared dynamic dimensions. See docs/saving-models.md.

`load` also reads PyTorch's .pt2 files, and verifies their checksums. In such a file:

- Each range, derived dimension or other condition on sizes becomes a guard, which raises `AssertionError`. As in
  PyTorch, a lower bound of 2 lets 0 and 1 pass.
- Writes to buffers or inputs, data-dependent sizes and assertions happen on each call.
- `cond`, `while_loop`, `map`, `scan`, `associative_scan`, `vmap`, `no_grad` and `autocast` run with no unrolling.
- A namedtuple, dataclass or `ModelOutput` becomes the class registered under its name, or else a new namedtuple or a
  dict.
- Example inputs are read as with `weights_only=True`. With a class that is not allowed, `example_inputs` is None.
- The limits are 256 MiB of JSON, 100,000 characters in an expression, and 64 levels of nesting.
"""

from tshim.export._program import ExportedProgram, export, load, register_dataclass, save
from tshim.export.dynamic_shapes import Dim, ShapesCollection, dims

__all__ = ["Dim", "ExportedProgram", "ShapesCollection", "dims", "export", "load", "register_dataclass", "save"]
