"""One trace as an XLA program, with what a call must satisfy to use it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tshim._capture.compile import changes
from tshim._capture.compile.backward import CompiledFunctionBackward
from tshim._capture.compile.calls import Invocation
from tshim._capture.compile.outcome import Outcome
from tshim._capture.tracing import keys
from tshim._capture.tracing.effects import Prepared
from tshim._capture.tracing.inputs import Input, evaluate
from tshim._capture.tracing.reached import Place
from tshim._capture.tracing.regions import Region, array_of, covering
from tshim._capture.tracing.trace import Trace
from tshim._core import faults, writing
from tshim._core.buffer import DeviceBuffer, ShardedBuffer, buffer_of, whole_array
from tshim._core.device import CPU
from tshim._core.generator import Generator, default_for
from tshim._core.spec import Spec
from tshim._core.state import Unguarded, Untraceable
from tshim._core.tensor import brought_by
from tshim._execute import allocator, checks, constants, memory, queue
from tshim._execute.computation import assign
from tshim._execute.executables import stablehlo
from tshim._parallel.groups import COMMUNICATOR_OF, executable_for
from tshim._parallel.sharding.interpreter import bring_together

REJECTED, STALE = object(), object()


class Port(NamedTuple):
    """A region, by the position of its first member among a call's tensors."""

    position: int
    spec: Spec
    whole: bool


