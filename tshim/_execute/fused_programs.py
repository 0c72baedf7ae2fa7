"""A run of kernels as one XLA program, compiled in another thread.

Last bits can change where XLA compiles one kernel's arithmetic differently than it does alone: a multiply-add inside
it, or the order of a sum on an accelerator, on a mesh, or in a run with convolutions. A small CPU kernel that would
have run on NumPy joins the run that it reads from. Compiling a run takes extra memory for a few seconds.
"""

from __future__ import annotations

import atexit
import collections
import functools
import itertools
import operator
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import lax

from tshim._core import faults
from tshim._core.counts import counts
from tshim._core.device import CPU, device
from tshim._core.numerics import PRODUCTS
from tshim._execute import constants, lowering, seams
from tshim._execute.executables import Executable
from tshim._execute.steps import Step

if TYPE_CHECKING:
    from tshim._execute.fusion import Prefix

_PACKED = {float: np.float64, int: np.int64}


class Program:
    """A run as one executable. It takes its scalars packed by type, its inputs, and last the flag if it uses that."""

    def __init__(
        self,
        path: list[Prefix],
        kept: list[Prefix],
        held: frozenset[int],
        now_held: frozenset[int],
        offsets: list[int | None],
    ) -> None:
        self.kept, self.length, self.misses, self.is_early = kept, len(path), 0, False
        self.place: device = path[0].step.computation.device
        specs = {slot: spec for prefix in path for slot, spec in zip(prefix.results, prefix.step.outputs, strict=True)}
        self.dropped = frozenset(specs.keys() - held)
        inputs: dict[int, Any] = {}
        traced = functools.cache(Step.traced)
        self._jaxprs = {prefix: traced(prefix.step, prefix.shardings[0]) for prefix in kept}
        shardings = {
            slot: each for p in kept for slot, each in zip((*p.reads, *p.results), sum(p.shardings, ()), strict=False)
        }
        for prefix in kept:
            for slot, aval in zip(prefix.reads, self._jaxprs[prefix].in_avals, strict=False):
                if slot not in specs:
                    inputs[slot] = jax.ShapeDtypeStruct(aval.shape, aval.dtype, sharding=shardings.get(slot))
        # JAX gives each result the first donated input of its type, so these pairs stand first on both sides.
        pairs_of = {i: o for o, i in _origins(kept).items() if o in held and i in inputs and i not in now_held}
        self.inputs = [*pairs_of, *(slot for slot in inputs if slot not in pairs_of)]
        self.outputs = [*pairs_of.values(), *sorted((specs.keys() & held) - set(pairs_of.values()))]
        self.donated = len(pairs_of)

        # Where the run lists the scalars of each type, and where each kernel finds its own among those, if they vary.
        self._picks: dict[type, list[int]] = {kind: [] for kind in _PACKED}
        self._scalars: dict[Prefix, list[tuple[type | None, int]]] = {prefix: [] for prefix in kept}
        self._is_fixed = [each is not None for each in offsets]
        self._fixed = list(itertools.compress(offsets, self._is_fixed))
        rest = iter(offsets)
        for position, (prefix, n, kind) in enumerate((p, *pair) for p in path for pair in enumerate(p.step.kinds)):
            fixed = next(rest) if n < prefix.step.offset_count else None
            if prefix in self._scalars and fixed is not None:
                self._scalars[prefix].append((None, fixed))
            elif prefix in self._scalars:
                self._scalars[prefix].append((kind, len(self._picks[kind])))
                self._picks[kind].append(position)
        self._picks[int].append(-1)  # a zero for the seams
        self._packers = [(operator.itemgetter(*picks), _PACKED[kind]) for kind, picks in self._picks.items() if picks]
        self.flagged = any(prefix.step.flagged for prefix in kept)
        self.has_checks = any(prefix.step.flagged and prefix.step.computation.sites for prefix in kept)

        types = [jax.ShapeDtypeStruct((len(picks),), _PACKED[kind]) for kind, picks in self._picks.items() if picks]
        donated = range(len(types), len(types) + self.donated)
        types += [
            *(inputs[slot] for slot in self.inputs),
            *[jax.ShapeDtypeStruct((1 + faults.SHOWN,), np.int64)] * self.flagged,
        ]
        largest = max((prefix.step.largest for prefix in kept), default=0)
        placed = [shardings[slot] for slot in self.outputs] if shardings else None
        self.executable = Executable(
            "fused",
            self._compute,
            self.place,
            donated,
            largest,
            products=PRODUCTS,
            allocates=None,
            shardings=placed,
            keeps_barriers=True,
            lowers=True,
        )
        self._last: Callable[[], Any] = lambda: None
        self.compiled = _compile_meanwhile(self.executable, types)

    def serves(self, held: frozenset[int], offsets: list[int]) -> bool:
        """Whether it gives all the results that are held, and reads views where they are."""
        return self.dropped.isdisjoint(held) and list(itertools.compress(offsets, self._is_fixed)) == self._fixed

    def _await_last(self) -> None:
        """A launched program holds its memory, so the CPU gets no second one until the first is done."""
        if (array := self._last()) is not None and not array.is_deleted():
            array.block_until_ready()

    def _compute(self, *operands: Any) -> list[Any]:
        is_free = any(map(lowering.has_convolution, set(self._jaxprs.values()))) or any(
            p.shardings[1] for p in self.kept
        )
        return self._chain(operands, self.place is CPU and not is_free)

    def _unstored(self) -> set[int]:
        """The results that are not stored, but computed inside their readers.

        On the CPU that is only between pointwise kernels, so sums keep their order.
        """
        is_pointwise = functools.cache(seams.is_pointwise)
        found, stored = set[int](), set(self.outputs)
        for prefix in self.kept:
            fuses = self.place is not CPU or is_pointwise(self._jaxprs[prefix])
            found.update(prefix.results if fuses else ())
            stored.update(() if fuses and not prefix.step.computation.precision else prefix.reads)
        return found - stored

    def _chain(self, operands: Sequence[Any], in_order: bool) -> list[Any]:
        rest, scalars, fused = iter(operands), dict[type, Any](), self._unstored()
        for kind, picks in self._picks.items():
            # Hidden from XLA, or it would read the packed array again inside each loop that uses one.
            scalars[kind] = lax.optimization_barrier(jax.numpy.unstack(next(rest))) if picks else ()
        values = dict(zip(self.inputs, rest, strict=False))
        flag, zero = list(rest), scalars[int][-1]
        for prefix in self.kept:
            if _exiting:
                raise SystemExit
            step, closed, kernel = prefix.step, self._jaxprs[prefix], prefix.step.computation
            arrays = [values[slot] for slot in prefix.reads]
            # Or XLA would keep in memory what the kernel repeats.
            if kernel.hides_operands or (kernel.repeats and (kernel.precision or fused.isdisjoint(prefix.reads))):
                arrays = lax.optimization_barrier(arrays)
            own = [scalars[kind][n] if kind else n for kind, n in self._scalars[prefix]]
            results = jax.core.eval_jaxpr(closed.jaxpr, closed.consts, *arrays, *own, *flag * step.flagged)
            if prefix.shardings[1]:
                results = list(map(lax.with_sharding_constraint, results, prefix.shardings[1]))
            for slot, result in zip(prefix.results, results, strict=False):
                is_ordered = in_order and slot in self.dropped  # an output has its layout anyway
                values[slot] = seams.sealed(result, zero) if slot in fused else seams.stored(result, is_ordered)
            flag = results[-1:] if step.flagged and kernel.sites else flag
        return [*(values[slot] for slot in self.outputs), *flag * self.has_checks]

    def launch(self, arrays: list[Any], scalars: Sequence[Any]) -> list[Any]:
        """The arrays of `outputs`, from those of `inputs` and all the scalars of the run."""
        scalars = [*scalars, 0]
        packed = [np.array(pick(scalars), dtype, ndmin=1) for pick, dtype in self._packers]
        if self.place.policy.defers_checks:
            packed = [constants.resident(each, self.place) for each in packed]
            arrays[self.donated :] = [constants.resident(each, self.place) for each in arrays[self.donated :]]
        else:
            self._await_last()
        if self.flagged:
            results = faults.flag_of(self.place).run(self.executable, [*packed, *arrays], self.has_checks)
        else:
            results = self.executable([*packed, *arrays])
        self._last = weakref.ref(results[-1]) if results else self._last
        counts.fused_runs, counts.fused_kernels = counts.fused_runs + 1, counts.fused_kernels + self.length
        return results  # type: ignore[no-any-return]


