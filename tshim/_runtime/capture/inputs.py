"""Inputs that a trace declares as it goes, where JAX wants them all before it starts."""

from typing import Any

import jax
from jax.extend.core import Primitive


class Input:
    """`tracer` stands for the input while tracing. `value` takes its place when the jaxpr is evaluated."""

    value: Any = None

    def __init__(self, shape: tuple[int, ...], dtype: Any, weak_type: bool = False) -> None:
        self.aval = jax.core.ShapedArray(shape, dtype, weak_type=weak_type)
        self.tracer = _INPUT.bind(source=self)


class _InputPrimitive(Primitive):
    def bind(self, *args: Any, **params: Any) -> Any:
        value = params["source"].value
        return super().bind(*args, **params) if value is None else value


_INPUT = _InputPrimitive("tshim_input")
_INPUT.def_abstract_eval(lambda *, source: source.aval)
