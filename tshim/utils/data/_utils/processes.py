"""Workers that are processes."""

from __future__ import annotations

import contextlib
import os
import queue
import random
import threading
import time
from multiprocessing.connection import wait
from typing import Any

import jax
import numpy as np

from tshim._core.shared_memory import Descriptor
from tshim._settings import set_num_threads
from tshim.multiprocessing._channel import Channel
from tshim.multiprocessing._context import Process
from tshim.multiprocessing._parcels import Bequest, Parcel, inherit, pack, unpack
from tshim.multiprocessing.spawn import signal_name
from tshim.random import manual_seed
from tshim.utils.data._utils.collate import default_collate_fn_map
from tshim.utils.data._utils.worker import Failure, Job, Worker, _generate_state

# How long a worker that is told to stop may take over the batch in hand.
_GRACE_SECONDS = 1.0


class Unsendable(Exception):
    """The job cannot be pickled here, or cannot be unpickled in a worker."""


def _keep_to_one_core() -> None:
    os.environ.update(JAX_PLATFORMS="cpu", PJRT_NPROC="1")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    set_num_threads(1)


def _seed(base_seed: int, number: int) -> None:
    random.seed(base_seed + number)
    manual_seed(base_seed + number)
    np.random.seed(_generate_state(base_seed, number))


class _Post:
    """A worker's end of its channel. Threads do the waiting, so that a full socket stops neither side."""

    def __init__(self, channel: Channel) -> None:
        self.channel, self.open = channel, True
        self.incoming: queue.SimpleQueue[Parcel | None] = queue.SimpleQueue()
        self.outgoing: queue.SimpleQueue[Parcel] = queue.SimpleQueue()
        for loop in (self._read, self._write):
            threading.Thread(target=loop, daemon=True).start()

    def _read(self) -> None:
        try:
            with contextlib.suppress(EOFError):
                while True:
                    self.incoming.put(self.channel.receive())
        finally:
            self._close()

    def _write(self) -> None:
        try:
            with contextlib.suppress(ConnectionError):
                while True:
                    self.channel.send(self.outgoing.get())
        finally:
            self._close()

    def _close(self) -> None:
        self.open = False
        self.incoming.put(None)


def _packed(worker: Worker, answer: tuple[int, Any], known: list[Any]) -> Parcel:
    """The task's number has a fixed place in front, to be read even if the batch cannot be."""
    number, outcome = answer
    try:
        parcel = pack(outcome, known)
    except Exception as error:
        failure = outcome.simplified() if isinstance(outcome, Failure) else Failure(error, worker.info)
        return _packed(worker, (number, failure), known)
    return Parcel(number.to_bytes(8, "little") + parcel.data, parcel.files)


def _work(end: Descriptor, parcel: Parcel, number: int) -> None:
    channel = Channel.over(end)
    _keep_to_one_core()
    try:
        (job, collators), known = inherit(parcel)
        problem = None
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"
    with contextlib.suppress(ConnectionError):
        channel.send(pack(problem))
    if problem is not None:
        return
    default_collate_fn_map.clear()
    default_collate_fn_map.update(collators)
    _seed(job.base_seed, number)
    post, worker = _Post(channel), Worker(job, number, on_thread=False)
    while (task := post.incoming.get()) is not None and post.open:
        answer = worker.perform(unpack(task, known))
        if answer is not None:
            post.outgoing.put(_packed(worker, answer, known))
        del answer
    # Python is not finalised in a child process, so this is a generator's one chance to run its `finally`.
    worker.fetcher = None


class _WorkerProcess(Process):
    def _definitions(self) -> list[Any]:
        return []

    @staticmethod
    def _on_interrupt(*_: Any) -> None:
        """Ctrl-C reaches the whole process group. The parent alone reports it, and then stops its workers."""


class ProcessPool:
    """The parent's side. Raises `Unsendable`, and leaves nothing running, if the job does not arrive."""

    def __init__(self, job: Job) -> None:
        self.workers: list[Any] = []
        self._channels: list[Channel] = []
        self._owner = os.getpid()
        if not hasattr(os, "fork"):
            raise Unsendable("this system has no fork")
        try:
            bequest = Bequest((job, default_collate_fn_map))
        except Exception as error:
            raise Unsendable(f"{type(error).__name__}: {error}") from None
        self._known = bequest.known
        try:
            for number in range(job.num_workers):
                self._start(bequest, number)
            for number in range(job.num_workers):
                problem = unpack(self._read(number))
                if problem is not None:
                    raise Unsendable(problem)
        except BaseException:
            self.stop(at_once=True)
            raise

    def _start(self, bequest: Bequest, number: int) -> None:
        ours, theirs = Channel.pair()
        process = _WorkerProcess(target=_work, args=(theirs.duplicate(), bequest.parcel, number), daemon=True)
        process._preload = bequest.modules
        process.start()
        self.workers.append(process)
        self._channels.append(ours)

    def _death(self, number: int) -> RuntimeError:
        process = self.workers[number]
        process.join(_GRACE_SECONDS)
        name = signal_name(process.exitcode or 0)
        cause = f" with exit code {process.exitcode}" if name is None else f": it was killed by signal {name}"
        hint = ", which is what the system does when memory runs out" if name == "SIGKILL" else ""
        return RuntimeError(f"DataLoader worker (pid {process.pid}) exited unexpectedly{cause}{hint}")

    def _read(self, number: int) -> Parcel:
        try:
            return self._channels[number].receive()
        except EOFError:
            raise self._death(number) from None

    def send(self, number: int, task: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` reports the death
            self._channels[number].send(pack(task, self._known))

    def receive(self, timeout: float | None) -> list[tuple[int, Any]]:
        """The answers that have come, or none after `timeout` seconds. Raises if a worker has died."""
        watched: list[Any] = [*self._channels, *(process.sentinel for process in self.workers)]
        ready = wait(watched, timeout)
        parcels = [self._read(number) for number, channel in enumerate(self._channels) if channel in ready]
        for number, process in enumerate(self.workers):
            if process.sentinel in ready:
                raise self._death(number)
        return [(int.from_bytes(parcel.data[:8], "little"), self._opened(parcel)) for parcel in parcels]

    def _opened(self, parcel: Parcel) -> Any:
        try:
            return unpack(Parcel(parcel.data[8:], parcel.files), self._known)
        except Exception as error:
            error.add_note("This came from unpickling what a DataLoader worker sent.")
            return Unreadable(error)

    def stop(self, at_once: bool) -> None:
        if os.getpid() != self._owner:
            return
        for channel in self._channels:
            channel.hang_up()
        deadline = time.monotonic() + (0 if at_once else _GRACE_SECONDS)
        try:
            for process in self.workers:
                process.join(max(0, deadline - time.monotonic()))
        finally:
            for process in self.workers:
                process.kill()
        for process in self.workers:
            process.join()


class Unreadable(Failure):
    """A failure on the parent's side, raised as it is in its batch's turn."""

    def __init__(self, error: Exception) -> None:
        self.error = error

    def exception(self) -> BaseException:
        return vars(self).pop("error")
