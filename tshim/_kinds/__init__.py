"""Tensors that are not one dense array. Each family loads on first use.

A sparse, quantized or nested tensor has a `Kind` in its spec, and so its own dispatch keys. Such a call takes its
family's definition (`@composite(name, kind=SPARSE)`, or `@generic` for many operators), or else a dense composite, and
never a kernel or a view. Its storage holds one array, or `Parts` made of dense tensors. JAX cannot see parts as one
array, so their derivatives are rules written with operators (`_tape/rules.py`).
"""