class CompiledTrace:
    """The inputs are regions, keys and floats. The outputs are written regions, new storages, residuals and a report.

    A program that defers its checks also takes their ticket and the device's flag, and its report is the new flag.
    """

    # Whether a call leaves the long-lived state other than it needs it, as one that counts or fills a cache does.
    is_transient = False

    def __init__(self, name: str, trace: Trace, run: Callable[[], Any]) -> None:
        def body() -> list[Any]:
            with trace.active():
                self.outcome = trace.watch(lambda: Outcome(trace, run()))
                trace.check_aliases()
                return self._outputs(trace)

        self.name, self.numbers = name, trace.numbers
        allocator.make_room_for_programs()
        self._jaxpr = jax.make_jaxpr(body)()

    def _outputs(self, trace: Trace) -> list[Any]:
        regions = trace.regions.values()
        self._written = [region for region in regions if region.written]
        self._sites = tuple(check.site for check in trace.checks)
        self._flagged = bool(self._sites or self._written) and self._may_defer(trace)
        for region in self._written if self._flagged else ():
            if region.source is None:
                region.source = Input(region.initial.physical, region.initial.numpy)
        self._read = [region for region in regions if region.source is not None]
        tracers = {id(region.source.tracer): n for n, region in enumerate(self._read) if region.source}

        # A saved tensor that is an input, such as a weight, is kept as it came in rather than copied out.
        saved = [whole_array(storages[0].buffer) for storages in self.outcome.tape.saved] if self.outcome.tape else []
        self._residuals = [tracers.get(id(array)) for array in saved]
        residuals = [jnp.asarray(array) for array in saved if id(array) not in tracers]
        self._donated = [n for n, region in enumerate(self._read) if region.written and n not in self._residuals]
        self._locks = bool(self._donated or self.outcome.grads)
        if trace.pauses or trace in COMMUNICATOR_OF:  # it waits for Python or for other processes
            self._donated, self._locks = [], False

        self._flag_inputs = [Input((), np.int64, True), Input((1 + faults.SHOWN,), np.int64)] if self._flagged else []
        if self._flagged:
            ticket, report = (source.tracer for source in self._flag_inputs)
            report = checks.advanced(report, ticket, trace.checks) if self._sites else report
        else:
            report = checks.report(trace.checks) if self._sites else None
        ok: Any = None if report is None else report[0] == 0
        written = []
        for region in self._written:
            new = jnp.asarray(region.buffer.array).reshape(region.initial.physical)
            # Donated memory is gone after the call, so a failed check must hand the old values back.
            new = new if ok is None or region.source is None else jnp.where(ok, new, region.source.tracer)
            written.append(new if region.sharding is None else region.sharding.hold(new))
        arrays = self.outcome.arrays
        # State that the function makes and then updates, as an optimizer's first step does, keeps its initial value.
        for n, storage in enumerate(self.outcome.storages if self._flagged and self.outcome.rebound else ()):
            first = trace.first_values.get(storage)
            if first is not None and not first.levels and first.array.size == arrays[n].size:
                arrays[n] = jnp.where(ok, arrays[n], jnp.reshape(first.array, arrays[n].shape))
        self._leaves = any(storage.spec.device is not self.outcome.place for storage in self.outcome.storages)
        return [*written, *arrays, *residuals, *([report] if self._sites else [])]

    def _may_defer(self, trace: Trace) -> bool:
        """Whether the checks can go by the flag of the program's device. It cannot join a program on several."""
        on_mesh = brought_by(each.tensor for each in trace.captured.values()) or any(s.sharding for s in trace.made)
        on_one_device = not (on_mesh or trace in COMMUNICATOR_OF)
        waits = faults.at_once or trace.reads_checks_at_once or any(site.where is None for site in self._sites)
        return self.outcome.place.policy.defers_checks and on_one_device and not waits

    def relate(self, trace: Trace, call: Invocation) -> None:
        """Learn where a call lists what the trace used. `call` is the traced one, walked after the rollback."""
        positions = {id(tensor): position for position, tensor in enumerate(call.tensors)}
        used = [region for region in trace.regions.values() if region.used]
        if any(id(region.members[0]) not in positions for region in used):
            raise Unguarded("it uses a tensor that it cannot be seen to reach")
        self.numbers.positions.update({name: position for position, name in enumerate(call.float_names())})
        self.outcome.relate(call, positions)

        def port(region: Region) -> Port:
            return Port(positions[id(region.members[0])], region.initial, region.whole)

        def members(region: Region) -> list[tuple[int, int]]:
            return [(positions[id(tensor)], tensor._offset) for tensor in region.members if id(tensor) in positions]

        self._inputs = [(*port(region), n in self._donated) for n, region in enumerate(self._read)]
        self._targets = [(*port(region), region.version != 0) for region in self._written]
        self._returned = [n for n, region in enumerate(self._written) if region.source is not None]
        self._wholes = [(region.nbytes, members(region)) for region in used if region.whole]
        self._others = [port(region).position for region in used if not region.written]
        self._hookable = [n for n, edge in enumerate(call.edges) if edge and trace.ran_backward]
        self._generators: list[Any] = [g if g is default_for(g.device) else call.place_of(g) for g in trace.keys.inputs]
        self._blocks = [trace.keys.blocks.get(generator, 0) for generator in trace.keys.inputs]
        aligned = [(port(region).position, region.alignment) for region in used if region.alignment > 1]
        self._remainders = [(n, modulus, call.tensors[n]._offset % modulus) for n, modulus in aligned]
        if None in self._generators:
            raise Untraceable("it draws from a generator that it made")
        tape = self.outcome.tape
        if tape is not None:
            self._sources, tape.sources = [positions[id(tensor)] for tensor in tape.sources], []
        if not self.admits(call):
            raise Untraceable("it runs a backward pass, and a tensor from outside it has a gradient hook")

        sources = [region.source for region in self._read if region.source]
        sources += [*trace.keys.inputs.values(), *(source for source, _ in self.numbers.inputs), *self._flag_inputs]
        self._avals = [source.aval for source in sources]
        function = functools.partial(evaluate, self._jaxpr, sources, place=self.outcome.place)
        self._executable = executable_for(trace)(self.name, function, self.outcome.place, self._donated)
        self.prepared = trace.prepared
        del self._read, self._written, self._jaxpr

    def summary(self, call: Invocation) -> tuple[list[str], list[str], list[str]]:
        """The tensors that it reads, those that it writes, and the places that it rebinds, by name."""
        names = {id(value): name for _, name, value in changes.named(call)}
        reads, writes = ([call.tensors[port[0]] for port in ports] for ports in (self._inputs, self._targets))
        read, written = (
            [f"{names.get(id(t), 'a gradient or list item')}: {t._spec}" for t in each] for each in (reads, writes)
        )
        return read, written, self.outcome.rebound

    def stablehlo(self) -> str:
        return stablehlo(self._executable.function, self.name, self.outcome.place, self._avals)

    def options(self) -> dict[str, Any]:
        return dict(self._executable.options())

    def admits(self, call: Invocation) -> bool:
        """Whether the program is right for a call that has its key."""
        tensors = call.tensors
        for nbytes, members in self._wholes:
            storage = tensors[members[0][0]]._storage
            if storage.nbytes != nbytes:
                return False
            if any(tensors[n]._storage is not storage or tensors[n]._offset != offset for n, offset in members):
                return False
        if self._remainders and any(tensors[n]._offset % modulus != left for n, modulus, left in self._remainders):
            return False
        if self._targets:
            written = {tensors[target[0]]._storage for target in self._targets}
            if len(written) < len(self._targets) or not written.isdisjoint([tensors[n]._storage for n in self._others]):
                return False
        return not any([call.edges[n][0].has_hooks for n in self._hookable]) and self.numbers.admit(call.floats)

    def run(self, call: Invocation) -> Any:
        """The result. Nothing changes if a check on values fails (REJECTED) or another thread set a `.grad` (STALE)."""
        queue.cut("a compiled function is called")
        with writing.atomic if self._locks else contextlib.nullcontext():
            if any([getattr(t, "_grad", None) is not grad for t, grad in zip(call.tensors, call.grads, strict=False)]):
                return STALE
            launched = self._launch(call)
            with writing.atomic if self._targets else contextlib.nullcontext():
                result = self._finish(call, *launched)
        prepared, self.prepared = self.prepared, Prepared()
        if result is REJECTED:
            prepared.undo()
        if self._leaves or (call.on_mesh and self._flagged):
            faults.wait_for_checks()
        return result

    def _launch(self, call: Invocation) -> tuple[list[Any], list[Any], list[Generator]]:
        """The operands, the outputs and the generators that were drawn from."""
        tensors, operands, place = call.tensors, [], self.outcome.place
        if place is not CPU and not self._flagged and (self._sites or self._targets):
            faults.wait_for_checks()
        if call.on_mesh:
            bring_together(self.name, [tensors[port[0]] for port in self._inputs])
        for position, spec, whole, donated in self._inputs:
            storage = tensors[position]._storage
            if storage.spec is not spec or type(storage.buffer) not in (DeviceBuffer, ShardedBuffer):
                operands.append(_operand(covering(tensors[position], spec, whole), donated))
            else:
                operands.append(memory.donatable(storage) if donated else storage.buffer.array)
        generators = [call.find(found) if type(found) is Place else found for found in self._generators]
        operands += map(keys.take, generators, self._blocks)
        operands += [formula(call.floats) for _, formula in self.numbers.inputs]
        try:
            outputs = self._executable(operands) if place is CPU else self._run_on_accelerator(operands)
        except Exception:
            keys.give_back(generators, self._blocks)
            raise
        return operands, outputs, generators

    def _finish(self, call: Invocation, operands: list[Any], outputs: list[Any], generators: list[Generator]) -> Any:
        if self._sites and not self._flagged and checks.first_failure(outputs.pop(), self.outcome.place):
            for number in self._returned:
                self._write(call, [(*self._targets[number][:3], False)], [outputs[number]])
            keys.give_back(generators, self._blocks)
            return REJECTED
        self._write(call, self._targets, outputs)
        outputs, node = outputs[len(self._targets) :], None
        if self.outcome.tape is not None:
            computed = iter(outputs[len(outputs) - self._residuals.count(None) :])
            residuals = [next(computed) if number is None else operands[number] for number in self._residuals]
            node = CompiledFunctionBackward(self.outcome.tape, [call.edges[n] for n in self._sources], residuals)
        return self.outcome.act(call, outputs, node)

    def _run_on_accelerator(self, operands: list[Any]) -> Any:
        place = self.outcome.place
        sent = [
            each if isinstance(each, jax.Array) or n in self._donated else constants.resident(each, place)
            for n, each in enumerate(operands)
        ]
        if not self._flagged:
            return self._executable(sent)
        ticket = constants.resident(faults.ticket(self._sites), place)
        return faults.flag_of(place).run(self._executable, [*sent, ticket], bool(self._sites))

    @staticmethod
    def _write(call: Invocation, targets: Sequence[tuple[int, Spec, bool, bool]], arrays: Sequence[Any]) -> None:
        kind = type(buffer_of(arrays[0])) if targets else buffer_of  # a program's results all lie alike
        for (position, spec, whole, counted), array in zip(targets, arrays, strict=False):
            tensor = call.tensors[position]
            storage = tensor._storage
            if storage.spec is spec and not storage.buffer.pinned:
                storage.buffer = kind(array)
                tensor._counter.version += counted
            else:
                assign(covering(tensor, spec, whole), kind(array), spec)
                tensor._counter.version -= not counted


def _operand(tensor: Any, donated: bool) -> Any:
    if donated and tensor._spec.numel > memory.SMALL:
        memory.move_to_xla(tensor._storage)  # or the first call would hold two copies of every weight
    array = array_of(tensor)
    if donated and array is tensor._storage.buffer.array:
        del array
        return memory.donatable(tensor._storage)
    return array
