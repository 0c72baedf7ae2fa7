"""Symbols for the sizes that change, formulas in them, and the guards under which a trace with them holds."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from tshim._core.state import state

Formula = Callable[..., tuple[Any, ...]]
PREFIX = "size"
# The functions that JAX prints in a symbolic size.
_ON_INTS = {"floordiv": operator.floordiv, "mod": operator.mod, "max": max, "min": min}
_ON_ARRAYS = _ON_INTS | {"max": jnp.maximum, "min": jnp.minimum}


@functools.lru_cache(maxsize=4096)
def formula(count: int, expressions: tuple[str, ...], is_traced: bool = False) -> Formula:
    """A function from the values of `count` symbols to those of some expressions, as JAX prints them."""
    names = ", ".join(f"{PREFIX}{n}" for n in range(count))
    results = "".join(f"{each.replace('^', '**')}, " for each in expressions)
    return eval(f"lambda {names}: ({results})", dict(_ON_ARRAYS if is_traced else _ON_INTS))  # type: ignore[no-any-return]


class Symbols:
    """Sizes of at least 2 that meet some `constraints`, which JAX can reason with."""

    def __init__(self, count: int, constraints: Sequence[str] = ()) -> None:
        names = [f"{PREFIX}{n}" for n in range(count)]
        scope = jax.export.SymbolicScope([*(f"{name} >= 2" for name in names), *constraints])
        self.count, self.constraints = count, tuple(constraints)
        self.guards = self.constraints
        self.sizes: Sequence[Any] = jax.export.symbolic_shape(", ".join(names), scope=scope)

    @property
    def bounds(self) -> tuple[str, ...]:
        """The guards that can be constraints."""
        return tuple(guard for guard in self.guards if ">=" in guard or "<=" in guard)

    def admit(self, values: Sequence[int]) -> bool:
        return not self.guards or all(formula(self.count, self.guards)(*values))

    @contextlib.contextmanager
    def hinted(self, values: Sequence[int]) -> Iterator[None]:
        """In this block `less` and `equal` answer as for these values, and each such answer becomes a guard."""
        outer, state.hint = state.hint, functools.partial(self._answer, values)
        try:
            yield
        finally:
            state.hint = outer

    def _answer(self, values: Sequence[int], condition: str, opposite: str) -> bool:
        (holds,) = formula(self.count, (condition,))(*values)
        if (guard := condition if holds else opposite) not in self.guards:
            self.guards += (guard,)
        return bool(holds)


def attempts(values: Sequence[int], constants: Sequence[int]) -> Iterator[Symbols]:
    """Symbols for these values, ever more constrained, for as long as a trace meets a comparison that it cannot make.

    `constants` are the call's other sizes.
    """
    names = [f"{PREFIX}{n}" for n in range(len(values))]
    ranked = sorted(range(len(values)), key=values.__getitem__)
    lower = [f"{names[b]} >= {names[a]}" for a, b in zip(ranked, ranked[1:], strict=False)]
    upper = []
    for name, value in zip(names, values, strict=True):
        power = 1 << (value.bit_length() - 1)
        lower.append(f"{name} >= {max([min(power, 16), *(each for each in constants if each <= value)])}")
        upper += [f"{name} >= {power}", f"{name} <= {min([2 * power - 1, *(c for c in constants if c >= value)])}"]
    symbols = Symbols(len(values))
    yield symbols
    for more in ([], lower, upper) if values else ():
        if symbols.bounds or more:
            symbols = Symbols(len(values), [*dict.fromkeys([*symbols.bounds, *more])])
            yield symbols
