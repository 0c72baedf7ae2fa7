"""Ctrl-C and other signals: held back while tensors have no values, and never lost in a finalizer."""

import _signal  # the `signal` module converts to enums, which costs ten times as much as the calls themselves
import _thread
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

_NAMES = "SIGINT SIGTERM SIGALRM SIGHUP SIGQUIT SIGUSR1 SIGUSR2 SIGVTALRM SIGPROF SIGBREAK".split()
_SIGNALS = [int(getattr(signal, name)) for name in _NAMES if hasattr(signal, name)]

Handler = Callable[[int, FrameType | None], Any]


class Hold:
    """Until `release`, Python's signal handlers do not run. Only the main thread runs them, so others hold nothing.

    Blocking the signals would not do, since XLA's threads would receive them and Python would still call the handler.
    """

    def __init__(self) -> None:
        self._handlers: dict[int, Handler] = {}
        self._arrived: dict[int, FrameType | None] | None = {}
        if _thread.get_ident() != threading.main_thread().ident:
            return
        try:
            for number in _SIGNALS:
                if callable(handler := _signal.getsignal(number)):
                    self._handlers[number] = handler
                    _signal.signal(number, self._receive)
        except BaseException:  # from a handler that was still in place
            self.release()
            raise

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if self._arrived is None:
            self._handlers[number](number, frame)
        else:
            self._arrived[number] = frame

    def release(self) -> None:
        """Put the handlers back, and run those whose signal has arrived."""
        self._restore(list(self._handlers))

    def _restore(self, numbers: list[int]) -> None:
        # A handler that is back may raise at any moment, and the others must be put back all the same.
        try:
            for number in numbers[::-1]:  # Python 3.13 leaves the end of a `while` loop outside the `try`
                _signal.signal(number, self._handlers[number])
                numbers.pop()
        finally:
            if numbers:
                self._restore(numbers)
            arrived, self._arrived = self._arrived or {}, None
            for number, frame in arrived.items():
                self._handlers[number](number, frame)


def _handler_of(number: int) -> Any:
    """A signal's own handler, also while it is held."""
    handler = _signal.getsignal(number)
    while isinstance(hold := getattr(handler, "__self__", None), Hold):
        handler = hold._handlers[number]
    return handler


def _interrupt_again() -> None:
    time.sleep(0.001)
    raising = (number for number in _SIGNALS if _handler_of(number) is signal.default_int_handler)
    _thread.interrupt_main(signal.Signals(next(raising, signal.SIGINT)))


def _on_unraisable(unraisable: Any, otherwise: Callable[[Any], object] = sys.unraisablehook) -> None:
    """Python drops an exception that is raised in a finalizer. An interrupt comes again, once that has returned."""
    if unraisable.exc_type is KeyboardInterrupt and not sys.is_finalizing():
        _thread.start_new_thread(_interrupt_again, ())  # `Thread.start` waits, and could be interrupted in here
    else:
        otherwise(unraisable)


sys.unraisablehook = _on_unraisable
