"""Fake tensors are not implemented, so no tensor is one."""

from tshim._compat.placeholders import declare

_NAMES = "FakeTensor FakeTensorMode"
declare(__name__, "Use the meta device.", {"": _NAMES, "fake_tensor": _NAMES, "functional_tensor": "FunctionalTensor"})
