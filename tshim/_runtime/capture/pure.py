"""A function of tensors as a pure function of JAX arrays, for JAX's own transforms."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from tshim._core import dtypes
from tshim._core.device import CPU
from tshim._core.spec import spec_of
from tshim._core.state import Untraceable, state
from tshim._core.tensor import wrap
from tshim._runtime import memory
from tshim._runtime.capture.regions import Region
from tshim._runtime.capture.scope import Scope
from tshim._runtime.capture.survey import Survey
from tshim._runtime.capture.trace import Trace
from tshim._runtime.executables import tracing_settings


class _ConstantState(Trace):
    def open(self, region: Region) -> Any:
        return jnp.asarray(region.real.data).reshape(region.spec.physical)

    def write(self, tensor: Any) -> None:
        if type(tensor._storage) is Region:
            raise Untraceable("it writes to a tensor from outside it")

    def next_key(self, generator: Any) -> Any:
        raise Untraceable("it draws random numbers")


def as_pure(function: Callable[..., Any]) -> Callable[..., Any]:
    """The tensors that `function` reaches become constants. Use it with 64 bits on. Sizes may be symbolic."""

    def pure(*arrays: jax.Array) -> Any:
        survey = Survey(Scope())
        survey.walk([function])
        trace = _ConstantState(survey, whole=_Everything())
        try:
            with tracing_settings(CPU), trace.active():
                state.grad_enabled = False
                tensors = [wrap(array, spec_of(dtypes.from_numpy(array.dtype), CPU, array.shape)) for array in arrays]
                return jax.tree.map(memory.traced_value, trace.call(function, tensors, {}))
        except Untraceable as reason:
            raise RuntimeError(f"the function is not pure: {reason}") from None
        finally:
            trace.roll_back()
            trace.discard()

    return pure


class _Everything(set[int]):
    def __contains__(self, item: object) -> bool:
        return True
