"""Graphs of ATen calls: recording them from Python code, running them, and keeping them in archives.

`capture` records a call, `replay` runs a graph, and `archive` reads and writes files. `jit` and `export` use them.

Only the outermost operator is recorded, and not those that a composite calls. A method that is added to Tensor later
cannot go unseen, since `interpreter` stops the recording when anything but an operator reaches a recorded tensor.
"""
