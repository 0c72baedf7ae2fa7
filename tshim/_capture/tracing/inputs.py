"""Inputs that a trace declares as it goes, where JAX wants them all before it starts."""

import contextvars
import functools
from collections.abc import Sequence
from typing import Any

import jax

from tshim._core.device import device
from tshim._execute import lowering

_operands: contextvars.ContextVar[dict["Input", Any]] = contextvars.ContextVar("operands")


class Input:
    """`tracer` stands for the input while tracing. `evaluate` puts an operand in its place."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, weak_type: bool = False) -> None:
        self.aval = jax.core.ShapedArray(shape, jax.dtypes.canonicalize_dtype(dtype), weak_type=weak_type)
        self.tracer = _primitive().bind(source=self)


@functools.cache
def _primitive() -> Any:
    from jax.extend.core import Primitive  # importing it takes a tenth of a second

    class InputPrimitive(Primitive):
        def bind(self, *args: Any, **params: Any) -> Any:
            value = _operands.get({}).get(params["source"])
            return super().bind(*args, **params) if value is None else value

    primitive = InputPrimitive("tshim_input")
    primitive.def_abstract_eval(lambda *, source: source.aval)
    return primitive


def evaluate(closed: Any, sources: Sequence[Input], *operands: Any, place: device, keeps_barriers: bool = True) -> Any:
    """Run a jaxpr, lowered for this device, with these operands for its inputs."""
    token = _operands.set(_operands.get({}) | dict(zip(sources, operands, strict=True)))
    try:
        return lowering.evaluate(closed, (), place, keeps_barriers)
    finally:
        _operands.reset(token)
