"""The standard library's locks, for a process that is no fork of the one that made them.

Under the start method "fork" a semaphore has no name and no descriptor, so only a fork can reach it. Every lock,
queue, event and shared value is built on such semaphores. A child therefore asks its parent to use them: each of its
threads is served by one thread there, which owns what it acquires.
"""

from __future__ import annotations

import contextlib
import os
import socket
import threading
import time
from multiprocessing.connection import Connection
from multiprocessing.synchronize import SemLock
from typing import Any

from tshim._core.shared_memory import Descriptor
from tshim.multiprocessing._arrays import Reduction

# How often a thread that waits for a semaphore looks whether its child has died.
_CHECK_SECONDS = 0.1


def is_nameless(obj: Any) -> bool:
    return isinstance(obj, SemLock) and vars(obj)["_semlock"].name is None


class Lender:
    """The parent's side. Its threads end when the last copy of `door` is closed."""

    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        ours.setblocking(True)
        theirs.setblocking(True)
        self.door = Descriptor(theirs.detach())
        self.semaphores: list[Any] = []
        threading.Thread(target=_admit, args=(ours, self.semaphores), name="semaphores", daemon=True).start()

    def reduce(self, lock: Any) -> Reduction:
        semaphore = lock._semlock
        self.semaphores.append(semaphore)
        return _borrow, (type(lock), self.door, len(self.semaphores) - 1, semaphore.kind, semaphore.maxvalue)


def _admit(door: socket.socket, semaphores: list[Any]) -> None:
    with door:
        while files := socket.recv_fds(door, 1, 1)[1]:
            os.set_inheritable(files[0], False)
            arguments = Connection(files[0]), semaphores
            threading.Thread(target=_serve, args=arguments, name="semaphores", daemon=True).start()


def _serve(line: Connection, semaphores: list[Any]) -> None:
    with line, contextlib.suppress(EOFError, ConnectionError):
        while True:
            index, method, arguments = line.recv()
            semaphore = semaphores[index]
            try:
                answer = _acquire(semaphore, line, *arguments) if method == "acquire" else getattr(semaphore, method)()
            except (AssertionError, ValueError) as error:  # a release of what is not held
                answer = error
            line.send(answer)


def _acquire(semaphore: Any, line: Connection, seconds: float) -> bool:
    """A child that dies while it waits must not take the semaphore with it."""
    deadline = time.monotonic() + seconds
    while True:
        left = deadline - time.monotonic()
        acquired: bool = semaphore.acquire(True, max(0, min(left, _CHECK_SECONDS)))
        if line.poll():
            if acquired:
                semaphore.release()
            raise EOFError
        if acquired or left <= _CHECK_SECONDS:
            return acquired


class _Lines(threading.local):
    def __init__(self) -> None:
        # By process too, since a fork must not talk on its parent's line.
        self.idle: dict[tuple[int, Descriptor], Connection] = {}


_lines = _Lines()


class _Borrowed:
    """The child's side, with the interface of `_multiprocessing.SemLock`."""

    name = None

    def __init__(self, door: Descriptor, index: int, kind: int, maxvalue: int) -> None:
        self.door, self.index, self.kind, self.maxvalue = door, index, kind, maxvalue

    def _connect(self) -> Connection:
        ours, theirs = socket.socketpair()
        with socket.socket(fileno=os.dup(self.door.number)) as door, theirs:
            for end in (ours, theirs, door):
                end.setblocking(True)  # whatever `socket.setdefaulttimeout` says
            socket.send_fds(door, [b"."], [theirs.fileno()])
        return Connection(ours.detach())

    def _ask(self, method: str, *arguments: float) -> Any:
        key = os.getpid(), self.door
        line = _lines.idle.pop(key, None) or self._connect()
        try:
            line.send((self.index, method, arguments))
            answer = line.recv()
        except BaseException:
            line.close()  # which ends the wait on the other side
            raise
        _lines.idle[key] = line
        if isinstance(answer, Exception):
            raise answer
        return answer

    def acquire(self, block: bool = True, timeout: float | None = None) -> bool:
        return bool(self._ask("acquire", 0 if not block else float("inf") if timeout is None else timeout))

    def release(self) -> None:
        self._ask("release")

    __enter__ = acquire

    def __exit__(self, *exception: object) -> None:
        self.release()

    def _count(self) -> int:
        return int(self._ask("_count"))

    def _get_value(self) -> int:
        return int(self._ask("_get_value"))

    def _is_mine(self) -> bool:
        return bool(self._ask("_is_mine"))

    def _is_zero(self) -> bool:
        return bool(self._ask("_is_zero"))


def _borrow(cls: type[SemLock], *place: Any) -> SemLock:
    lock: Any = object.__new__(cls)
    lock._semlock = _Borrowed(*place)
    lock._make_methods()
    return lock
