"""A compiled function: finding the program for a call, tracing a new one, or running its Python and fusing that."""

from __future__ import annotations

import contextlib
import sys
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from tshim._capture.compile import changes, settings
from tshim._capture.compile.calls import Arguments, GuardedState, Invocation
from tshim._capture.compile.dynamic import ArgumentSizes
from tshim._capture.compile.program import REJECTED, STALE, CompiledTrace
from tshim._capture.tracing import modes
from tshim._capture.tracing.effects import NotYet
from tshim._capture.tracing.reached import ReachedState
from tshim._capture.tracing.scope import Scope
from tshim._capture.tracing.trace import WATCHING, Restart, Trace
from tshim._capture.tracing.trust import Origin, origin_of
from tshim._core.stack import is_watched
from tshim._core.state import Unguarded, Untraceable, is_transforming, state
from tshim._dispatch.overrides import brought_by_classes
from tshim._execute import errors, queue
from tshim._execute.executables import tracing_settings

# So many guarded states are kept beside one for each scope, for flags that go back and forth.
_SPARE_STATES = 2
_MOST_RESTARTS = 16


class Options(NamedTuple):
    fullgraph: bool = False
    autotune: bool = False
    limit: int | None = None
    # Takes the place of `CompiledTrace`, for a backend of the user's.
    make_program: Callable[..., CompiledTrace] = CompiledTrace
    name: str | None = None
    dynamic: bool | None = None


class _Cases:
    """The calls that one scope tells apart: by key, their programs. One with none runs its Python."""

    def __init__(self, scope: Scope, reads_grads: bool) -> None:
        self.scope, self.reads_grads = scope, reads_grads
        self.programs: dict[Any, list[CompiledTrace]] = {}


class RequestedBreak(Untraceable):
    """The user has asked for a graph break here, and needs no warning of it."""


class Obstacle(Exception):
    """Why a trace failed, and the calls that would fail likewise: those with this key among these cases."""

    def __init__(self, name: str, cause: BaseException, cases: _Cases, key: Any) -> None:
        reason = str(cause) if isinstance(cause, Untraceable) else f"tracing it raises {_shown(cause)}"
        super().__init__(f"{name} cannot be compiled whole, because {reason}{_user_line(cause)}")
        self.cause, self.cases, self.key = cause, cases, key


@contextlib.contextmanager
def running_python(is_compiled: bool = True, changing: Collection[int] = ()) -> Iterator[None]:
    """The kernels of this block are fused as soon as they repeat, and so are those of the next backward pass.

    If some sizes are `changing`, those are padded, and the kernels are fused at first sight.
    """
    outer = state.compiling
    if is_compiled and not outer:
        queue.cut("a compiled function is called")
        state.declared_sizes = set()
    try:
        state.compiling = is_compiled
        state.declared_sizes.update(changing)
        yield
    finally:
        state.compiling, state.compiled_at = outer, state.backward_passes
    if changing and not outer:
        queue.cut("a compiled function returns")


