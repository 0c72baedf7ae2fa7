"""Binding a call to its plan, and the interpreters that stand before it.

The function of an `Overloads` (`dispatch.py`) splits its arguments into tensors, numbers and a key, such as the
tensors' specs. The key finds a `Binding`, the overload that such calls mean, so matching runs once for each key. The
binding, and any numbers that decide shapes, find a `Plan`.

Definitions call operators through `aten`, which `__torch_function__` does not see. It gets public calls in PyTorch's
form (`call_forms.py`): `x + y` as `Tensor.add`, and a Python function's optional arguments by keyword.
"""
