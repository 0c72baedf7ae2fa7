"""What the kernels of this family share: working precision, a loss's reduction, and borrowed gradients."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes, sizes
from tshim._core.sizes import Shape
from tshim._ops.helpers import Array

T = TypeVar("T")
Call = dict[str, Any]

# ATen's numbers for `reduction`.
NONE, MEAN, SUM = range(3)


def widened(x: Array) -> Array:
    """A 16-bit float as float32, for a kernel whose results do not all take one dtype, and so cannot use `opmath`."""
    return x.astype(np.float32) if dtypes.from_numpy(x.dtype) in dtypes.HALVES else x


def count(size: int, like: Array) -> Array:
    """A size, which may be symbolic, as a number of the dtype of `like`."""
    return jnp.asarray(size).astype(like.dtype)


def reduced(losses: Array, reduction: int) -> Array:
    if reduction == MEAN and dtypes.from_numpy(losses.dtype).kind < dtypes.FLOATING:
        raise RuntimeError(f"the mean of a loss needs a floating point dtype, but the tensors are {losses.dtype}")
    return losses.mean() if reduction == MEAN else losses.sum() if reduction == SUM else losses


def named_by_reduction(unreduced: str) -> Callable[[Call], str]:
    """The `grad_fn` name of a loss that PyTorch builds from other operators."""
    return lambda call: {MEAN: "MeanBackward0", SUM: "SumBackward0"}.get(call["reduction"], unreduced)


def check_expands(name: str, shape: Shape, target: Shape) -> None:
    """Raise unless the argument `name` broadcasts to `target` and leaves that shape as it is."""
    whole = sizes.broadcast(target, shape)
    if whole != tuple(target):
        raise RuntimeError(
            f"output with shape {list(target)} doesn't match the broadcast shape {list(whole)} of {name}"
        )


def refuse_bools(*operands: Any) -> None:
    """Raise for the spec of a bool tensor that a loss or distance would subtract."""
    if any(spec.dtype is dtypes.bool for spec in operands):
        raise RuntimeError("Subtraction, the `-` operator, with a bool tensor is not supported: cast it with .float()")


def check_floating(name: str, spec: Any) -> None:
    """For the operators that refuse another dtype with a RuntimeError, where `accepts` raises NotImplementedError."""
    if not spec.dtype.is_floating_point:
        raise RuntimeError(f"{name} must have a floating point dtype, not {spec.dtype}")


def at_least(x: Array, floor: Any) -> Array:
    """`clamp(min=floor)`: NaN stays, and the whole gradient passes at the bound."""
    return jnp.where(x < floor, floor, x)


@jax.custom_jvp
def with_gradient_of(value: Array, source: Array) -> Array:
    """`value`, differentiated as if it were `source`."""
    return value


with_gradient_of.defjvp(lambda primals, tangents: (with_gradient_of(*primals), tangents[1]))
