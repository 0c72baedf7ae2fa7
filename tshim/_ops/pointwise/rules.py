"""What elementwise definitions share: derivative rules, dtype refusals, and short forms of registration."""

import functools
import inspect
import operator
from collections.abc import Callable, Collection
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from tshim._core import dtypes
from tshim._core.casting import cast, kind_of
from tshim._core.sizes import Shape
from tshim._ops.helpers import Array, Scalar
from tshim._registry import Host, Promote, layouts, pointwise, table

Function = Callable[..., Array]

ORDERED = dtypes.REALS | dtypes.BOOL

# For an operator that rounds nothing: it needs no wider arithmetic, and NumPy gives what XLA gives.
exact = functools.partial(pointwise, opmath=False, host=Host.SMALL)
# For a function of real or complex numbers, which takes integers as floats.
floating = functools.partial(pointwise, promote=Promote.FLOAT, accepts=dtypes.INEXACT)


def unary(function: Function, name: str, *aliases: str, **options: Any) -> None:
    """Define a `floating` operator of one tensor. Its aliases make the same graph node."""
    floating(name, *aliases, node=table.BY_NAME[name].node or None, **options)(lambda x, /: function(x))


def with_tangents(*rules: Function | None) -> Callable[[Function], Function]:
    """Give a function PyTorch's derivative, where JAX's differs at a kink or is nan.

    There is a rule for each leading argument: `rule(tangent, result, *arguments)` is that argument's share of the
    result's tangent, and None means that it has none. The function may take `xp` first, which the rules do not get.
    """

    def decorate(function: Function) -> Function:
        takes_xp = "xp" in inspect.signature(function).parameters
        custom = jax.custom_jvp(lambda *arrays: function(jnp, *arrays) if takes_xp else function(*arrays))

        def push_forward(arrays: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
            result = custom(*arrays)
            # An argument that is not differentiated adds no term: zero times its slope could be nan.
            terms = [
                rule(tangent, result, *arrays)
                for rule, tangent in zip(rules, tangents, strict=False)
                if rule is not None and tangent is not None and not isinstance(tangent, SymbolicZero)
            ]
            total = functools.reduce(operator.add, terms) if terms else jnp.zeros_like(result)
            return result, jnp.broadcast_to(total, result.shape)

        custom.defjvp(push_forward, symbolic_zeros=True)

        @functools.wraps(function)
        def call(*arguments: Any) -> Array:
            arrays = arguments[takes_xp:]
            if arguments[0] is np or kind_of(arrays[0]) < dtypes.FLOATING:
                return function(*arguments)
            return custom(*arrays)

        return call

    return decorate


def only_where(condition: Function) -> Function:
    """A rule that passes the tangent on where `condition(*arguments)` holds."""
    return lambda tangent, result, *arguments: jnp.where(condition(*arguments), tangent, 0)


def no_derivative(name: str, error: type[Exception] = RuntimeError) -> Function:
    """A rule for an argument that PyTorch refuses to differentiate."""

    def refuse(*_: Array) -> NoReturn:
        raise error(f"the derivative for {name} is not implemented")

    return refuse


def refusing(name: str, refused: Collection[dtypes.dtype]) -> Callable[[dict[str, Any]], None]:
    """A `check` for the dtypes that PyTorch turns away with a plain RuntimeError."""

    def check(call: dict[str, Any]) -> None:
        for spec in layouts.tensors_in(call):
            if spec.dtype in refused:
                raise RuntimeError(f"{name} is not supported for {spec.dtype} tensors")

    return check


def order_of_first(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
    """The elementwise layout, for an operator whose other arguments are parameters with no say in it."""
    return layouts.elementwise({"first": layouts.tensors_in(call)[0]}, shape, position)


def like(number: Scalar, array: Array, xp: Any = jnp) -> Array:
    """A Scalar in the dtype of `array`."""
    return cast(xp.asarray(number), array.dtype)


def in_float32(function: Function, *arrays: Array) -> Array:
    """`opmath` for an operator that rounds a Python number to its tensor's 16 bits before it computes."""
    dtype = arrays[0].dtype
    if dtypes.from_numpy(dtype) not in dtypes.HALVES:
        return function(*arrays)
    return function(*(array.astype(np.float32) for array in arrays)).astype(dtype)
