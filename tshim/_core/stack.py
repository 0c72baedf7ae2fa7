"""Each thread's stack of interpreters: the one way in which anything sees a call, changes it or takes it over.

A call passes the interpreters in the order of their ranks. One is on the stack while its thread has switched it on,
and for a single call when a tensor among the arguments brings it, as a batched or a sharded one does.

So a trace, a `vmap` result or a mesh changes nothing for other threads and other tensors. The ranks are:

0. Recording an fx graph (`compiler/_fx_graphs.py`): switched on by a callable backend, `_dynamo.explain`.
1. `__torch_function__` (`_dispatch/overrides.py`): switched on by a function mode; brought by a subclass or
   tensor-like.
2. The profiler (`autograd/profiler.py`): switched on by `profile`.
3. Meshes (`_parallel/sharding/interpreter.py`): brought by a sharded storage.
4. `vmap` (`_dispatch/vmap.py`): switched on by an open level; brought by a batched buffer.
5. Autocast (`_dispatch/autocast.py`): switched on by `autocast`.
6. Graph recording (`_capture/graphs/interpreter.py`): switched on by `jit.trace`, `export`.
7. `__torch_dispatch__` (`_compat/torch_dispatch/interpreter.py`): switched on by a dispatch mode; brought by a
   subclass.
8. `jvp` (`_tape/duals.py`): switched on by a forward pass.
9. Tracing (`_capture/tracing/interpreter.py`): switched on by `compile`, `cond`, `functionalize`.
10. `make_fx`'s note of new storages (`fx/experimental/proxy_tensor.py`): switched on by `make_fx`.
11. The profiler's note of new storages (`autograd/profiler.py`): switched on by `profile_memory`.
12. Listing operators with their shapes (`jit/_listing.py`): switched on by `jit._get_trace_graph`.

The runtime consults the stack at several stages, such as a public function, an operator, a plan and a kernel; `Stage`
lists them. A call passes only the interpreters that name its stage. Subscripts, `to`, `detach` and the like are
shortcuts for operators (`shortcut_for`), and run as those operators while an interpreter `watches`. While autocast is
alone on the stack, its setting is part of a call's key and its casts are part of the binding.

To add one, write a class in a file of its own, and make one instance:

    class Counting(Interpreter[list[str]]):
        rank, stages, setting = 40, ("kernel",), "kernel_names"

        def interpret(self, call: Call, rest: Rest) -> Any:
            state.kernel_names.append(call.target.name)
            return rest(call)

    names = ["start"]  # it is on the stack while its setting is true
    with Counting().using(names):
        x + y

`rest(call)` hands the call on. Any other call made inside `interpret` starts from the top of the stack, so wrap it in
`self.hidden()` if it should not come back. Add the interpreter to `tests/core/test_interpreters.py`, which stacks each
pair. A graph of ATen calls cannot be recorded of `vmap` or `jvp`, nor inside `vmap` or a trace: those pairs raise.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, Literal, NamedTuple, ParamSpec, TypeVar

from tshim._core.state import ANY_INTERPRETER, ANY_STACK, state

P = ParamSpec("P")
T = TypeVar("T")

# The points at which the runtime consults the stack. Beside each: a call's `target`, and then its arguments.
Stage = Literal[
    "function",  # a public function or method; the user's arguments
    "operator",  # its Overloads; the same
    "plan",  # the Plan; tensors and numbers
    "kernel",  # the Computation; tensors, numbers, and whether to donate
    "write",  # the tensor to write, a buffer, and that buffer's spec
    "new_storage",  # the storage
    "access",  # a tensor whose memory or history is about to be used outside any operator
    "snapshot",  # a tensor whose values are to be kept
    "query",  # the name of a method that tells Python a tensor's geometry or values; that method's arguments
    "backward",  # a node, its gradients, and which results are needed
    "accumulate",  # a leaf's node, and its gradient in a list
    "gradient",  # a tensor's new gradient, and the tensor
    "custom_function",  # the arguments of `Function.apply`, class first
    "custom_operator",  # the operator; its arguments as a list and a dict
    "checkpoint",  # the function to checkpoint, and its arguments
    "seed",  # a generator whose state is being set
]


class Call(NamedTuple):
    """`run(*args, **kwargs)` is what happens once every interpreter has passed the call on."""

    stage: Stage
    target: Any
    run: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]


Rest = Callable[[Call], Any]

_by_rank: dict[int, Interpreter[Any]] = {}
_watchers = _bound = 0


class Interpreter(Generic[T]):
    """A subclass has one instance. It is on a thread's stack while the attribute `setting` of `state` is true."""

    # The lower comes first.
    rank: ClassVar[int]
    stages: ClassVar[tuple[Stage, ...]]
    setting: ClassVar[str]
    # Whether it must see each operator, so that no method may take a shortcut past the stage "operator".
    watches: ClassVar[bool] = False
    # Whether it sees only operators, and treats calls of one signature alike. While it is alone on the stack, the
    # dispatcher binds its work to the signature, and the rest of the runtime takes its short paths.
    binds: ClassVar[bool] = False

    def __init__(self) -> None:
        global _watchers, _bound
        if _by_rank.setdefault(self.rank, self) is not self:
            raise ValueError(f"{type(_by_rank[self.rank]).__name__} has the rank {self.rank} already")
        self.bit = 1 << self.rank
        _watchers, _bound = _watchers | self.bit * self.watches, _bound | self.bit * self.binds

    def interpret(self, call: Call, rest: Rest) -> Any:
        """The call's result. `rest(call)` hands it on, and any other call made in here starts from the top again."""
        raise NotImplementedError

    def set(self, value: T) -> T:
        """Change this thread's setting, and give the old one."""
        fields = vars(state)
        old, fields[self.setting] = fields.get(self.setting), value
        _switch(state.switched_on | self.bit if value else state.switched_on & ~self.bit, state.hidden)
        return old  # type: ignore[return-value]

    def using(self, value: T) -> _Using:
        """A context in which the setting is `value`."""
        return _Using(self.set, value)

    def hidden(self) -> _Using:
        """A context in which no call reaches this interpreter, whatever the setting and the tensors are."""
        return _Using(_hide, state.hidden | self.bit)


