"""Floats that are inputs of a trace, such as a learning rate, so that a new value needs no new program."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from tshim._capture.tracing.inputs import Input
from tshim._core.state import state
from tshim._core.tensor import Tensor

Formula = Callable[[Sequence[float]], Any]


def is_hyperparameter(value: Any) -> bool:
    return all(type(item) in (float, np.float64, Live) for item in floats_in(value))


def floats_in(value: Any) -> Sequence[Any]:
    return value if type(value) is tuple and value else (value,)


class Numbers:
    """What one trace did with its floats. A formula works out a value from the floats of any later call."""

    def __init__(self) -> None:
        self.inputs: list[tuple[Input, Formula]] = []
        self.guards: list[tuple[Formula, Any]] = []
        # Where each call lists a float, by the name that it had in this one. Filled in when the trace is over.
        self.positions: dict[Any, int] = {}
        self.open, self.thread = True, threading.get_ident()
        # False inside a nested JAX trace, where no input can be declared.
        self.takes_inputs = True

    def stand_in(self, name: Any, value: float) -> Live:
        positions = self.positions
        return Live(self, float(value), lambda floats: floats[positions[name]])

    def admit(self, floats: Sequence[float]) -> bool:
        """Whether Python would have taken the same path with these floats."""
        try:
            return all(formula(floats) == seen for formula, seen in self.guards)
        except (ArithmeticError, ValueError):
            return False


class Live:
    """Acts as a float. Arithmetic gives another; any other use ties the trace to the answer that it got."""

    __slots__ = ("numbers", "value", "formula", "_input")

    def __init__(self, numbers: Numbers, value: float, formula: Formula) -> None:
        self.numbers, self.value, self.formula = numbers, value, formula
        self._input: Input | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

    @property
    def traced(self) -> Any:
        numbers = self.numbers
        if not (numbers.open and numbers.takes_inputs and getattr(state.trace, "numbers", None) is numbers):
            return jnp.asarray(float(self))
        if self._input is None:
            self._input = Input((), np.float64, weak_type=True)
            self.numbers.inputs.append((self._input, self.formula))
        return self._input.tracer

    def __getattr__(self, name: str) -> Any:
        getattr(0.0, name)
        return getattr(float(self), name)


def _applying(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Live, *others: Any) -> Any:
        if any(issubclass(type(other), Tensor) for other in others):
            return NotImplemented
        operands = [*others, self] if reflected else [self, *others]
        formulas: list[Any] = [each.formula if type(each) is Live else each for each in operands]
        live = [type(each) is Live for each in operands]

        def formula(floats: Sequence[float]) -> Any:
            return function(*(each(floats) if flag else each for each, flag in zip(formulas, live, strict=True)))

        value = function(*(each.value if type(each) is Live else each for each in operands))
        if not self.numbers.open or self.numbers.thread != threading.get_ident():
            return value
        if type(value) is float and function is not float:
            self.numbers.guards.append((lambda floats: type(formula(floats)), float))
            return Live(self.numbers, value, formula)
        plain = type(value) in (bool, int, str)
        self.numbers.guards.append((formula, value) if plain else (lambda floats: repr(formula(floats)), repr(value)))
        return value

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Live, f"__{_name}__", _applying(getattr(operator, _name)))
    setattr(Live, f"__r{_name}__", _applying(getattr(operator, _name), reflected=True))
for _name in ("neg", "pos", "abs", "eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Live, f"__{_name}__", _applying(getattr(operator, _name)))
for _function in (float, int, bool, complex, hash, repr, str, format, round, divmod):
    setattr(Live, f"__{_function.__name__}__", _applying(_function))
