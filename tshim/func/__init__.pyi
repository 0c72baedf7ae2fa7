# Written by tools/generate_stubs.py. Do not edit.
# ruff: noqa
# fmt: off
# mypy: disable-error-code="overload-cannot-match, overload-overlap, override, misc"
from builtins import bool as _bool, complex as _complex, float as _float, int as _int
from collections.abc import Iterator, Sequence
from typing import Any, Self, overload
from tshim import return_types as _results
from tshim._core.device import device as _device
from tshim._core.dtypes import dtype as _dtype
from tshim._core.formats import layout as _layout, memory_format as _memory_format
from tshim._core.generator import Generator as _Generator
from tshim._core.tensor import Tensor as _Tensor
from tshim.func._derivatives import grad as grad
from tshim.func._derivatives import grad_and_value as grad_and_value
from tshim.func._derivatives import jvp as jvp
from tshim.func._derivatives import linearize as linearize
from tshim.func._derivatives import vjp as vjp
from tshim.func._jacobians import hessian as hessian
from tshim.func._jacobians import jacfwd as jacfwd
from tshim.func._jacobians import jacrev as jacrev
from tshim.func._modules import functional_call as functional_call
from tshim.func._modules import replace_all_batch_norm_modules_ as replace_all_batch_norm_modules_
from tshim.func._modules import stack_module_state as stack_module_state
from tshim.func._vmap import vmap as vmap
