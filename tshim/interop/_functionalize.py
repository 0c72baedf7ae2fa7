"""A module as a pytree of arrays and a pure function."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._capture.tracing.pure import Kept, Pure, logical_array, poisoned
from tshim._capture.tracing.reached import ReachedState
from tshim._capture.tracing.scope import Scope
from tshim._core import dtypes
from tshim._core.device import CPU
from tshim._core.spec import spec_of
from tshim._core.state import Untraceable
from tshim._core.tensor import Tensor
from tshim._execute.executables import is_wide
from tshim._tensor.exchange import to_jax
from tshim.func import functional_call
from tshim.nn import Module
from tshim.utils import _pytree as pytree

Arrays = dict[str, jax.Array]
_KEPT_TRACES = 16


def _arrays(named: Iterable[tuple[str, Tensor]]) -> Arrays:
    found = {name: to_jax(tensor) for name, tensor in named}
    return {name: a if a.dtype.itemsize < 8 or is_wide() else jnp.asarray(np.asarray(a)) for name, a in found.items()}


def buffers_of(module: Module) -> Arrays:
    """The module's buffers, for the `buffers` argument of its pure function."""
    return _arrays(module.named_buffers())


def _is_array(value: Any) -> bool:
    return isinstance(value, (jax.Array, np.ndarray))


class _Traced:
    """The module's call for one set of shapes and settings."""

    def __init__(self, module: Module, leaves: list[Any], structure: Any, scope: Scope) -> None:
        others = [... if _is_array(leaf) else leaf for leaf in leaves]

        def flat(*tensors: Tensor) -> list[Tensor]:
            given = iter(tensors)
            parameters, buffers, args, kwargs = structure.unflatten([next(given) if v is ... else v for v in others])
            own = parameters | {name: tensor.detach().clone() for name, tensor in (buffers or {}).items()}
            result = functional_call(module, own, args, kwargs)
            found, shape = pytree.tree_flatten(result if buffers is None else (result, {n: own[n] for n in buffers}))
            self.result.value = shape, [... if isinstance(leaf, Tensor) else leaf for leaf in found]
            return [leaf for leaf in found if isinstance(leaf, Tensor)]

        self.result = Kept()
        place = next((tensor.device for tensor in module.parameters()), CPU)
        specs = [spec_of(_dtype_of(leaf), place, leaf.shape) for leaf in leaves if _is_array(leaf)]
        self.pure = Pure(flat, specs, scope, grad=True)
        self.call = jax.jit(self.pure.call)


def _dtype_of(array: Any) -> dtypes.dtype:
    """Without 64 bits, JAX's integers stand for PyTorch's."""
    found = dtypes.from_numpy(jax.dtypes.canonicalize_dtype(array.dtype))
    return dtypes.int64 if found is dtypes.int32 and not is_wide() else found


def functionalize(module: Module) -> tuple[Arrays, Callable[..., Any]]:
    """The module's parameters by name, and `apply(parameters, *args, buffers=None, rng=None, **kwargs)`.

    `apply` takes and returns JAX arrays, changes nothing, and works under `jax.jit`, `jax.grad` and `jax.vmap`. Given
    `buffers`, it returns their new values too. A module that draws random numbers needs a JAX key as `rng`.
    """
    if not isinstance(module, Module):
        raise TypeError(f"functionalize takes a Module, not {type(module).__name__}")
    scope, traces = Scope(), dict[Any, _Traced]()

    def key_of(leaves: list[Any], structure: Any) -> Any:
        others = [(leaf.dtype.str, str(leaf.shape)) if _is_array(leaf) else leaf for leaf in leaves]
        reached = ReachedState(scope).start([module, others])
        tensors = [(id(tensor), tensor._spec) for tensor in reached.tensors]
        return structure, is_wide(), *reached.key, *tensors, *(leaf.dtype for leaf in leaves if _is_array(leaf))

    def apply(parameters: Arrays, /, *args: Any, buffers: Arrays | None = None, rng: Any = None, **kwargs: Any) -> Any:
        leaves, structure = jax.tree.flatten((dict(parameters), buffers, args, kwargs))
        traced = traces.get(key_of(leaves, structure))
        if traced is None:
            try:
                traced = _Traced(module, leaves, structure, scope)
            except Untraceable as reason:
                hint = " If that is a buffer, pass `buffers=buffers_of(module)`." if "writes to" in str(reason) else ""
                raise RuntimeError(f"the module is no pure function, because {reason}.{hint}") from None
            if len(traces) >= _KEPT_TRACES:
                traces.clear()
            traces[key_of(leaves, structure)] = traced
        pure = traced.pure
        if pure.generators and rng is None:
            raise RuntimeError("the module draws random numbers: pass a JAX key as `rng`, or call its eval() first")
        keys = list(jax.random.bits(rng, (len(pure.generators), 2), jnp.uint32)) if pure.generators else []
        with jax.ensure_compile_time_eval():
            free = [array if is_wide() else np.asarray(array) for array in map(logical_array, pure.free)]
        values, ok = traced.call([*filter(_is_array, leaves), *free], keys)
        given, (shape, others) = iter(poisoned(values, ok) if pure.checked else values), traced.result.value
        return pytree.tree_unflatten([next(given) if leaf is ... else leaf for leaf in others], shape)

    return _arrays(module.named_parameters()), apply
