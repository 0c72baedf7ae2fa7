"""One run of kernels, and how it is launched when it is cut: as a fused program, or kernel by kernel."""

from __future__ import annotations

import contextlib
import itertools
import operator
import sys
from typing import TYPE_CHECKING, Any
from weakref import ref

import jax
import numpy as np

from tshim._core import faults, numerics, writing
from tshim._core.buffer import (
    SOLE_OWNER,
    Buffer,
    DeviceBuffer,
    HostBuffer,
    QueuedBuffer,
    ShardedBuffer,
)
from tshim._core.device import device
from tshim._core.state import state
from tshim._execute import fusion, memory
from tshim._execute.fused_programs import Program
from tshim._execute.fusion import Fusion, Prefix

if TYPE_CHECKING:
    from tshim._execute.computation import Computation

# A run is cut at this many kernels, and one of passing kernels at the second number.
MOST_KERNELS, _MOST_PASSING = 8192, 24


class Run:
    """`prefix` has its kernels so far, and is None once it is cut.

    Another thread or a signal's handler may cut it at any call. So `submit` changes it only at its end, with statements
    that call nothing, and `cut` holds `writing.lock`.
    """

    def __init__(self, first: Computation, passing: bool, mesh: tuple[Any, ...] | None) -> None:
        self.first, self.device, self.mesh = first, first.device, mesh
        self.settings = numerics.current[:-1]
        at_once = passing or state.changing_sizes() is not None
        self.prefix: Prefix | None = fusion.root((self.device, mesh, self.settings), at_once)
        self.end, self.defers = self.prefix, True
        self.is_hurried = state.is_hurried()
        self.shortest, self.longest = (_MOST_PASSING,) * 2 if passing else (fusion.SHORTEST_LOOP, MOST_KERNELS)
        # For passing kernels: the run, perhaps still open, whose results they read.
        self.after: Run | None = None
        # The prefix that the last kernel outside the queue came after, and how many others came in between.
        self.gap: tuple[Prefix | None, int] = None, 0
        # By slot, the buffers, which the run does not keep alive. And the slots of the inputs.
        self.buffers: list[ref[Buffer]] = []
        self.slots: dict[ref[Buffer], int] = {}
        # While it defers: the inputs, and the scalars of all its kernels.
        self.inputs: list[Buffer] = []
        self.scalars: list[Any] = []
        # Where in their storages the views that it reads start.
        self.offsets: list[int] = []
        self.host_bytes = 0
        # Whether a kernel uses the device's flag, and whether one has checks.
        self.flagged = self.has_checks = False
        self.owed_errors = state.owed_errors
        self.failure: BaseException | None = None

    def cut(self, reason: str) -> None:
        """End the run. Its results then have arrays, and are ordinary buffers."""
        if (after := self.after) is not None:
            after.cut("a kernel whose shapes keep changing")
        if self.prefix is not None and self.defers:
            with writing.atomic, jax.core.eval_context():  # a value may be read in the middle of a trace of JAX's
                self._end(reason)
        else:
            with writing.lock:  # also waits for another thread's cut
                self._end(reason)

    def _end(self, reason: str) -> None:
        end, self.prefix = self.prefix, None
        if end is None or not end.length:
            return
        self.end, arrays = end, self._take_inputs()
        buffers = list(map(operator.call, self.buffers))
        held = frozenset(itertools.compress(itertools.count(), buffers))
        end.fusion = end.fusion or Fusion(end)
        program = None
        try:
            if self.settings == numerics.current[:-1]:  # or another thread has changed what its kernels compute
                program = end.fusion.note(held, self.offsets, reason, self.is_hurried)
        finally:
            if self.defers and (program is None or not self._launch(program, arrays, buffers)):
                self._replay(end, arrays)
            on_device = DeviceBuffer if self.mesh is None else ShardedBuffer
            for buffer in buffers:
                if isinstance(buffer, QueuedBuffer) and buffer.run is self and buffer.value is not None:
                    buffer.__class__ = HostBuffer if type(buffer.value) is np.ndarray else on_device  # type: ignore[assignment]
                    buffer.run = None
            self.buffers, self.slots, self.scalars, self.after = [], {}, [], None

    def _take_inputs(self) -> dict[int, Any]:
        """The inputs' arrays by slot. Their buffers are let go of, so that it shows which of them others hold."""
        inputs, self.inputs = self.inputs, []
        return dict(zip(self.slots.values(), [buffer.value for buffer in inputs], strict=False))

    def _launch(self, program: Program, arrays: dict[int, Any], buffers: list[Any]) -> bool:
        """False if the device has no room for the program. Kernel by kernel it may have."""
        try:
            operands = [
                _donatable(arrays, slot, buffers[slot], self.device) for slot in program.inputs[: program.donated]
            ]
            operands += map(arrays.__getitem__, program.inputs[program.donated :])
            with faults.on_behalf_of(self.owed_errors):
                results = program.launch(operands, self.scalars)
        except RuntimeError:
            return False
        for slot, array in zip(program.outputs, results, strict=True):
            if buffers[slot] is not None:
                buffers[slot].value = array
        return True

    def _replay(self, end: Prefix, arrays: dict[int, Any]) -> None:
        """Launch the waiting kernels one by one. If one fails, what it and the later ones write stays as it was."""
        path, scalars, failure = end.path(), iter(self.scalars), None
        last_reader = {slot: prefix for prefix in path for slot in prefix.reads}
        for prefix in path:
            step, operands = prefix.step, [arrays.get(slot) for slot in prefix.reads]
            results: list[Any] = []
            if failure is None:
                try:
                    with faults.on_behalf_of(self.owed_errors):
                        results = step.launch(operands, list(itertools.islice(scalars, len(step.kinds))))
                    if step.waits:
                        results[0].block_until_ready()
                except Exception as error:
                    failure = error
            if failure is not None:
                old = [None if n in step.windows else operands[n] for n in step.computation.targets]
                results = [*[None] * (len(step.outputs) - len(old)), *old]
            for slot, array in zip(prefix.results, results, strict=False):
                if (buffer := self.buffers[slot]()) is not None:
                    buffer.value = array
                if slot in last_reader:
                    arrays[slot] = array
            for slot in prefix.reads:
                if last_reader[slot] is prefix:
                    arrays.pop(slot, None)
        if failure is not None:
            self.prefix, self.failure = None, failure
            raise failure

    def catch_up(self) -> None:
        """Launch what waits, and go on without deferring."""
        with writing.atomic if self.buffers else contextlib.nullcontext():
            end, deferred, self.defers = self.prefix, self.defers, False
            if deferred and end is not None and end.length:
                self._replay(end, self._take_inputs())


def _donatable(arrays: dict[int, Any], slot: int, holder: Buffer | None, place: device) -> Any:
    """An input for the program to overwrite: the array itself if nothing else holds it, or else a copy."""
    if type(arrays[slot]) is np.ndarray or (holder is None and sys.getrefcount(arrays[slot]) <= SOLE_OWNER):
        return arrays[slot]
    return memory.copied(arrays[slot], place)
