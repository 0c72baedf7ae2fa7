"""Evaluating a jaxpr that has symbolic sizes on padded arrays, with the true sizes as arguments.

Each kind of primitive has a rule that keeps padding out of the values. Derivatives were taken before, so no rule has
one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from jax.extend.core import Literal, jaxprs_in_params

from tshim._core.sizes import is_symbolic
from tshim._execute.equations import bind
from tshim._execute.padding import arrays
from tshim._execute.padding.symbols import formula
from tshim._ops.helpers import Array

F = TypeVar("F", bound=Callable[..., Any])
# By the name of a primitive: a function of an `Equation` and its operands. Its results are fitted to their rooms.
RULES: dict[str, Callable[..., Any]] = {}


class Sizes(NamedTuple):
    """The traced `values` of the symbols, and for each symbolic size of an array, as it prints, the room it has."""

    values: Sequence[Array]
    rooms: Mapping[str, int]

    def room(self, size: Any) -> int:
        return self.rooms[str(size)] if is_symbolic(size) else int(size)

    def shape(self, sizes: Iterable[Any]) -> tuple[int, ...]:
        return tuple(map(self.room, sizes))

    def true(self, size: Any) -> arrays.Size:
        return formula(len(self.values), (str(size),), True)(*self.values)[0] if is_symbolic(size) else int(size)

    def padded(self, shape: Sequence[Any], axes: Iterable[int] | None = None) -> dict[int, arrays.Size]:
        """The true sizes of those among these axes that are padded."""
        return {n: self.true(shape[n]) for n in (range(len(shape)) if axes is None else axes) if is_symbolic(shape[n])}

    def segments(self, shape: Sequence[Any]) -> list[arrays.Segment]:
        return arrays.segments_of(list(map(self.true, shape)), self.shape(shape), list(map(is_symbolic, shape)))


class Equation:
    """One primitive's call. `shapes` are the symbolic ones of its operands, and `result` that of its first result."""

    def __init__(self, equation: Any, sizes: Sizes) -> None:
        self._equation, self.sizes, self.name, self.params = equation, sizes, equation.primitive.name, equation.params
        self.shapes = [atom.aval.shape for atom in equation.invars]
        self.results = [atom.aval.shape for atom in equation.outvars]
        self.result = self.results[0] if self.results else ()

    def bind(self, *operands: Array, **changes: Any) -> list[Array]:
        return bind(self._equation, operands, **changes)

    def masked(self, x: Array, axes: Iterable[int], fill: Any, position: int = 0) -> Array:
        """The operand at this position, with `fill` in the padding of these axes."""
        return arrays.masked(x, self.sizes.padded(self.shapes[position], axes), fill)

    def require(self, is_supported: bool, what: str) -> None:
        if not is_supported:
            raise NotImplementedError(f"`{self.name}` cannot be padded along {what}")


def rule(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def shapes_in(jaxpr: Any) -> Iterator[tuple[Any, ...]]:
    """The shapes of all its arrays."""
    yield from (atom.aval.shape for atom in jaxpr.invars)
    for equation in jaxpr.eqns:
        yield from (atom.aval.shape for atom in equation.outvars)
        for inner in jaxprs_in_params(equation.params):
            yield from shapes_in(inner)


def _has_symbols(value: Any) -> bool:
    return any(map(_has_symbols, value)) if isinstance(value, (tuple, list)) else is_symbolic(value)


def _depends_on_symbols(equation: Any) -> bool:
    shapes = [atom.aval.shape for atom in (*equation.invars, *equation.outvars)]
    inner = (each for jaxpr in jaxprs_in_params(equation.params) for each in jaxpr.eqns)
    return _has_symbols([shapes, *equation.params.values()]) or any(map(_depends_on_symbols, inner))


def evaluate(body: Any, sizes: Sizes, operands: Sequence[Array], constants: Sequence[Any] = ()) -> list[Array]:
    """The results of a jaxpr, closed or with these constants."""
    jaxpr = getattr(body, "jaxpr", body)
    given = [*(constants or getattr(body, "consts", ())), *operands]
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

    def read(atom: Any) -> Array:
        return atom.val if isinstance(atom, Literal) else known[atom]

    for equation in jaxpr.eqns:
        values = list(map(read, equation.invars))
        results = _padded(equation, sizes, values) if _depends_on_symbols(equation) else bind(equation, values)
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _padded(equation: Any, sizes: Sizes, operands: Sequence[Array]) -> list[Array]:
    call = Equation(equation, sizes)
    call.require(call.name in RULES, "any dimension")
    found = RULES[call.name](call, *operands)
    found = found if isinstance(found, (tuple, list)) else [found]
    return [arrays.fitted(x, sizes.shape(shape)) for x, shape in zip(found, call.results, strict=True)]
