"""Processes that run collectives together, in one order."""

from __future__ import annotations

import concurrent.futures
import functools
import queue
import re
import threading
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from tshim._core.device import CPU, device, to_jax
from tshim._core.state import Untraceable, state
from tshim._parallel.groups import COMMUNICATOR_OF, programs, service
from tshim._parallel.groups.channel import Channel
from tshim._parallel.groups.quiet import STDOUT, without_lines
from tshim._parallel.groups.waiting import DistBackendError

Job = concurrent.futures.Future[Any]
_STAMP = 16


def namespace(array: Any) -> Any:
    return np if isinstance(array, np.ndarray) else jnp


def _stamp(kind: str, array: Any) -> Any:
    """What ends an eager vector: 8 bits that describe the call, and their opposites. Padding would hide a wrong size.

    A rank that gets back anything else where it has put a zero knows that another has made a different call.
    """
    byte = (array.shape[-1] + zlib.crc32(f"{kind} {array.dtype}".encode())) % 256
    return np.unpackbits(np.array([byte, 255 - byte], np.uint8))


class Communicator:
    """A thread of its own runs the collectives, so that a caller can go on meanwhile, give up, or be interrupted.

    NumPy arrays travel by Gloo. With `uses_nccl`, JAX's arrays stay on the one GPU that this process has here.
    """

    # A communicator's serial number is higher than that of any earlier one of any of its members.
    _next_serial = 0

    def __init__(self, size: int, number: int, seconds: float, topic: str, uses_nccl: bool) -> None:
        self.size, self.number, self.seconds, self.uses_nccl = size, number, seconds, uses_nccl
        self._meshes: dict[device, Mesh] = {}
        self._gpu = CPU  # until `use_gpu`
        self.topic = topic  # tells this communicator's messages from those of others
        self._failure: str | None = None
        self._jobs: queue.SimpleQueue[tuple[Job, Callable[[], Any]] | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._program = functools.lru_cache(maxsize=128)(self._build)

    def connect(self, channel: Channel, ranks: Sequence[int]) -> None:
        """Meet the other members. They join a service only once all are there, because a failed join aborts."""
        self._channel, self._ranks = channel, ranks
        host, topic, meeting = channel.service.address.host, self.topic, None
        if self.number == 0:
            serial = max(
                [Communicator._next_serial, *(int(channel.receive(rank, topic, self.seconds)) for rank in ranks[1:])]
            )
            meeting = service.Service(host, members=self.size)
            address = meeting.address
            for rank in ranks[1:]:
                channel.send(rank, topic, f"{serial} {address}".encode())
        else:
            channel.send(ranks[0], topic, str(Communicator._next_serial).encode())
            words = channel.receive(ranks[0], topic, self.seconds).decode().split()
            serial, address = int(words[0]), service.Address.parse(words[1])
        self._serial, Communicator._next_serial = serial, serial + 1
        with service.joined_devices(address, self.number, self.size, host, self.seconds) as (devices, meet):
            self._meshes[CPU] = Mesh(np.array(devices), (programs.AXIS,))
            # Gloo gives the others only half a minute, so no one starts while another still compiles.
            first = self._prepare("sum", np.zeros(1, np.uint8))
            meet()
            with without_lines(STDOUT, b"[Gloo]"):
                first()
        self.wait(self.synchronize())  # now all have signed off
        if meeting is not None:
            meeting.close()

    def use_gpu(self, place: device) -> None:
        """The first call tells the members each other's GPUs. A script may choose its own after the group was made."""
        if self.size == 1 or place is self._gpu:
            return
        if self._gpu is not CPU:
            raise RuntimeError(f"this rank takes part in the group with {self._gpu}, and a tensor is on {place}")
        own, channel, topic, (first, *others) = to_jax(place), self._channel, f"{self.topic}-gpus", self._ranks
        if self.number == 0:
            listed = b" ".join([b"%d" % own.id, *(channel.receive(rank, topic, self.seconds) for rank in others)])
            for rank in others:
                channel.send(rank, topic, listed)
        else:
            channel.send(first, topic, b"%d" % own.id)
            listed = channel.receive(first, topic, self.seconds)
        known = {each.id: each for each in own.client.devices()}
        self._meshes[place] = Mesh(np.array([known[int(word)] for word in listed.split()]), (programs.AXIS,))
        self._gpu = place

    def _build(self, kind: str, shape: tuple[int, ...], dtype: Any, place: device) -> programs.Collective:
        bind = functools.partial(programs.collective.bind, kind=kind, size=self.size)
        return programs.Collective(kind, lambda array: [bind(array)], self._meshes[place], place, self._serial)

    def _prepare(self, kind: str, array: Any) -> Callable[[], list[Any]]:
        xp, (*rows, count) = namespace(array), array.shape
        gap = xp.zeros((*rows, programs.bucket(count + _STAMP) - _STAMP - count), array.dtype)
        stamp = np.broadcast_to(_stamp(kind, array).astype(array.dtype), (*rows, _STAMP))
        padded = xp.concatenate([array, gap, stamp], axis=-1)
        return self._program(kind, padded.shape, padded.dtype, CPU if xp is np else self._gpu).prepare([padded])

    def exchange(self, kind: str, array: Any) -> Any:
        """One of the collectives of `programs`: on an array in the communicator's thread, or else in a trace."""
        if self.size == 1:
            return array[None] if kind == "gather" else array[0] if kind == "sum_rows" else array
        if state.trace is not None:
            if COMMUNICATOR_OF.setdefault(state.trace, self) is not self:
                raise Untraceable("it runs collectives of two process groups")
            unstamped = jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, _STAMP)])
            return programs.collective.bind(unstamped, kind=kind, size=self.size)[..., :-_STAMP]
        (result,) = self._guarded(self._prepare(kind, array))
        if np.asarray(result[..., -_STAMP:])[..., _stamp(kind, array) == 0].any():
            raise DistBackendError("the ranks have called different collectives, or one on tensors of different sizes")
        return result[..., : array.shape[-1]]

    def only_on(self, number: int, array: Any) -> Any:
        """The array on one member, and zeros on the others."""
        if state.trace is None or self.size == 1:
            return array if number == self.number else namespace(array).zeros_like(array)
        return jnp.where(programs.rank.bind() == number, array, 0)

    def synchronize(self) -> Job:
        """Start a barrier. Its result is the list of tensors that it writes."""

        def action() -> list[Any]:
            self.exchange("sum", np.zeros(1, np.uint8))
            return []

        return self.submit(action)

    def _guarded(self, run: Callable[[], list[Any]]) -> list[Any]:
        try:
            return run()
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if not re.search("gloo|nccl", str(error), re.IGNORECASE):
                raise
            cause = re.sub(r"^.*\] ", "", str(error).splitlines()[0])
            self._failure = f"a collective failed, most likely because another rank has exited: {cause}"
            raise DistBackendError(self._failure) from None

    def executable(
        self,
        name: str,
        function: Callable[..., Any],
        place: device,
        donated: Sequence[int] = (),
        **options: bool,
    ) -> Any:
        """In place of an `Executable`, for a function that holds these collectives. Nothing is donated."""
        if place is not CPU:
            if place.type != "cuda" or not self.uses_nccl:
                raise Untraceable("it computes on an accelerator, and runs a collective that goes through the host")
            self.use_gpu(place)
        return _Shared(self, programs.Collective(name, function, self._meshes[place], place, self._serial, **options))

    def submit(self, action: Callable[[], Any]) -> Job:
        if self._failure is not None:
            raise DistBackendError(f"this process group can no longer be used: {self._failure}")
        job = Job()
        # A trace belongs to its thread, and a callback that waited for its own thread would wait for ever.
        if self.size == 1 or state.trace is not None or threading.current_thread() is self._thread:
            job.set_result(action())
            return job
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="tshim collectives", daemon=True)
            self._thread.start()
        self._jobs.put((job, action))
        return job

    def _serve(self) -> None:
        for job, action in iter(self._jobs.get, None):
            try:
                if self._failure is not None:
                    raise DistBackendError(self._failure)
                result = action()
            except Exception as error:
                job.set_exception(error)
            else:
                job.set_result(result)
            job = action = result = None  # type: ignore[assignment]  # their tensors must not outlive the call

    def wait(self, job: Job, seconds: float | None = None) -> Any:
        """A job's result. Past the communicator's own limit its thread is stuck, and it is of no more use."""
        limit = seconds or self.seconds
        if not job.done() and not concurrent.futures.wait([job], min(limit, threading.TIMEOUT_MAX)).done:
            problem = f"Timed out after {limit:g} s in a collective: some rank has not called it"
            if limit >= self.seconds:
                self._failure = problem
            raise DistBackendError(problem)
        return job.result()

    def close(self, finish: bool) -> None:
        """Take no more jobs. With `finish`, wait for those that were started."""
        if self._thread is not None:
            self._jobs.put(None)
            if finish and self._failure is None:
                self._thread.join(min(self.seconds, threading.TIMEOUT_MAX))
        self._failure = self._failure or "it was destroyed"
        self._program.cache_clear()


class _Shared:
    def __init__(self, communicator: Communicator, program: programs.Collective) -> None:
        self.communicator, self.program, self.function, self.options = (
            communicator,
            program,
            program.function,
            program.options,
        )

    def __call__(self, operands: Sequence[Any]) -> Any:
        run = self.program.prepare(operands)
        return self.communicator.wait(self.communicator.submit(lambda: self.communicator._guarded(run)))
