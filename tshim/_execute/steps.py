"""One kernel as an XLA program, for one way in which its operands lie in their storages."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from tshim._core import faults
from tshim._core.buffer import buffer_of
from tshim._core.device import CPU
from tshim._core.spec import Spec
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._core.window import Window, to_logical, to_physical, window_of
from tshim._execute import checks, constants, memory
from tshim._execute.exact_jaxprs import on_numpy
from tshim._execute.executables import Executable, tracing_settings

if TYPE_CHECKING:
    from tshim._execute.computation import Computation

Windows = tuple[tuple[int, Window], ...]
# A launched kernel holds its operands and results. On the CPU, one whose results are this large is waited for.
_LARGE = 1 << 20
_COPIED = 1 << 17


class Step:
    """The program takes an array for each operand, and then scalars: the windows' offsets and the kernel's numbers.

    With `defers`, checks and writes go by the device's flag. The flag is then the last operand, after a ticket if there
    are checks. Otherwise a kernel with checks has a report as its last result.
    """

    def __init__(self, computation: Computation, windows: Windows, defers: bool) -> None:
        self.computation, self.windows, self.defers = computation, dict(windows), defers
        self.offset_count = sum(window.movable for _, window in windows)
        self.outputs: Sequence[Spec] = computation.outputs or ()
        self.flagged = defers and bool(computation.sites or (computation.targets and computation.gated))
        self.waits = computation.device is CPU and sum(spec.numel for spec in self.outputs) >= _LARGE
        self._held = [self.windows[n].held if n in self.windows else spec for n, spec in enumerate(computation.specs)]
        self.largest = max((spec.numel for spec in (*computation.specs, *self._held, *self.outputs)), default=0)
        self._executables: dict[tuple[int, ...], Executable] = {}
        # Once a queue has taken it: the types of its scalars, and whether it may fail or uses the flag.
        self.kinds: tuple[type, ...] = ()
        self.needs_admitting = True

    def expect(self, scalars: Sequence[Any]) -> None:
        """Learn the types of the scalars from those of a queued call."""
        sites = self.computation.sites
        self.kinds = (*map(type, scalars), *[int] * bool(self.flagged and sites))
        self.needs_admitting = bool(self.flagged or sites or int in self.kinds[self.offset_count :])

    def executable(self, donated: tuple[int, ...] = ()) -> Executable:
        found = self._executables.get(donated)
        if found is None:
            own = self.computation
            allocates = _bytes_of(self.outputs) - _bytes_of([own.specs[position] for position in donated])
            options: Any = {"products": () if own.precision is None else (own.precision,), "allocates": allocates}
            function = functools.partial(self._compute, donated)
            made = Executable(own.name, function, own.device, donated, self.largest, lowers=True, **options)
            found = self._executables.setdefault(donated, made)
        return found

    def _read(self, operands: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The tensors' values, and the operands that follow the offsets."""
        specs, windows = self.computation.specs, self.windows
        rest = list(operands[len(specs) :])
        arrays = [
            windows[n].read(array, rest.pop(0) if windows[n].movable else 0)
            if n in windows
            else to_logical(array, spec)
            for n, (array, spec) in enumerate(zip(operands, specs, strict=False))
        ]
        return arrays, rest

    def _compute(self, donated: tuple[int, ...], *operands: Any) -> list[Any]:
        own, (arrays, rest) = self.computation, self._read(operands)
        flag = rest.pop() if self.flagged else None
        ticket = rest.pop() if self.flagged and own.sites else None
        gate = None if flag is None or not own.targets else flag[0] == 0
        with checks.collecting(gate) as found:
            values = own.evaluate(arrays, rest)
        own.note(found)
        conditions = [check.ok for check in found if not check.harmless]
        if gate is not None and len(conditions) == len(found):
            conditions.append(gate)
        for n, position in enumerate(own.targets, len(values) - len(own.targets)):
            for ok in conditions if self.flagged or position in donated else ():
                values[n] = jnp.where(ok, values[n], arrays[position])
        values = list(map(to_physical, values, self.outputs))
        if found:
            values.append(checks.report(found) if flag is None else checks.advanced(flag, ticket, found))
        return values

    def launch(self, arrays: list[Any], scalars: Sequence[Any], donated: tuple[int, ...] = ()) -> list[Any]:
        """Start the program. A report, if it has one, is left among its results."""
        own, executable = self.computation, self._executables.get(donated) or self.executable(donated)
        try:
            if not self.defers:
                return executable([*arrays, *scalars])  # type: ignore[no-any-return]
            operands = [
                a if n in donated else constants.resident(a, own.device) for n, a in enumerate([*arrays, *scalars])
            ]
            if self.flagged:
                return faults.flag_of(own.device).run(executable, operands, bool(own.sites))  # type: ignore[no-any-return]
            return executable(operands)  # type: ignore[no-any-return]
        except OverflowError:
            raise OverflowError(f"{own.name}: a Python int does not fit in 64 bits") from None

    def run(self, tensors: Sequence[Tensor], arrays: list[Any], scalars: Sequence[Any], donate: bool) -> list[Any]:
        """`launch` for these tensors, which donate what it overwrites if nothing but `arrays` holds that."""
        own = self.computation
        donated = tuple(p for p in own.targets if _owns_array(tensors[p])) if own.targets and donate else ()
        # A copy to overwrite spares a second program, but is a pass over the array.
        may_copy = len(donated) != 1 or own.device is not CPU or self.largest < _COPIED
        for position in donated:
            arrays[position], storage = None, tensors[position]._storage
            if (array := memory.donatable(storage, may_copy)) is None:
                array, donated = storage.buffer.value, ()
            arrays[position] = array
        values = self.launch(arrays, scalars, donated)
        if own.sites and not self.defers and (failure := checks.first_failure(values.pop(), own.device)):
            for position, value in zip(reversed(own.targets), reversed(values), strict=False):
                if position in donated:
                    tensors[position]._storage.buffer = buffer_of(value)  # the old values, where they now are
            raise own.sites[failure[0] - 1].exception(failure[1:])
        if self.waits:
            values[0].block_until_ready()
        return values

    def _types(self, shardings: Sequence[Any] = ()) -> list[Any]:
        pairs = itertools.zip_longest(self._held, shardings)
        types = [jax.ShapeDtypeStruct(spec.physical, spec.numpy, sharding=sharding) for spec, sharding in pairs]
        flag = [jax.ShapeDtypeStruct((1 + faults.SHOWN,), np.int64)] * self.flagged
        return [*types, *(kind() for kind in self.kinds), *flag]

    def traced(self, shardings: Sequence[Any] = ()) -> Any:
        """The closed jaxpr of the form that donates nothing. JAX has it already, if that form has run."""
        return self.executable().trace(self._types(shardings))

    def _passes(self, *operands: Any) -> Any:
        with checks.collecting() as found:
            self.computation.evaluate(*self._read(operands))
        return functools.reduce(operator.and_, [jnp.asarray(check.ok) for check in found])

    @functools.cached_property
    def precheck(self) -> tuple[list[bool], Callable[[Sequence[Any]], Any]]:
        """For a kernel with a report: which operands decide that, and a function from those to [whether it passes]."""
        with tracing_settings():
            closed = jax.make_jaxpr(self._passes)(*self._types())
        jaxpr, used = dce_jaxpr(closed.jaxpr, [True])
        if (function := on_numpy(jaxpr, closed.consts)) is not None:
            return used, lambda operands: state.quiet.run(function, operands)
        program = functools.partial(jax.core.eval_jaxpr, jaxpr, closed.consts)
        largest = max((spec.numel for spec, flag in zip(self._held, used, strict=False) if flag), default=0)
        return used, Executable(f"{self.computation.name}_check", program, self.computation.device, largest=largest)


def _owns_array(tensor: Tensor) -> bool:
    storage = tensor._storage
    return not storage.buffer.pinned and (tensor._spec is storage.spec or window_of(storage.spec, tensor._spec).direct)


def _bytes_of(specs: Sequence[Spec]) -> int:
    return sum(spec.numel * spec.dtype.itemsize for spec in specs)