def _origins(path: Sequence[Prefix]) -> dict[int, int]:
    """For each result that is a whole storage's new values: the slot of that storage's values when the run began."""
    found: dict[int, int] = {}
    for prefix in path:
        for slot, position in zip(reversed(prefix.results), reversed(prefix.step.computation.targets), strict=False):
            if position not in prefix.step.windows:
                found[slot] = found.get(prefix.reads[position], prefix.reads[position])
    return dict(sorted(found.items()))


_compilers: collections.deque[threading.Thread] = collections.deque()
_exiting = False


def _compile_meanwhile(executable: Executable, types: Sequence[Any]) -> Future[None]:
    done: Future[None] = Future()

    def work() -> None:
        try:
            executable.prepare(types)
            done.set_result(None)
        except BaseException as error:
            done.set_exception(error)

    while _compilers and not _compilers[0].is_alive():
        _compilers.popleft()
    _compilers.append(threading.Thread(target=work, name="tshim-compiler", daemon=True))
    _compilers[-1].start()
    return done


def wait_for_compiles() -> None:
    for thread in list(_compilers):
        thread.join()


@atexit.register
def _stop_compiling() -> None:
    """A thread that returns from XLA while Python shuts down aborts the process."""
    global _exiting
    _exiting = True
    wait_for_compiles()
