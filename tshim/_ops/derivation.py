"""A backward operator as `jax.vjp` of its forward operator's one definition."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from tshim._core import dtypes
from tshim._core.casting import cast
from tshim._core.sizes import Shape
from tshim._core.state import state
from tshim._ops.helpers import Array, conformed
from tshim._registry import kernel, layouts, table
from tshim._registry.definitions import PRIVATE
from tshim._registry.schema import REQUIRED

Call = dict[str, Any]


def _entry(name: str) -> table.Entry:
    return table.BY_NAME.get(name) or PRIVATE[name][0]


def on_arrays(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call the kernel that defines an overload, with the schema's arguments. Other keywords are passed over."""
    entry = _entry(name)
    function, arguments = entry.definition.function, entry.schema.arguments
    given = {argument.name: value for argument, value in zip(arguments, args, strict=False)} | kwargs
    values = {"xp": jnp}
    for parameter, argument in zip(entry.definition.parameters(entry), arguments, strict=True):
        if parameter is not None:
            values[parameter] = given[argument.name] if argument.default is REQUIRED else argument.default
            values[parameter] = given.get(argument.name, values[parameter])
    taken = inspect.signature(function).parameters
    leading = [values.pop(key) for key, parameter in taken.items() if parameter.kind is parameter.POSITIONAL_ONLY]
    return function(*leading, **{key: value for key, value in values.items() if key in taken})


def pull_back(function: Callable[..., Any], primals: Sequence[Any], grad: Any, mask: Sequence[bool] = ()) -> Any:
    """The gradients of `primals`, with None where `mask` is false. A `grad` of None stands for zeros.

    `function` gives an array or a tuple of them. Its checks on values are dropped, since `jax.vjp` would trace them.
    """

    def cotangent(result: Array, given: Array | None) -> Array:
        if given is None:
            return jnp.zeros_like(result)
        given = conformed(given, result.shape)
        if given.shape != result.shape and not given.size == result.size == 1:
            raise RuntimeError(f"Expected grad_output to have size {list(result.shape)}, but got {list(given.shape)}")
        return cast(given, result.dtype).reshape(result.shape).conj()

    outer, state.checks = state.checks, None
    try:
        found, pull = jax.vjp(function, *primals)
    finally:
        state.checks = outer
    seeds = tuple(map(cotangent, found, grad)) if isinstance(found, tuple) else cotangent(found, grad)
    # PyTorch's complex gradients are the conjugates of JAX's.
    grads = jax.tree.map(jnp.conj, pull(seeds))
    return tuple(value if wanted else None for value, wanted in zip(grads, mask or [True] * len(grads), strict=True))


def anchored(saved: Array, computed: Array) -> Array:
    """The value that the forward pass saved, with the derivatives, of every order, of the one computed again."""
    return jax.lax.stop_gradient(saved) + (computed - jax.lax.stop_gradient(computed))


@dataclasses.dataclass(frozen=True, eq=False)
class _Derived:
    """The definition of one backward operator. Its schema is parsed on first use."""

    entry: table.Entry
    forward: str
    wrt: Sequence[str]
    fill: Mapping[str, Any]
    # The forward kernel checks values, such as class indices, that the gradient depends on too.
    checks: bool
    broadcasts: bool

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        names = (argument.parameter for argument in self.entry.schema.arguments)
        return inspect.Signature([inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names])

    def __call__(self, *values: Any) -> Any:
        call = dict(zip(self.__signature__.parameters, values, strict=True))
        call["grad"] = next((value for name, value in call.items() if name.startswith("grad")), values[0])
        call |= {name: rule(call) if callable(rule) else rule for name, rule in self.fill.items()}
        if self.broadcasts:
            names = ["grad", *self.wrt]
            call |= zip(names, jnp.broadcast_arrays(*(call[name] for name in names)), strict=True)

        def forward(*primals: Array) -> Array:
            found = on_arrays(self.forward, **call | dict(zip(self.wrt, primals, strict=True)))
            return found[0] if isinstance(found, tuple) else found

        primals = [call[name] for name in self.wrt]
        if self.checks:
            forward(*primals)
        grads = pull_back(forward, primals, call["grad"], call.get("output_mask", call.get("mask", ())))
        return grads if len(grads) > 1 else grads[0]


def derive(
    name: str,
    forward: str = "",
    wrt: Sequence[str] = ("self",),
    fill: Mapping[str, Any] | None = None,
    checks: bool = False,
    **options: Any,
) -> None:
    """Define a backward operator from the kernel of `forward`, which by default is `name` less `_backward`.

    The two schemas share arguments by name. `fill` has the others, as values or as functions of the call, where `grad`
    is the incoming gradient. The results are the gradients of the arguments in `wrt`. `options` are those of `Kernel`.
    """
    entry, forward = table.BY_NAME[name], forward or name.replace("_backward", "")
    derived = _Derived(entry, forward, wrt, fill or {}, checks, options.get("broadcasts", False))
    kernel(name if entry.overload else f"{name}.default", **{"accepts": dtypes.FLOATS, "opmath": True} | options)(
        derived
    )


def zeros(size: str) -> Callable[[Call], Array]:
    """For `fill`: the input of a linear operator, whose backward schema has only the size."""
    return lambda call: jnp.zeros(call[size], call["grad"].dtype)


def formatted_like(*names: str | None) -> layouts.Layout:
    """Each result is channels-last if the argument that is named in its place is."""

    def layout(call: Call, shape: Shape, position: int) -> Shape | None:
        spec = call[names[position]] if position < len(names) and names[position] else None  # type: ignore[index]
        if spec is None or spec.ndim != len(shape):
            return None
        return layouts.channels_last_if_first({"x": spec}, shape, position)

    return layout