class Compiled:
    """`watched` is state that any function may depend on without naming it, such as the global module hooks."""

    quiet = False

    def __init__(self, name: str, watched: Any, options: Options) -> None:
        self.name, self.watched, self.options = name, watched, options
        self.reset()

    def reset(self) -> None:
        self.cases: list[_Cases] = []
        self.states: list[tuple[_Cases, GuardedState]] = []
        # How many traces gave a program that was run, and how many did not.
        self.traces = self.failures = 0
        self.history: list[str] = []
        # How things stood at the last trace that gave a program, as these cases see it.
        self._facts: changes.Facts = {}
        self._facts_of = _Cases(Scope(), False)
        self._warned: set[str] = set()
        # A backend of the user's is given a graph for each shape.
        is_dynamic = self.options.dynamic is not False and self.options.make_program is CompiledTrace
        self._sizes = ArgumentSizes(bool(self.options.dynamic)) if is_dynamic else None
        self._has_padded = False

    def __call__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        watched = is_watched(brought_by_classes((*args, *kwargs.values())))
        if watched or is_transforming() or settings.stance == "force_eager" or settings.config.disable:
            return function(*args, **kwargs)
        arguments = Arguments(function, self.watched, args, kwargs)
        found = self._find(arguments)
        if found is None and settings.stance.endswith("then_compile") and not self.history:
            self.history.append("it ran eagerly, as the stance asks of a first call")
            return function(*args, **kwargs)
        if found is None and settings.stance == "eager_on_recompile":
            return function(*args, **kwargs)
        obstacle = None
        changing = self._sizes.changing(arguments.given) if found is None and self._sizes is not None else ()
        try:
            program, call = found or (self._pad(arguments) if changing else self._add_case(arguments))
        except Obstacle as error:
            obstacle = error
        if obstacle is not None:
            try:
                return self._fall_back(obstacle, arguments)
            finally:
                del obstacle  # its traceback leads back to this frame
        if program is not None and call is not None:
            if (result := program.run(call)) is STALE:
                return self(function, args, kwargs)
            if result is not REJECTED:
                return result
        # After a failed check on values, this raises the error that it stands for, from the line that has it.
        with running_python(changing=changing):
            return function(*args, **kwargs)

    def _pad(self, arguments: Arguments) -> tuple[None, None]:
        """A call whose sizes change gets no program. The first such call counts as a new trace for the settings."""
        if not self._has_padded:
            cause = self._cause_of_trace(arguments)
            if self.options.fullgraph and not self.traces:
                with WATCHING:
                    self.compile(arguments)[0].prepared.undo()  # only to see that it is one graph
                    self.cases, self.states = [], []
            self.history.append(f"its Python runs, fused and with the sizes that change padded, because {cause}")
            self._has_padded = True
        return None, None

    def _find(self, arguments: Arguments) -> tuple[CompiledTrace | None, Invocation] | None:
        """The program, or None if calls like this one run their Python. Nothing if there has been no such call."""
        if not self.traces and self.failures >= self._limit():
            return None
        for cases, call in self._invocations(arguments):
            programs = cases.programs.get(call.key)
            for program in programs or ():
                if program.admits(call):
                    return program, call
            if programs == []:
                return None, call
        return None

    def _invocations(self, arguments: Arguments) -> Iterator[tuple[_Cases, Invocation]]:
        """The call as each scope sees it. Those whose state is still guarded come first, and cost no walk."""
        unseen = list(self.cases)
        for n, (cases, guarded) in enumerate(states := self.states):
            if cases in unseen and (first := guarded.check(arguments.lasting)) is not None:
                unseen.remove(cases)
                self.states = [states[n], *states[:n], *states[n + 1 :]] if n else states
                yield cases, Invocation(guarded, first, arguments, cases.reads_grads)
        for cases in reversed(unseen):
            yield cases, self._walk(cases, arguments)

    def _walk(self, cases: _Cases, arguments: Arguments) -> Invocation:
        guarded = GuardedState(cases.scope, arguments.lasting)
        while (guard := guarded.guard) is None:  # garbage was collected just now
            guarded = GuardedState(cases.scope, arguments.lasting)
        kept = [(c, each) for c, each in self.states if (g := each.guard) and (c is not cases or g.is_near)]
        self.states = [(cases, guarded), *kept][: len(self.cases) + _SPARE_STATES]
        return Invocation(guarded, guard.reached, arguments, cases.reads_grads)

    def given_up(self) -> str | None:
        """Why no new call will get a program, if none will."""
        return next((line for line in self.history if "recompile_limit" in line), None) if not self.traces else None

    def _limit(self) -> int:
        own = settings.config.recompile_limit if self.options.limit is None else self.options.limit
        return min(own, settings.config.accumulated_recompile_limit)  # type: ignore[no-any-return]

    def _add_case(self, arguments: Arguments) -> tuple[CompiledTrace | None, Invocation | None]:
        if max(self.traces, self.failures) >= self._limit() and "limit" in self._warned and not _must_raise():
            return None, None
        with WATCHING:
            # Another thread may have had these objects in its trace, or have made this very program.
            if found := self._find(arguments):
                return found
            if not self._may_trace(arguments):
                return None, None
            program, call = self.compile(arguments)
            self._facts, self._facts_of = changes.facts_of(call), self.cases[-1]
            if program.is_transient:
                self.failures += 1
                program.prepared.undo()
                self.history.append("its Python ran, because that call changed what the next one depends on")
                return None, None
            self.traces += 1
            if sys.gettrace() is not None:  # a debugger or a coverage tool, which has seen nothing of the trace
                program.prepared.undo()
                return None, None
            return program, call

    def _cause_of_trace(self, arguments: Arguments) -> str:
        cause = "it has no program yet"
        if self._facts:
            cause = changes.difference(self._facts, changes.facts_of(self._walk(self._facts_of, arguments)))
        if settings.stance == "fail_on_recompile" or (self._facts and settings.config.error_on_recompile):
            raise settings.RecompileError(f"Detected recompile of {self.name}, which the settings forbid: {cause}")
        if self._facts and max(self.traces, self.failures) < self._limit():
            settings.LOGS["recompiles"].debug(f"Recompiling {self.name}, because {cause}")
        return cause

    def _may_trace(self, arguments: Arguments) -> bool:
        cause = self._cause_of_trace(arguments)
        if max(self.traces, self.failures) >= (limit := self._limit()):
            problem = f"{self.name} keeps being traced again, and has hit the recompile_limit of {limit}: {cause}"
            if settings.config.fail_on_recompile_limit_hit:
                raise settings.FailOnRecompileLimitHit(problem)
            self.history.append(problem)
            self._warn("limit", f"{problem}. New cases run their Python on every call, and are fused.")
            return False
        self.history.append(f"traced, because {cause}")
        return True

    def _fall_back(self, obstacle: Obstacle, arguments: Arguments) -> Any:
        cause, fullgraph = obstacle.cause, self.options.fullgraph
        if errors.SHOW_FRAMES:
            traceback.print_exception(cause)
        if fullgraph and isinstance(cause, Untraceable) and not isinstance(cause, Unguarded):
            raise settings.Unsupported(f"{obstacle}. Move that out of the function, or pass fullgraph=False.")
        if isinstance(cause, settings.TorchDynamoException) and not settings.config.suppress_errors:
            raise cause
        # An error in the function itself is raised here, as it would be without `compile`.
        with running_python():
            result = arguments.function(*arguments.args, **arguments.kwargs)
        if fullgraph and isinstance(cause, Exception) and not settings.config.suppress_errors:
            raise settings.Unsupported(str(obstacle)) from cause
        self.failures += 1
        self.history.append(str(obstacle))
        settings.LOGS["graph_breaks"].debug(obstacle.args[0])
        if not isinstance(cause, NotYet):
            obstacle.cases.programs.setdefault(obstacle.key, [])
            if self.options.make_program is not CompiledTrace:
                self._warn("backend", f"{obstacle}. Its Python runs on every call, and its backend is not used.")
            elif fullgraph or not isinstance(cause, Unguarded | RequestedBreak):
                self._warn("break", f"{obstacle}. Its Python runs on every call, and is fused.")
        return result

    def _warn(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            if not self.quiet:
                warnings.warn(message, stacklevel=6 if topic == "limit" else 5)

    def compile(self, arguments: Arguments) -> tuple[CompiledTrace, Invocation]:
        """Trace a call, and file its program."""
        scope, whole = Scope(), set[int]()
        for restarts in reversed(range(_MOST_RESTARTS)):
            roots = [*arguments.lasting, *arguments.given, *modes.objects()]
            trace = Trace(ReachedState(scope, grows=True).start(roots), whole)
            trace.autotune = self.options.autotune
            try:
                program = self._trace(trace, arguments)
                call = self._walk(cases := self._cases_for(trace), arguments)
                trace.check_undisturbed()
                program.relate(trace, call)
                cases.programs.setdefault(call.key, []).append(program)
                return program, call
            except (Untraceable, Exception) as obstacle:
                trace.prepared.undo()
                if isinstance(obstacle, Restart) and restarts:
                    continue
                key = self._walk(cases := self._cases_for(trace), arguments).key
                raise Obstacle(self.name, obstacle, cases, key) from None
            finally:
                trace.discard()
        raise AssertionError

    def _cases_for(self, trace: Trace) -> _Cases:
        fitting = (c for c in self.cases if c.scope.covers(trace.scope) and c.reads_grads == trace.grads_read)
        found = next(fitting, None) or _Cases(trace.scope, trace.grads_read)
        self.cases = [*(cases for cases in self.cases if cases is not found), found]
        return found

    def _trace(self, trace: Trace, arguments: Arguments) -> CompiledTrace:
        given = [trace.numbers.stand_in(n, v) if type(v) is float else v for n, v in enumerate(arguments.given)]
        count = len(arguments.args)
        args, kwargs = given[:count], dict(zip(arguments.kwargs, given[count:], strict=True))
        try:
            with tracing_settings():
                program = self.options.make_program(self.name, trace, lambda: arguments.function(*args, **kwargs))
            if trace.effects.is_disturbed():
                raise NotYet("another thread changed what it reaches while it was traced")
            # On the CPU the draws would come from another stream if the Python ran.
            left = _outline(trace.scope, arguments) if program.outcome.rebound and not trace.keys.count else None
        finally:
            trace.roll_back()
        program.is_transient = left is not None and left != _outline(trace.scope, arguments)
        return program


def _outline(scope: Scope, arguments: Arguments) -> list[Any]:
    """What the long-lived state adds to a call's key."""
    found = ReachedState(scope).start(arguments.lasting)
    return [*found.key, *((tensor._spec, tensor._edge is None) for tensor in found.tensors)]


def _must_raise() -> bool:
    return settings.stance == "fail_on_recompile" or settings.config.fail_on_recompile_limit_hit


def _shown(error: BaseException) -> str:
    """Only its text, since its other arguments may be traced tensors."""
    return f"{type(error).__name__}({', '.join(repr(each) for each in error.args if type(each) is str):.200})"


def _user_line(error: BaseException) -> str:
    frames = traceback.walk_tb(error.__traceback__)
    found = [pair for pair in frames if origin_of(pair[0].f_globals.get("__name__")) is Origin.USER]
    return f" ({found[-1][0].f_code.co_filename}, line {found[-1][1]})" if found else ""
