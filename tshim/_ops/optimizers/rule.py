"""From the update of one parameter to the operator that applies it to many."""

import functools
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp

from tshim._core import dtypes
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, Scalar
from tshim._registry import aten, kernel

# Hyperparameters and switches by name, or one parameter's state by name.
Fields: TypeAlias = SimpleNamespace
Update: TypeAlias = Callable[[Array, Array, Fields, Fields], Array]
Schedule: TypeAlias = Callable[[Fields, Fields], dict[str, Array]]

# State that is one number for each parameter.
COUNTERS = ("step", "mu_product", "eta", "mu")

_ARGUMENTS = (
    "Tensor(a!)[] params, Tensor[] grads, Tensor(b!)[] counters, Tensor(c!)?[] buffers, "
    "Scalar[] numbers, Tensor[] tensors, str names"
)


@functools.cache
def optax() -> Any:
    """optax, which is slow to import. The first use is usually inside a trace."""
    with jax.ensure_compile_time_eval():
        import optax

    return optax


class Rule:
    """An optimizer's mathematics, as the private operator `_<name>_step_`.

    `update(param, grad, state, settings)` returns the new parameter and rebinds the fields of `state`. It sees real
    arrays of at least 32 bits, and a gradient that is already negated under `maximize`.

    `schedule(counters, settings)` runs once, on float64 vectors with an element for each parameter, after `step` has
    advanced. It may rebind the other counters. `update` finds its own element of each result among its settings.
    """

    def __init__(self, update: Update, schedule: Schedule | None = None) -> None:
        self.name, self.update, self.schedule = update.__name__, update, schedule
        # Jitted so that parameters of one shape are traced once.
        self._update_one = jax.jit(self._trace_one, static_argnums=0)
        kernel(f"_{self.name}_step_({_ARGUMENTS}) -> ()", constant=("counters",), node="OptimizerStep")(self._kernel)

    @property
    def operator(self) -> Any:
        return getattr(aten, f"_{self.name}_step_")

    def arguments(
        self, params: Sequence[Tensor], grads: Sequence[Any], state: Mapping[str, Sequence[Any]], **settings: Any
    ) -> tuple[Any, ...]:
        """The operator's arguments. A bool among the settings is compiled in, and a number or a tensor is not."""
        counters: list[Tensor] = []
        buffers: list[Tensor | None] = []
        for name, column in state.items():
            if len(column) != len(params):
                raise RuntimeError(f"{self.name}: got {len(params)} parameters, but {len(column)} of {name!r}")
            (counters if name in COUNTERS else buffers).extend(column)
        numbers, tensors, switches = {}, {}, []
        for name, value in settings.items():
            if type(value) is float:
                numbers[name] = value
            elif value is True:
                switches.append(name)
            elif isinstance(value, Tensor):
                tensors[name] = value
            elif hasattr(value, "traced"):
                numbers[name] = value
            elif hasattr(value, "__float__"):
                if value is not False:
                    numbers[name] = float(value)
            else:
                raise TypeError(f"{self.name}: {name} must be a number or a tensor, not {type(value).__name__}")
        names = "/".join(map(" ".join, (state, numbers, tensors, switches)))
        return params, grads, counters, buffers, [*numbers.values()], [*tensors.values()], names

    def _kernel(
        self,
        params: list[Array],
        grads: list[Array],
        counters: list[Array],
        buffers: list[Array | None],
        numbers: Sequence[Scalar],
        tensors: list[Array],
        names: str,
    ) -> tuple[list[Any], ...]:
        state_names, number_names, tensor_names, switches = (tuple(part.split()) for part in names.split("/"))
        settings = dict(zip(number_names, map(as_number, numbers), strict=True))
        for name, value in zip(tensor_names, tensors, strict=True):
            if value.size != 1:
                raise ValueError(f"Tensor {name} must be 1-element, but has the shape {list(value.shape)}")
            settings[name] = as_number(value)
        count = len(params)
        old = _columns([name for name in state_names if name in COUNTERS], counters, count)
        held = _columns([name for name in state_names if name not in COUNTERS], buffers, count)
        new, factors = self._advance(old, settings, switches)
        results = []
        for n, (param, grad) in enumerate(zip(params, grads, strict=True)):
            self._check(param, grad)
            own = {name: column[n] for name, column in held.items()}
            results.append(self._update_one(switches, param, grad, own, settings, _elements(factors, n)))
        updated = (
            [param for param, _ in results],
            [value for name in old for value in new.get(name, [None] * count)],
            [own[name] for name in held for _, own in results],
        )
        if "found_inf" not in settings:
            return updated
        return tuple(
            [None if b is None else jnp.where(settings["found_inf"] != 0, a, b) for a, b in zip(*pair, strict=True)]
            for pair in zip((params, counters, buffers), updated, strict=True)
        )

    def _check(self, param: Array, grad: Array) -> None:
        if dtypes.from_numpy(param.dtype) not in dtypes.INEXACT:
            raise RuntimeError(f"{self.name} cannot update a parameter of {dtypes.from_numpy(param.dtype)}")
        if grad.shape != param.shape:
            raise RuntimeError(f"{self.name}: a parameter of shape {param.shape} has a gradient of shape {grad.shape}")

    def _advance(
        self, counters: dict[str, list[Array]], settings: dict[str, Array], switches: tuple[str, ...]
    ) -> tuple[dict[str, list[Array]], dict[str, Array]]:
        """The counters that change, and the schedule's factors."""
        new = {}
        if "step" in counters and "counted" not in switches:
            new["step"] = [jax.lax.add(step, jnp.ones((), step.dtype)) for step in counters["step"]]
        if self.schedule is None:
            return new, {}
        stacked = {name: _stack(column) for name, column in (counters | new).items()}
        fields = Fields(**stacked)
        factors = self.schedule(fields, _Settings(switches, settings))
        for name, values in vars(fields).items():
            if values is not stacked[name]:
                new[name] = [values[n].astype(was.dtype).reshape(was.shape) for n, was in enumerate(counters[name])]
        return new, factors

    def _trace_one(
        self, switches: tuple[str, ...], param: Array, grad: Array, own: dict[str, Any], settings: Any, factors: Any
    ) -> tuple[Array, dict[str, Any]]:
        values, grad, state = jax.tree.map(_widened, (param, grad.astype(jnp.result_type(param, grad)), own))
        factors = {name: value.astype(values.dtype) for name, value in factors.items()}
        fields, given = Fields(**state), _Settings(switches, settings | factors)
        given.dtype = param.dtype
        values = self.update(values, -grad if given.maximize else grad, fields, given)
        return jax.tree.map(_restored, (values, vars(fields)), (param, own))  # type: ignore[no-any-return]


