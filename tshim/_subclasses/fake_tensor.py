"""Fake tensors are not implemented, so no tensor is one."""

from tshim._compat.placeholders import placeholder

FakeTensor, FakeTensorMode = (
    placeholder(__name__, name, "Use the meta device.") for name in ("FakeTensor", "FakeTensorMode")
)


def is_fake(x: object) -> bool:
    return isinstance(x, FakeTensor)
