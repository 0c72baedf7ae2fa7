"""A kernel traced once with symbols for its changing sizes, and its program for each bucket."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from tshim._core import numerics, strides
from tshim._core.buffer import Buffer
from tshim._core.faults import SHOWN
from tshim._core.sizes import Shape, is_symbolic
from tshim._core.spec import Spec
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._execute import checks
from tshim._execute.computation import Computation, assign_exactly
from tshim._execute.executables import tracing_settings
from tshim._execute.padding import arrays, history, rules
from tshim._execute.padding.buffers import bucket
from tshim._execute.padding.evaluation import Sizes, evaluate, shapes_in
from tshim._execute.padding.symbols import PREFIX, Symbols, formula
from tshim._ops.helpers import Check, require

__all__ = ["Generic", "Program", "rules"]

# A symbol's first bucket is the largest power of two, up to this size, at which no array has more than these elements.
# One that grows is soon past any size, and may start larger.
_FIRST, _FIRST_IF_GROWING, _FIRST_IN_TESTS = (64, 1 << 19), (256, 1 << 17), (8, 1 << 17)
# With an array of so many elements, the work that finer buckets save is worth their compiles.
_LARGE = 1 << 21
_MONOMIAL = re.compile(r"[\w*^]+")


class Generic:
    """`computation` has symbolic specs. It is traced as for these `values`, with numbers of these types."""

    def __init__(
        self, computation: Computation, symbols: Symbols, values: Shape, numbers: Sequence[Any], grows: bool
    ) -> None:
        self.computation, self.symbols, self.hints, self.grows = computation, symbols, values, grows
        self._numbers = [0j if type(number) is np.complex64 else type(number)() for number in numbers]
        computation.strides = lambda shape, position: None  # type: ignore[method-assign]
        if complex in map(type, self._numbers) and not computation.device.policy.cheap_float64:
            self._numbers = list(computation.narrowed(self._numbers))
        self._traces: dict[Any, tuple[Any, Sequence[Any]]] = {}
        self.checks: list[Check] = []
        shapes = {shape for shape in shapes_in(self.traced()[0]) if any(map(is_symbolic, shape))}
        self.outputs: Sequence[Spec] = computation.outputs or ()
        # Every symbolic size of an array, with the symbols first.
        named = [*symbols.sizes, *(size for shape in sorted(shapes, key=str) for size in shape if is_symbolic(size))]
        self.names = tuple(dict.fromkeys(map(str, named)))
        self.sizes = formula(symbols.count, self.names)
        # For each dimension of each operand and result: its place among those, or None.
        self.operand_places, self.result_places = (
            [[self.names.index(str(size)) if is_symbolic(size) else None for size in spec.shape] for spec in specs]
            for specs in (computation.specs, self.outputs)
        )
        shown = {place for places in self.result_places for place in places}
        self._is_rounded = [n in shown and not _MONOMIAL.fullmatch(name) for n, name in enumerate(self.names)]
        counts = {str(math.prod(shape)) for shape in shapes}
        self._counts = formula(symbols.count, tuple(counts))
        self.smallest = [self._smallest(n, counts) for n in range(symbols.count)]
        self.programs: dict[Any, Program] = {}
        # What others work out from the computation with symbols, such as its derivatives.
        self.derived: dict[Any, Any] = {}
        self.calls = 0
        # Why it has no padded form, once that has come out.
        self.obstacle: str | None = None

    def traced(self) -> tuple[Any, Sequence[Any]]:
        """The jaxpr and its constants. It takes the operands, the numbers and the gate, and ends with its checks."""
        computation = self.computation

        def run(operands: Sequence[Any], numbers: Sequence[Any], gate: Any) -> Any:
            with checks.collecting(gate) as found:
                values = computation.evaluate(operands, numbers)
            self.checks = [check._replace(ok=None, shown=(None,) * len(check.shown)) for check in found]
            return values, [list(map(jnp.asarray, (check.ok, *check.shown))) for check in found]

        if (found := self._traces.get(settings := numerics.current[:-1])) is None:
            types = [jax.ShapeDtypeStruct(spec.shape, spec.numpy) for spec in computation.specs]
            with tracing_settings(), self.symbols.hinted(self.hints):
                closed = jax.make_jaxpr(run)(types, self._numbers, True)
            jaxpr, _ = dce_jaxpr(closed.jaxpr, [True] * len(closed.out_avals), instantiate=True)
            found = self._traces[settings] = jaxpr, closed.consts
        return found

    def _smallest(self, symbol: int, counts: set[str]) -> int:
        own = formula(self.symbols.count, tuple(each for each in counts if re.search(rf"{PREFIX}{symbol}\b", each)))
        size, most = _FIRST_IN_TESTS if history.mode == "always" else _FIRST_IF_GROWING if self.grows else _FIRST
        while size > 2:
            values = [size if n == symbol else max(size, hint) for n, hint in enumerate(self.hints)]
            if max(own(*values), default=0) <= most:
                break
            size //= 2
        return size

    def admits(self, values: Shape) -> bool:
        return self.symbols.admit(values) and min(self.sizes(*values), default=1) > 0

    def derive(self, key: Any, make: Callable[[Any], Computation], values: Shape, numbers: Any) -> Generic | None:
        """The like of this one for what `make` gives from its computation. None if that has no trace with symbols."""
        if key not in self.derived and self.symbols.admit(values):
            try:
                with self.symbols.hinted(values):
                    self.derived[key] = Generic(make(self.computation), self.symbols, values, numbers, self.grows)
            except Exception:
                self.derived[key] = None
        found: Generic | None = self.derived.get(key)
        return found if found is not None and found.admits(values) else None

    def rooms(self, sizes: Shape, offered: Sequence[Sequence[int]]) -> Shape:
        """The room for each of the `sizes`. A symbol takes one that its operands have, unless that wastes too much."""
        found, is_large = [], max(self._counts(*sizes[: self.symbols.count]), default=0) >= _LARGE
        for size, smallest, choices in zip(sizes, self.smallest, offered, strict=False):
            own = bucket(size + (history.mode == "always"), smallest, is_large)
            found.append(min([room for room in choices if room <= max(own, 0 if is_large else 2 * size)], default=own))
        widest = max(found, default=0)
        for n, full in enumerate(self.sizes(*found)[len(found) :], len(found)):
            if sizes[n] == 1 or full < sizes[n]:
                full = bucket(sizes[n])
            elif self._is_rounded[n]:
                # Rooms must not grow with each call, as those of a cache would.
                full = bucket(full, 1, True) if full <= widest else max(widest, bucket(sizes[n], 1, is_large))
            found.append(full)
        return tuple(found)


class Program(Computation):
    """A generic kernel on padded operands. The values of the symbols follow its numbers.

    `orders` are those of the results in memory. The targets in `overhanging` keep what lies under their padding.
    """

    has_true_sizes = False

    def __init__(
        self, generic: Generic, rooms: Shape, specs: Sequence[Spec], orders: Sequence[Any], overhanging: Sequence[int]
    ) -> None:
        own = generic.computation
        super().__init__(own.name, self._compute, specs, own.device)
        self.generic, self.rooms = generic, dict(zip(generic.names, rooms, strict=True))
        self.orders, self.overhanging = orders, overhanging
        self.precision, self.gated = own.precision, own.gated
        self.hides_operands, self.repeats = own.hides_operands, own.repeats

    def _compute(self, xp: Any, given: Sequence[Any], numbers: Sequence[Any]) -> Any:
        generic, own = self.generic, self.generic.computation
        count = len(numbers) - generic.symbols.count
        sizes = Sizes([jnp.asarray(value, int) for value in numbers[count:]], self.rooms)
        operands = [arrays.fitted(x, sizes.shape(spec.shape)) for x, spec in zip(given, own.specs, strict=True)]
        jaxpr, constants = generic.traced()
        gate = jnp.asarray(True if state.gate is None else state.gate)
        found = evaluate(jaxpr, sizes, [*operands, *numbers[:count], gate], constants)
        values, rest = found[: len(generic.outputs)], iter(found[len(generic.outputs) :])
        for check in generic.checks:
            ok, *shown = (next(rest) for _ in range(1 + len(check.shown)))
            message, shown = _with_sizes(check.message, shown, sizes.values)
            require(jnp.asarray(ok), check.error, message, *shown, harmless=check.harmless, at_once=check.at_once)
        fresh, updates = len(values) - len(own.targets), {}
        for position, value in zip(own.targets, values[fresh:], strict=True):
            old, true = given[position], sizes.padded(own.specs[position].shape)
            value = arrays.fitted(value, old.shape)
            is_masked = true and position in self.overhanging
            updates[position] = jnp.where(arrays.inside(old.shape, true), value, old) if is_masked else value
        return list(map(jnp.asarray, values[:fresh])), updates

    def split(self, returned: Any) -> tuple[Any, dict[int, Any]]:
        return returned  # type: ignore[no-any-return]

    def strides(self, shape: Shape, position: int) -> Shape | None:
        return self.orders[position] and strides.in_order(shape, self.orders[position])  # type: ignore[no-any-return]

    def assign(self, target: Tensor, buffer: Buffer, spec: Spec) -> None:
        assign_exactly(target, buffer, spec)


def _with_sizes(message: str, shown: list[Any], values: Sequence[Any]) -> tuple[str, list[Any]]:
    """A check's message, with a symbol in it shown as one more of its integers while there is room for that."""
    given, numbers = iter(shown), list[Any]()

    def field(found: re.Match[str]) -> str:
        if found[1] and len(numbers) + message.count("{}", found.end()) >= SHOWN:
            return "n"
        numbers.append(values[int(found[1])] if found[1] else next(given))
        return "{}"

    return re.sub(rf"\{{\}}|\b{PREFIX}(\d+)", field, message), numbers
