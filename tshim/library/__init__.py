"""Defining operators of one's own, which are then found in `torch.ops`."""

from tshim.library._custom_op import CustomOpDef, custom_op
from tshim.library._registration import (
    Library,
    define,
    impl,
    register_autocast,
    register_autograd,
    register_fake,
    register_kernel,
    register_vmap,
)
from tshim.library._schema import infer_schema

impl_abstract = register_fake

__all__ = [
    "CustomOpDef",
    "Library",
    "custom_op",
    "define",
    "impl",
    "impl_abstract",
    "infer_schema",
    "register_autocast",
    "register_autograd",
    "register_fake",
    "register_kernel",
    "register_vmap",
]
