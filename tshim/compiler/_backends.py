"""The backends of `compile`. Each of PyTorch's names means XLA, and a callable is handed an fx graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tshim._capture.compile.calls import Invocation
from tshim._capture.compile.compiled import running_python
from tshim._capture.compile.program import CompiledTrace
from tshim._capture.compile.settings import TorchDynamoException
from tshim._capture.tracing import modes
from tshim._capture.tracing.trace import Trace
from tshim._core.state import Unguarded

Backend = Callable[..., Callable[..., Any]]

STABLE = "cudagraphs", "inductor", "openxla", "xla"
FOR_DEBUGGING = "aot_eager", "aot_eager_decomp_partition", "aot_ts", "eager", "openxla_eval", "ts"
REGISTERED: dict[str, Backend] = {}


class InvalidBackend(TorchDynamoException):
    """No backend has this name."""


class BackendCompilerFailed(TorchDynamoException):
    """A backend of the user's raised when it was given a graph."""


def lookup(backend: Any) -> Backend | None:
    """The user's own backend, or None for XLA."""
    if callable(backend):
        return backend  # type: ignore[no-any-return]
    if backend not in (*STABLE, *FOR_DEBUGGING, *REGISTERED):
        raise InvalidBackend(f"Invalid backend: {backend!r}. Use a callable, or one of {[*STABLE, *REGISTERED]}.")
    return REGISTERED.get(backend)


def program_maker(backend: Any, **settings: Any) -> Callable[..., CompiledTrace]:
    """For `Options`. The settings that are given, such as `mode`, go on to the user's backend as keywords."""
    if (found := lookup(backend)) is None:
        return CompiledTrace
    given = {name: value for name, value in settings.items() if value and value != "default"}
    return functools.partial(_BackendTrace, functools.partial(found, **given))


class _BackendTrace(CompiledTrace):
    """It has the guards and the outcome of any trace. Its tensors come from what the backend returns, not from XLA."""

    def __init__(self, backend: Backend, name: str, trace: Trace, run: Callable[[], Any]) -> None:
        from tshim.compiler._fx_graphs import RECORDING, GraphRecorder  # fx takes long to import

        self._backend, self._recorder = backend, GraphRecorder()

        def recorded() -> Any:
            with RECORDING.using(self._recorder):
                return run()

        super().__init__(name, trace, recorded)

    def relate(self, trace: Trace, call: Invocation) -> None:
        made, recorder = self.outcome.tensors, self._recorder
        if trace.ran_backward or trace.grads_read or self.outcome.grads or self.outcome.moves:
            raise Unguarded("an fx graph cannot hold a backward pass, or a change of `.grad` or `.data`")
        graph, positions = recorder.finish(made), {id(tensor): n for n, tensor in enumerate(call.tensors)}
        if not all(id(tensor) in positions for tensor in recorder.inputs):
            raise Unguarded("an fx graph cannot hold a tensor that no operator made")
        self._given, self._made = [positions[id(tensor)] for tensor in recorder.inputs], list(map(id, made))
        super().relate(trace, call)
        self.is_transient = False
        try:
            self._compiled = self._backend(graph, list(recorder.inputs))
        except Exception as error:
            raise BackendCompilerFailed(f"the backend of {self.name} raised {error!r}") from error
        del self._recorder

    def run(self, call: Invocation) -> Any:
        before = modes.current()
        try:
            with running_python():
                results = self._compiled(*[call.tensors[n] for n in self._given])
        finally:
            modes.restore(before)
        return self.outcome.finish(call, self.outcome.memo(call) | dict(zip(self._made, results, strict=True)))
