"""The interpreter that tensors on a mesh bring. A kernel is the same XLA program there, which XLA partitions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tshim._core import faults
from tshim._core.buffer import (
    Buffer,
    DeviceBuffer,
    HostBuffer,
    QueuedBuffer,
    QueuedShardedBuffer,
    ShardedBuffer,
    buffer_of,
)
from tshim._core.device import META
from tshim._core.spec import Spec
from tshim._core.stack import Call, Interpreter, Rest
from tshim._core.state import forbid_tracing, state
from tshim._core.tensor import Tensor
from tshim._core.window import window_of
from tshim._execute import memory
from tshim._execute.computation import Computation, write_through
from tshim._execute.padding.buffers import PaddedBuffer
from tshim._parallel.sharding import arrays, moves
from tshim._parallel.sharding.layouts import ACROSS_PROCESSES, LogicalMesh, ShardingSpec, sharding_spec_of
from tshim._tape.batches import levels_of

_COPIES = frozenset({"clone", "_to_copy", "_copy_as"})


class _Mesh(Interpreter[None]):
    rank, stages = 3, ("kernel", "write", "gradient")

    def interpret(self, call: Call, rest: Rest) -> Any:
        if call.stage == "gradient":
            return moves.like(*call.args)
        return _execute(call, rest) if call.stage == "kernel" else _write(call, rest, *call.args)


ShardedBuffer.brings = QueuedShardedBuffer.brings = _Mesh().bit


def _execute(call: Call, rest: Rest) -> list[Tensor]:
    """The results are distributed tensors if an operand is."""
    computation, (tensors, numbers, donate) = call.target, call.args
    meshes = [tensor._storage.sharding.mesh for tensor in tensors if tensor._storage.sharding is not None]
    mesh = max(meshes, key=lambda each: len(each._own_axes), default=None)
    if mesh is not None and mesh._spans_processes:
        forbid_tracing(ACROSS_PROCESSES)
        _check_mixing(computation, tensors)
    outputs: list[Tensor]
    if state.trace is not None or computation.device is META or any(map(levels_of, tensors)):
        outputs = rest(call)
    elif not computation.targets and any(t._spec.device is not computation.device and t.ndim for t in tensors):
        return rest(call._replace(args=(list(map(_off_mesh, tensors)), numbers, donate)))  # type: ignore[no-any-return]
    else:
        devices = bring_together(computation.name, tensors)
        faults.wait_for_checks()  # the flag of one device cannot join a program on several
        # Processes may cut their queues in different places, and must run the same programs.
        outputs = computation.on_mesh(tensors, numbers, donate, devices if arrays.are_local(devices) else None)
    if mesh is not None:
        for result in outputs[: len(outputs) - len(computation.targets)]:
            _label(result, mesh, tensors if _is_elementwise(computation) else ())
    return outputs


def _write(call: Call, rest: Rest, target: Tensor, buffer: Buffer, spec: Spec) -> Any:
    """A distributed storage keeps its shape and its sharding."""
    storage = target._storage
    if storage.sharding is None:
        if buffer.sharding is not None and (storage.buffer.pinned or not buffer.sharding.is_fully_addressable):
            buffer = buffer_of(arrays.gathered(buffer.array))
    elif window_of(storage.spec, target._spec).direct and spec.order == target._spec.order:
        buffer = storage.sharding.holding(buffer)
    else:
        return write_through(target, buffer, spec)
    return rest(call._replace(args=(target, buffer, spec)))


def bring_together(name: str, tensors: Sequence[Tensor]) -> Any:
    """The one list of devices that a program can run on. Plain tensors on any other come back to the host."""
    storages = [tensor._storage for tensor in tensors]
    wanted = {storage.sharding.mesh._devices for storage in storages if storage.sharding is not None}
    if len(wanted) > 1:
        raise RuntimeError(
            f"{name} got DTensors on meshes of different devices. Move one with distribute_tensor(t.full_tensor(), ...)"
        )
    sharded = filter(None, (storage.buffer.sharding for storage in storages))
    devices: Any = wanted.pop() if wanted else next(map(arrays.devices_of, sharded), None)
    for storage in storages if devices else ():
        if (buffer := storage.buffer).sharding is not None:
            if arrays.devices_of(buffer.sharding) != devices:
                storage.buffer = buffer_of(arrays.gathered(buffer.array))
        elif isinstance(buffer, (DeviceBuffer, PaddedBuffer, QueuedBuffer)) and isinstance(
            array := buffer.array, jax.Array
        ):
            if array.committed or arrays.devices_of(array.sharding)[0].client is not devices[0].client:
                storage.buffer = HostBuffer(np.array(array))
        storage.reads = 0  # or else it would move to one device
    return devices


def _off_mesh(tensor: Tensor) -> Tensor:
    copy = memory.snapshot(tensor)
    copy._storage.buffer, copy._storage.sharding = buffer_of(arrays.gathered(copy._storage.buffer.array)), None
    return copy


def _is_elementwise(computation: Computation) -> bool:
    return computation.name in _COPIES or getattr(getattr(computation, "definition", None), "broadcasts", False)


def _check_mixing(computation: Computation, tensors: Sequence[Tensor]) -> None:
    """Each process has its own plain tensors. Only constants, such as a mask, are taken to be the same in all."""
    if computation.targets or not hasattr(computation, "definition") or state.plain_is_replicated:
        return
    for tensor in tensors:
        if tensor._storage.sharding is None and tensor.numel() > 1:
            if tensor._edge is not None or not _is_elementwise(computation):
                raise RuntimeError(
                    f"{computation.name} got mixed torch.Tensor and DTensor. Convert the tensor with "
                    "DTensor.from_local, or use a sharded parameter only inside its module's forward."
                )


def _label(result: Tensor, mesh: LogicalMesh, models: Sequence[Tensor]) -> None:
    """A result is divided as the `models` of its shape if they agree, and otherwise as XLA chose."""
    storage, spec = result._storage, result._spec
    alike = {(s.mesh, s.splits) for s in map(sharding_spec_of, models) if s is not None and s.spec.shape == spec.shape}
    if len(alike) == 1:
        storage.sharding = ShardingSpec(*alike.pop(), spec)
    else:
        storage.sharding = (
            ShardingSpec(mesh, None, spec) if state.trace is not None else ShardingSpec.read(mesh, storage.buffer, spec)
        )
    if state.trace is None and storage.buffer.sharding is None:  # XLA dropped the operands it did not need
        storage.buffer = storage.sharding.holding(storage.buffer)
