"""Adding kernels to each thread's runs, which last from one cut to the next.

A kernel waits only while its run is the start of one that has a fused program. Otherwise it is launched at once, and
the run is just noted. Its results are queued buffers either way, so that the run is cut in the same places.

Passing kernels, whose shapes keep changing, are kept apart, so that those around them form runs that repeat. Those on
integers wait in a short run of their own, which is fused at first sight, since each would need a compile anyway.
Kernels on a mesh have a run of their own too, since one program has one list of devices.

A run that leaves the known path launches what waits, and goes on kernel by kernel, so new code keeps the device busy.

- Offsets of views that never moved are constants. If one does move, or another result is held, the run goes kernel by
  kernel, and after 25 such misses is learnt again.
- On the CPU a waiting kernel's check on values runs at once: on NumPy, or as a small program of its own.
- A padded kernel whose size grows is passing. So are other kernels once eight of one name have had their first call at
  one place, until one of them keeps coming back. Those on integers have their short run only on an accelerator.
- The results of kernels on a mesh have the shardings that XLA chose when they ran alone.
- A loop whose count of passes changes is cut at its head, so that its body repeats.
"""

from __future__ import annotations

import itertools
import operator
import os
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal
from weakref import ref

from tshim._core import faults, numerics
from tshim._core.buffer import (
    Buffer,
    DeviceBuffer,
    HostBuffer,
    PinnedBuffer,
    QueuedBuffer,
    QueuedShardedBuffer,
    ShardedBuffer,
    buffer_of,
)
from tshim._core.counts import counts
from tshim._core.device import CPU
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._execute import checks, memory
from tshim._execute.fusion import Prefix
from tshim._execute.runs import Run

if TYPE_CHECKING:
    from tshim._execute.computation import Computation

# The attribute of `state` that holds a run.
Lane = Literal["run", "passing", "meshed"]
# A run is cut once it has taken this many bytes from the host.
MOST_BYTES = 1 << 28
_INT64 = range(-(2**63), 2**63)
_QUEUEABLE = QueuedBuffer, DeviceBuffer, HostBuffer, PinnedBuffer
_QUEUEABLE_ON_MESH = *_QUEUEABLE, QueuedShardedBuffer, ShardedBuffer
_NO_RUN = object()
_new = object.__new__

_deferring: weakref.WeakSet[Run] = weakref.WeakSet()


def is_deferring() -> bool:
    """Whether this thread has kernels waiting, so that its next one is likely to wait too."""
    run = state.run
    return run is not None and run.prefix is not None and bool(run.inputs)


def has_queued(tensors: Sequence[Tensor]) -> bool:
    """Whether one of these tensors is a result of this thread's run on the CPU."""
    run = state.run
    for tensor in tensors if run is not None and run.device is CPU else ():
        buffer = tensor._storage.buffer
        buffer = buffer.inner._storage.buffer if buffer.padding else buffer  # type: ignore[attr-defined]
        if type(buffer) is QueuedBuffer and buffer.run is run:
            return True
    return False


