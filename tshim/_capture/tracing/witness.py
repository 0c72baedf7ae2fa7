"""Watching a function run, instruction by instruction, to learn each name that it uses before it uses it.

Python code gets at a value through its arguments, a global, a closure, an attribute or an import. So if all that those
names lead to is guarded, and none leads to anything off the allow-list, a later call would do the same again.
"""

from __future__ import annotations

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeVar

from tshim._capture.tracing import trust
from tshim._capture.tracing.instructions import is_return, uses_in
from tshim._capture.tracing.trust import Origin, origin_of
from tshim._capture.tracing.uses import IS_ENABLED, Uses
from tshim._core.state import Unguarded, Untraceable

if TYPE_CHECKING:
    from tshim._capture.tracing.trace import Trace

T = TypeVar("T")


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """For the runtime's own work, which is quicker with no one watching."""
    outer = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(outer)


class _Resume:
    """Python stops tracing when a trace function raises, and drops the frame's. Dropping this one starts it again."""

    def __init__(self, witness: Witness, frame: FrameType) -> None:
        self.witness, self.frame = witness, frame

    def __del__(self) -> None:
        sys.settrace(self.witness.on_call)
        self.frame.f_trace = self.witness.on_event


class Witness:
    """Tells a trace, and those around it, what is about to be used. They may refuse by raising."""

    def __init__(self, traces: list[Trace]) -> None:
        self.traces, self.on_call, self.on_event = traces, self._on_call, self._on_event
        # Once the function has used something unguarded, the user's code gets no further, even to clean up.
        self.obstacle: BaseException | None = None
        # What ends the trace, whether or not the function catches it.
        self.verdict: BaseException | None = None
        # The frame of the function that the user vouches for, while it runs.
        self.vouching: FrameType | None = None
        # What is to be done before the next instruction. Only there may the witness raise.
        self.next: list[Callable[[], None]] = []
        self.uses = Uses(self)
        # None until a frame is watched, and then whether Python has yet to report any instruction.
        self._is_blind: bool | None = None
        self._unwinding: dict[FrameType, BaseException] = {}
        self._real: contextlib.ExitStack | None = None
        handlers = map(signal.getsignal, signal.valid_signals())
        self._handlers = {each.__code__ for each in handlers if hasattr(each, "__code__")}  # type: ignore[union-attr]

    def watch(self, function: Callable[[], T]) -> T:
        """Also at a debugger's prompt, where Python calls no trace function unless it is asked like this."""
        with unwatched():
            return sys.call_tracing(self._watch, (function,))

    def _watch(self, function: Callable[[], T]) -> T:
        sys._getframe().f_trace_opcodes = True  # Python 3.12 reports instructions only if some frame asked before
        sys.settrace(self.on_call)
        try:
            result = function()
        except BaseException as error:
            _finish_frames(error)
            if self.verdict is None or not isinstance(error, Exception | Untraceable):
                raise
        finally:
            is_intact = sys.gettrace() is self.on_call
            sys.settrace(None)
            self._unwinding.clear()
            self._flush()
        if self.verdict is not None:
            raise self.verdict
        if self._is_blind or not is_intact:
            self.traces[0].unguarded("Python's trace function did not see all of it")
        return result

    def _flush(self) -> None:
        while self.next:
            self.next.pop(0)()

    def report(self, note: Callable[[], None]) -> None:
        """Make a note between two instructions, unless the caller is another thread or outside the trace."""
        if sys.gettrace() is self.on_call and self._real is None:
            with unwatched():
                try:
                    note()
                except Untraceable as error:
                    self._end_with(error)
                    raise

    def _end_with(self, error: Untraceable) -> None:
        self.verdict = self.verdict or error
        self.obstacle = self.obstacle or (error if isinstance(error, Unguarded) else None)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code, home, caller, self.uses.resolved = frame.f_code, frame.f_globals.get("__name__"), frame.f_back, ()
        if self._real is not None or self.traces[0].is_paused:
            return None
        origin, cache = origin_of(home), self.traces[0].effects.missed_cache(code)
        is_import = code.co_name == "_find_and_load" or (origin is Origin.OWN and code.co_qualname == "__getattr__")
        if cache or is_import or code in trust.CONSTANT_RESULTS or code in self._handlers:
            return self._run_for_real(frame, cache)
        is_users = caller is not None and caller.f_trace is not None and _origin(caller) is not Origin.OWN
        # Python's library is also watched where the user has handed tshim a function of it, as a hook.
        reached = self.traces[0].reached
        is_given = (
            origin is Origin.STANDARD
            and caller
            and caller.f_trace
            and (id(code) in reached.not_run or id(code) in reached.closures)
        )
        if origin is Origin.TRUSTED or code is IS_ENABLED or (origin is Origin.STANDARD and not (is_users or is_given)):
            if is_users:
                self.uses.on_unwatched_call(frame)
            return None
        self.uses.on_watched_call(code, home)
        if code in trust.VOUCHED_FOR and self.vouching is None:
            self.vouching = frame
        self._follow(frame)
        self._is_blind = self._is_blind is not False
        return self.on_event

    def _follow(self, frame: FrameType) -> None:
        frame.f_trace, frame.f_trace_lines = self.on_event, False
        frame.f_trace_opcodes = True

    def _run_for_real(self, frame: FrameType, cache: Any) -> Any:
        """What happens only once, such as an import or the filling of a cache, is no part of the trace."""
        if cache and (refusal := self.traces[0].effects.refuses_to_fill(cache, frame.f_locals.values())):
            self._end_with(refusal)
            self._follow(frame)
            return self.on_event
        self._real, frame.f_trace_lines = contextlib.ExitStack(), False
        for trace in self.traces:
            self._real.enter_context(trace.for_real())

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            if event == "return" and self._real is not None:
                self._real.close()
                for trace in self.traces if frame.f_code in trust.CONSTANT_RESULTS else ():
                    trace.scope.constants[id(argument)] = argument
                    trace.reached.walk([argument])
                self._real = None
                self.next.append(lambda: self.uses.take_in(cache))
            return on_event

        return on_event

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        try:
            if event == "opcode":
                self._is_blind = False
                if self.next:
                    self._flush()
                if (use := uses_in(frame.f_code).get(frame.f_lasti)) is not None:
                    if self.obstacle is not None and _origin(frame) is Origin.USER:
                        raise self.obstacle
                    self.uses.on_instruction(frame, use, _origin(frame))
            elif event == "return":
                self._on_return(frame)
            elif event == "exception" and isinstance(argument[1], Untraceable):
                self._unwinding[frame] = argument[1]
        except BaseException as error:
            if isinstance(error, Untraceable):
                self._end_with(error)
            frame.f_trace = _Resume(self, frame)  # type: ignore[assignment]
            raise
        return self.on_event

    def _on_return(self, frame: FrameType) -> None:
        self.uses.resolved, self.vouching = (), None if frame is self.vouching else self.vouching
        if frame in self._unwinding and is_return(frame.f_code, frame.f_lasti) and _origin(frame) is not Origin.OWN:
            self.verdict = self.verdict or self._unwinding[frame]


def _origin(frame: FrameType) -> Origin:
    return origin_of(frame.f_globals.get("__name__"))


def _finish_frames(error: BaseException) -> None:
    """Free the locals of the frames that an error has left, so that a generator among them ends while it is watched."""
    traceback = error.__traceback__
    while traceback is not None and isinstance(error, Untraceable):
        with contextlib.suppress(RuntimeError):  # it is still running
            traceback.tb_frame.clear()
        traceback = traceback.tb_next
