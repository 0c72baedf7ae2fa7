"""Reading, running and writing the TorchScript archives of PyTorch. See docs/pytorch-files.md.

`compile` trusts the private modules here, which keep no state between calls. It watches `objects` and `containers`, and
so whatever reads a model's state for the first time in a call, or changes it, belongs in those two.
"""
