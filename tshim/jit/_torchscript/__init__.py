"""Reading, running and writing the TorchScript archives of PyTorch. See docs/serialization.md.

`compile` trusts the private modules here, which keep no state between calls. It watches `objects` and `containers`, and
so whatever reads a model's state for the first time in a call, or changes it, belongs in those two.

The code is parsed with `ast` and interpreted. It reaches its own values, tshim's operators and those defined with
`torch.library`. Lists and dicts cross between it and Python as copies. `div`, `full`, `linspace` and `logspace` have
the meanings that they had in the archive's version. `torch.load` refuses an archive unless `weights_only=False`, and
then warns and calls `jit.load`.

Code that raises or fails an `assert` gives `torch.jit.Error`. An operator that fails or an argument of the wrong type
gives `RuntimeError`, and so does an archive beyond these limits:

- 16 MiB of code, nested 100 blocks or 150 levels deep.
- 100,000 modules, and modules or values nested 100 deep.
- 100,000 calls and turns of loops in `__setstate__`, and 2²⁴ items in a list or string that an operation makes.
"""