class _Settings(Fields):
    """A switch that is off reads as False."""

    def __init__(self, switches: Sequence[str], values: Mapping[str, Array]) -> None:
        super().__init__(**dict.fromkeys(switches, True), **values)

    def __getattr__(self, name: str) -> bool:
        return False


def update_rule(schedule: Schedule | None = None) -> Callable[[Update], Rule]:
    """Decorator: make a `Rule` of an update function."""
    return lambda update: Rule(update, schedule)


def decayed(param: Array, grad: Array, settings: Fields) -> tuple[Array, Array]:
    """Weight decay: a shrinking of the parameter if it is decoupled, or else a term of the gradient."""
    if settings.decoupled:
        return param * (1 - settings.lr * settings.weight_decay), grad
    if settings.decays:
        return param, jnp.where(settings.weight_decay != 0, grad + settings.weight_decay * param, grad)
    return param, grad


def _columns(names: list[str], flat: list[Any], count: int) -> dict[str, list[Any]]:
    return {name: flat[n * count : (n + 1) * count] for n, name in enumerate(names)}


def as_number(value: Array) -> Array:
    """One element as a weakly typed float64, which is precise by itself and takes the dtype of an array it meets."""
    return jax.lax.full_like(jnp.asarray(0.0), jnp.reshape(value, ()))


def _stack(column: list[Array]) -> Array:
    return jnp.concatenate([jax.lax.reshape(value, (1,)) for value in column]).astype(float)


def _elements(vectors: dict[str, Array], n: int) -> dict[str, Array]:
    return {name: jax.lax.index_in_dim(vector, n, keepdims=False) for name, vector in vectors.items()}


def _widened(value: Array) -> Array:
    """The real and imaginary parts of a complex number are optimised as two parameters."""
    if jnp.iscomplexobj(value):
        return jnp.stack([value.real, value.imag], -1)
    return value.astype(jnp.float32) if value.dtype.itemsize < 4 else value


def _restored(value: Array, like: Array) -> Array:
    return (jax.lax.complex(value[..., 0], value[..., 1]) if jnp.iscomplexobj(like) else value).astype(like.dtype)