class _Using:
    """It also shows again what a block inside it left hidden, since Ctrl-C can come as that block ends."""

    def __init__(self, change: Callable[[Any], Any], value: Any) -> None:
        self.change, self.value = change, value

    def __enter__(self) -> None:
        self.hidden, self.old = state.hidden, self.change(self.value)

    def __exit__(self, *exception: object) -> None:
        state.hidden = self.hidden
        self.change(self.old)


def _hide(hidden: int) -> int:
    old = state.hidden
    _switch(state.switched_on, hidden)
    return old


def _switch(on: int, hidden: int) -> None:
    bits, thread = on & ~hidden, threading.get_ident()
    (ANY_STACK.add if bits & ~_bound else ANY_STACK.discard)(thread)
    (ANY_INTERPRETER.add if bits else ANY_INTERPRETER.discard)(thread)
    state.switched_on, state.hidden, state.stack = on, hidden, _chains(bits)


def _finish(call: Call) -> Any:
    return call.run(*call.args, **call.kwargs)


@functools.cache
def _chains(bits: int) -> dict[str, Rest]:
    """For each stage that one of these interpreters sees, the function that takes a call through them."""
    chains: dict[str, Rest] = {}
    for rank, interpreter in sorted(_by_rank.items(), reverse=True):
        for stage in interpreter.stages if bits >> rank & 1 else ():
            chains[stage] = functools.partial(interpreter.interpret, rest=chains.get(stage, _finish))
    return chains


def with_brought(brought: int) -> dict[str, Rest]:
    """This thread's stack, with the interpreters whose bits a call's tensors bring."""
    return _chains((state.switched_on | brought) & ~state.hidden) if brought else state.stack


def send(stage: Stage, target: Any, run: Callable[..., T], *args: Any, brought: int = 0) -> T:
    """`run(*args)`, by way of the stack."""
    rest = with_brought(brought).get(stage)
    return run(*args) if rest is None else rest(Call(stage, target, run, args, {}))


def interpreted(stage: Stage) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """A decorator that sends a function's calls through the stack, with its name as their target."""

    def decorate(run: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(run)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            if ANY_STACK and stage in state.stack:
                return state.stack[stage](Call(stage, run.__name__, run, args, kwargs))  # type: ignore[no-any-return]
            return run(*args, **kwargs)

        return call

    return decorate


def is_watched(brought: int = 0) -> bool:
    """Whether an interpreter must see each operator."""
    return bool((state.switched_on | brought) & ~state.hidden & _watchers)


def unwatched() -> _Using:
    """A context for work that is no part of the user's computation, such as printing."""
    return _Using(_hide, state.hidden | _watchers)