def submit(
    computation: Computation,
    tensors: Sequence[Tensor],
    numbers: Sequence[Any],
    donate: bool,
    lane: Lane = "run",
    mesh: tuple[Any, ...] | None = None,
) -> list[Any] | None:
    """Add a kernel to one of this thread's runs, and give a buffer for each output. None if it must run outside them.

    `mesh` has the devices of a kernel in the lane "meshed".
    """
    lane = "passing" if computation.is_passing and mesh is None else lane
    run: Any = state.run if lane == "run" else getattr(state, lane)
    prefix = None if run is None else run.prefix
    if prefix is None or run.device is not computation.device or run.mesh != mesh:
        _begin(computation, lane, mesh, "a kernel on another device")
        return submit(computation, tensors, numbers, donate, lane, mesh)
    is_due = prefix.length >= run.shortest and (computation is run.first or prefix.length >= run.longest)
    if is_due or (computation.heads_loop and computation is not run.first):
        _begin(computation, lane, mesh, "the next pass of a loop")
        return submit(computation, tensors, numbers, donate, lane, mesh)

    key: list[Any] = [computation]
    sources: list[Any] = []
    fresh: dict[ref[Buffer], int] = {}
    offsets: list[int] = []
    size = prefix.size
    for tensor in tensors:
        buffer: Any
        buffer, held, window = tensor._storage.buffer, tensor._storage.spec, None
        is_result = type(buffer) is QueuedBuffer and buffer.run is run
        if tensor._spec is not held or not (is_result or type(buffer) is DeviceBuffer):
            if type(buffer) not in (_QUEUEABLE if mesh is None else _QUEUEABLE_ON_MESH):
                return None
            buffer, window = memory.operand(tensor, counted=computation.host is not True)
            if window is not None and window.movable:
                offsets.append(tensor._offset)
            source = buffer.run if isinstance(buffer, QueuedBuffer) else _NO_RUN
            is_result = source is run
            if not is_result and source is not _NO_RUN:
                if lane == "passing" and source is state.run:
                    run.after = source
                elif lane == "run" and computation.is_bookkeeping and source is state.passing:
                    return submit(computation, tensors, numbers, donate, "passing")
                else:
                    QueuedBuffer.cut(buffer, "another run reads a result")
                    if run.prefix is not prefix:
                        return submit(computation, tensors, numbers, donate, lane, mesh)
        if is_result:
            slot = buffer.slot
        elif (slot := run.slots.get(name := ref(buffer), -1)) < 0 and (slot := fresh.setdefault(name, size)) == size:
            size += 1
            run.host_bytes += buffer.value.nbytes if buffer.on_host else 0
        key.append(slot if window is None else (slot, window))
        sources.append(buffer)
    buffer, scalars = None, [*offsets, *numbers] if offsets else numbers
    if mesh is not None:
        key.append(tuple([source.sharding for source in sources]))

    child = prefix.children.get(wiring := tuple(key)) or _extend(run, prefix, wiring, size, scalars)
    step = child.step
    if step.needs_admitting and (scalars := _admitted(run, child, sources, scalars)) is None:  # type: ignore[assignment]
        return None if run.prefix is prefix else submit(computation, tensors, numbers, donate, lane, mesh)
    if mesh is not None and None in child.shardings[1]:
        return None  # a result is not on the mesh, as it would be in a fused program

    values = None
    if not (run.defers and child.defers and (mesh is None or child.shardings[1])):
        if run.defers:
            run.catch_up()
        if computation.host is True and mesh is None:
            values = computation.host_values(list(map(_peek, tensors)), numbers)
        else:
            arrays = [source.value for source in sources]
            sources = []  # or else every array would look shared
            values = step.run(tensors, arrays, scalars, donate)
        if mesh is not None and not child.shardings[1]:
            child.shardings = key[-1], tuple([buffer_of(value).sharding for value in values])
            if None in child.shardings[1]:
                return values
    elif not prefix.length:
        _deferring.add(run)
    outputs: list[Any] = []
    names: list[Any] = []
    for slot in range(size, child.size):
        result = _new(QueuedBuffer if mesh is None else QueuedShardedBuffer)
        result.run, result.slot, result.value = run, slot, None if values is None else values[slot - size]
        if mesh is not None:
            result.sharding = child.shardings[1][slot - size]
        outputs.append(result)
        names.append(ref(result))
    inputs: Any = list(map(operator.call, fresh)) if fresh and values is None else ()

    if run.prefix is not prefix:  # it was cut meanwhile
        return submit(computation, tensors, numbers, donate, lane, mesh) if values is None else values
    run.prefix = child
    if fresh:
        run.slots |= fresh
        run.buffers += fresh
    run.buffers += names
    run.offsets += offsets
    if values is None:
        run.inputs += inputs
        run.scalars += scalars
    if run.host_bytes > MOST_BYTES:
        run.cut("it has taken many bytes from the host")
    return outputs


def _begin(first: Computation, lane: Lane, mesh: tuple[Any, ...] | None, reason: str) -> None:
    if (run := getattr(state, lane)) is not None and run.prefix is not None:
        run.cut(reason)
    setattr(state, lane, Run(first, lane == "passing", mesh))


def _extend(run: Run, prefix: Prefix, key: tuple[Any, ...], size: int, scalars: Sequence[Any]) -> Prefix:
    computation, *wiring = key if run.mesh is None else key[:-1]
    windows = tuple((n, each[1]) for n, each in enumerate(wiring) if type(each) is tuple)
    step = computation.step(windows, computation.device.policy.defers_checks and run.mesh is None)
    step.expect(scalars)
    reads = tuple(each[0] if type(each) is tuple else each for each in wiring)
    return prefix.extend(key, step, reads, size + len(step.outputs))


def _admitted(run: Run, child: Prefix, sources: list[Any], scalars: Sequence[Any]) -> Sequence[Any] | None:
    """The scalars of a kernel that may fail or uses the flag. None if it must raise, or if the run was cut for it."""
    step, sites = child.step, child.step.computation.sites
    if any(type(scalar) is int and scalar not in _INT64 for scalar in scalars):
        return None
    if step.flagged:
        run.flagged, run.has_checks = True, run.has_checks or bool(sites)
        faults.flag_of(run.device)
        return [*scalars, faults.ticket(checks.located(sites))] if sites else scalars
    if sites:  # they are to raise from this line, so what they read must be known now
        used, precheck = step.precheck
        if any(isinstance(source, QueuedBuffer) and source.run is run for source in itertools.compress(sources, used)):
            run.cut(f"the check of `{step.computation.name}` needs a result")
            return None
        if run.defers and child.defers:
            operands = itertools.compress([*(source.value for source in sources), *scalars], used)
            counts.waits += run.device is not CPU
            if not precheck(list(operands))[0]:
                return None
    return scalars


def _peek(tensor: Tensor) -> Any:
    """`tensor._host()` in a run that does not defer, without cutting that."""
    buffer = tensor._storage.buffer
    if type(buffer) is not QueuedBuffer:
        return tensor._host()
    return tensor._values_in(buffer_of(buffer.value).host(tensor._storage.spec))


def cut(reason: str) -> None:
    """End this thread's runs."""
    for run in (state.run, state.passing, state.meshed):
        if run is not None and run.prefix is not None:
            run.cut(reason)


def cut_all(reason: str) -> None:
    """Launch every thread's waiting kernels."""
    cut(reason)
    for run in list(_deferring):
        run.cut(reason)


numerics.before_change.append(lambda: cut_all("a change of precision or determinism"))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: cut_all("a fork"))
