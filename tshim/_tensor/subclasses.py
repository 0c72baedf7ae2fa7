"""What a subclass of Tensor inherits, so that operators give results of its own class."""

import types

from tshim._core.tensor import Tensor, extends_tensor
from tshim._runtime import overrides

# The runtime calls the plain geometry queries all the time, so they are never taken over.
_ALWAYS_PLAIN = {"as_subclass", "__new__", "__deepcopy__", "__reduce_ex__", "__array_wrap__", "__iter__"}
_TENSOR_PROPERTIES = ("T", "H", "mT", "mH", "real", "imag", "data")


@extends_tensor
class _Subclasses:
    __torch_function__ = classmethod(overrides.subclass_default)


def publish_methods() -> None:
    """Make the methods that are written in Python overridable. Call it once they are all attached."""
    for name, member in list(vars(Tensor).items()):
        if name in _TENSOR_PROPERTIES:
            setattr(Tensor, name, member.getter(overrides.overridable(member.fget)))
        elif (
            type(member) is types.FunctionType and member.__module__ != Tensor.__module__ and name not in _ALWAYS_PLAIN
        ):
            setattr(Tensor, name, overrides.overridable(member))
