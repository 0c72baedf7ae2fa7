"""The program's side of the fork server: starting it, and asking it for processes."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import threading
from multiprocessing import util
from multiprocessing.connection import wait
from typing import Any

from tshim._core.shared_memory import Descriptor
from tshim.multiprocessing._channel import Channel
from tshim.multiprocessing._inheritance import Settings, Surroundings
from tshim.multiprocessing._parcels import Bequest, pack
from tshim.multiprocessing._server import hear, tell

_PROGRAM = """# tshim fork server
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = sys.argv[3:]
from tshim.multiprocessing._server import main
main(int(sys.argv[1]), int(sys.argv[2]))"""
# A library that starts its thread pool on import could not be loaded ahead of the fork.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class _Connection:
    """One running server."""

    def __init__(self) -> None:
        self.control, theirs = Channel.pair()
        flags = util._args_from_interpreter_flags()  # type: ignore[attr-defined]
        home = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
        arguments = [str(theirs.fileno()), str(os.getpid()), *map(str, sys.path), home]
        self.process = subprocess.Popen(
            [sys.executable, *(flag for flag in flags if flag != "-i"), "-c", _PROGRAM, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env=_ONE_THREAD | dict(os.environ),
            pass_fds=[theirs.fileno()],
        )
        theirs.close()
        self.specs: dict[str, Any] = {}
        # A negative priority runs after `multiprocessing` has joined the children.
        util.Finalize(None, self._stop, exitpriority=-10)

    def _stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def can_serve(self, modules: list[str]) -> bool:
        """Not if it has died, or holds a module that the program has reloaded since."""
        specs = {name: getattr(sys.modules.get(name), "__spec__", None) for name in modules}
        return self.process.poll() is None and all(self.specs.setdefault(n, spec) is spec for n, spec in specs.items())


_lock = threading.RLock()
_current: _Connection | None = None
# Modules whose import starts threads. Each child imports them for itself.
_unforkable: set[str] = set()


def _forget() -> None:
    global _lock, _current
    _lock, _current = threading.RLock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)


def _retire() -> None:
    """The server ends once its children have."""
    global _current
    if _current is not None:
        _current.control.hang_up()
    _current = None


def ensure_server(modules: list[str]) -> _Connection:
    """Start a server if there is no fit one, without waiting for its imports."""
    global _current
    with _lock:
        if _current is None or not _current.can_serve(modules):
            _retire()
            _current = _Connection()
            _current.can_serve(modules)
        return _current


def _output(number: int) -> Descriptor:
    try:
        return Descriptor(os.dup(number))
    except OSError:
        return Descriptor(os.open(os.devnull, os.O_WRONLY))


def _fork(modules: list[str]) -> tuple[int, Channel, Channel]:
    """A new child's pid, its status channel, and the channel on which it waits for its work."""
    surroundings = Surroundings()
    surroundings.environment = _ONE_THREAD | surroundings.environment
    while True:
        (status, their_status), (launch, their_launch) = Channel.pair(), Channel.pair()
        try:
            with _lock:
                control = ensure_server(modules).control
                ends = their_status.duplicate(), their_launch.duplicate()
                tell(control, (surroundings, modules, _unforkable), *ends, _output(1), _output(2))
                del ends, their_status, their_launch
                answer = hear(status)
                if isinstance(answer, str):
                    _unforkable.add(answer)
                    _retire()
                    continue
        except BaseException as error:
            status.hang_up()
            if isinstance(error, (EOFError, ConnectionError)):
                raise RuntimeError("the fork server has exited unexpectedly; any error of its own is above") from None
            raise
        if isinstance(answer, Exception):
            raise answer
        return answer, status, launch


class Popen:
    """What `multiprocessing.Process` needs of a running child."""

    def __init__(self, process: Any) -> None:
        util._flush_std_streams()  # type: ignore[attr-defined]
        settings, bequest = pack(Settings()), Bequest((process, process._definitions()))
        self.pid, self._status, self._launch = _fork([*process._preload, *bequest.modules])
        self.sentinel = self._status.fileno()
        self.returncode: int | None = None
        self._owner, self._reading = os.getpid(), threading.Lock()
        with contextlib.suppress(ConnectionError):  # the exit code will tell
            self._launch.send(settings)
            self._launch.send(bequest.parcel)

    def wait(self, timeout: float | None = None) -> int | None:
        if self.returncode is None and os.getpid() == self._owner and wait([self.sentinel], timeout):
            with self._reading:
                if self.returncode is None:
                    try:
                        self.returncode = hear(self._status)
                    except EOFError:  # the server has died, and its children with it
                        self.returncode = -signal.SIGKILL
        return self.returncode

    def poll(self, flag: int = 0) -> int | None:
        return self.wait(0)

    def _send_signal(self, number: int) -> None:
        if self.returncode is None:
            with contextlib.suppress(OSError):
                tell(self._status, number)

    def interrupt(self) -> None:
        self._send_signal(signal.SIGINT)

    def terminate(self) -> None:
        self._send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self._send_signal(signal.SIGKILL)

    def close(self) -> None:
        self._status.close()
        self._launch.close()
