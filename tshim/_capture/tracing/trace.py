"""Running a function on stand-ins for its tensors, which only this thread sees, and undoing its effects."""

from __future__ import annotations

import contextlib
import contextvars
import gc
import random
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from tshim._capture.tracing import natives, opening
from tshim._capture.tracing.effects import Effects, NotYet, Prepared
from tshim._capture.tracing.inputs import Input
from tshim._capture.tracing.interpreter import TRACER
from tshim._capture.tracing.keys import Keys
from tshim._capture.tracing.numbers import Numbers
from tshim._capture.tracing.reached import ReachedState
from tshim._capture.tracing.regions import UNREAD, Region
from tshim._capture.tracing.trust import home_of, is_stateless
from tshim._capture.tracing.witness import Witness
from tshim._core.buffer import Buffer, MissingBuffer, TracedBuffer
from tshim._core.spec import Spec
from tshim._core.state import Unguarded, Untraceable, state
from tshim._core.storage import Storage
from tshim._core.tensor import RESHAPING, Tensor, stand_in
from tshim._execute.checks import TracedCheck
from tshim._execute.executables import is_wide
from tshim._tape import history
from tshim._tape.node import DEAD_END, AccumulateGrad, Edge, Grads, Node

T = TypeVar("T")

# A traced function changes shared Python objects until it is rolled back, so only one thread traces at a time.
WATCHING = threading.RLock()


class Restart(Untraceable):
    """The trace must start again with what it has learnt: its scope, and the storages to keep `whole`."""


class Boundary(Node):
    """Stands for the graph that made a captured tensor."""

    edges = (DEAD_END,)

    def apply(self, grads: Grads, needed: tuple[bool, ...]) -> Grads:
        raise Untraceable("its backward pass continues into a graph that was recorded outside it")


class Captured(NamedTuple):
    """A tensor from outside, the stand-in that the trace uses instead, and how each of the two began."""

    tensor: Tensor
    stand_in: Tensor
    storage: Storage
    spec: Spec
    offset: int
    edge: Edge | None
    is_view: bool
    grad: Tensor | None
    region: Region
    inner_offset: int
    inner_edge: Edge | None


_DISCARDED = MissingBuffer(RuntimeError, "this tensor was made while a compiled function was traced, and has no values")


class Tracing:
    """What the runtime asks of any trace. This one knows only the tensors made in it."""

    exports = False
    # Whether XLA may search for the fastest kernels.
    autotune = False
    # Whether its program calls Python on the way.
    pauses = False
    # Whether a call must wait for its checks on values, even on an accelerator.
    reads_checks_at_once = False

    def __init__(self) -> None:
        self.checks: list[TracedCheck] = []
        self.made: list[Storage] = []
        self.ran_backward = False
        self.outer: Tracing | None = state.trace
        self.caller_is_wide: bool = is_wide() if state.trace is None else state.trace.caller_is_wide

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        outer = state.grad_enabled
        try:
            with TRACER.using(self):
                yield
        finally:
            state.grad_enabled = outer

    def adopt(self, storage: Storage) -> None:
        storage.trace = self
        self.made.append(storage)

    def stand_in(self, tensor: Tensor) -> Tensor:
        return tensor

    def original(self, tensor: Tensor) -> Tensor:
        return tensor

    def touch(self, tensor: Tensor) -> Tensor:
        """The stand-in of a tensor that the trace is about to use. Like the methods below, it refuses a stranger."""
        tensor = self.stand_in(tensor)
        if tensor._storage.trace is not self:
            raise Unguarded("it uses a tensor that is not reachable from its arguments, closure or globals")
        return tensor

    read = write = needs_offset = touch

    def uses_grad(self, tensor: Tensor, reads: bool = True) -> Tensor:
        return self.touch(tensor)

    def unguarded(self, reason: str) -> None:
        """The function is about to do something that would not happen if its Python were skipped."""

    def may_prepare(self, table: dict[Any, Any]) -> bool:
        return False

    def discard(self) -> None:
        """Take the tracers out of the tensors made here, in case one was kept somewhere unseen."""
        if state.trace is self:  # Ctrl-C came as the trace began or ended
            TRACER.set(self.outer)
        for storage in self.made:
            if type(storage.buffer) is TracedBuffer:
                storage.buffer = _DISCARDED
            storage.trace = None
        self.made, self.checks = [], []


class Trace(Tracing):
    """A trace of a function that reaches the state in `reached`, which grows as more of its code is seen."""

    def __init__(self, reached: ReachedState, whole: set[int]) -> None:
        super().__init__()
        self.reached, self.scope, self.whole = reached, reached.scope, whole
        # By the id of the tensor from outside, and by that of its stand-in.
        self.captured: dict[int, Captured] = {}
        self._originals: dict[int, Tensor] = {}
        self.regions: dict[int, Region] = {}
        self.numbers = Numbers()
        self.keys = Keys()
        # Whether it read a `.grad` that it had not set, and the ids of the tensors whose `.grad` it set.
        self.grads_read = False
        self.grads_set: set[int] = set()
        # For each storage that the trace made and then wrote: what it held before.
        self.first_values: dict[Storage, Buffer] = {}
        self.effects = Effects(reached, self.numbers, self.regions)
        self.witness: Witness = Witness([self, *(self.outer.witness.traces if isinstance(self.outer, Trace) else ())])
        # Whether `for_real` is open.
        self.is_paused = False
        self.prepared = Prepared()
        # By their ids, the unguarded objects that it was allowed to use.
        self.excused: dict[int, Any] = {}
        self._tensors = 0
        self._must_restart = False

    def watch(self, function: Callable[[], T]) -> T:
        """Run the user's code, on a copy of the context variables, and with no finalizer of other code's garbage."""

        def run() -> T:
            self.take_in(always=True)
            result = self.witness.watch(function)
            self.take_in()
            if any(holder.owner is natives.value_of for holder, _, _ in self.effects.changes()):
                self.unguarded("it leaves a context variable changed")
            return result

        collects = gc.isenabled()
        gc.disable()
        try:
            with WATCHING:
                result = contextvars.copy_context().run(run)
        finally:
            if collects:
                gc.enable()
        if (reason := self.effects.unrepeatable()) is not None:
            self.unguarded(reason, varies="NumPy" in reason)
        return result

    def take_in(self, cache: Any = None, always: bool = False) -> None:
        """Walk what the scope has come to name, and what a cache now holds. Put stand-ins in whatever that finds."""
        reached = self.reached
        if self._must_restart:
            raise Restart
        if cache is not None:
            reached.walk(opening.entries_of(reached, cache, renew=True))
        if not (reached.follow_scope() or always or cache or len(reached.tensors) > self._tensors):
            return
        if self.effects.is_too_late():
            self._must_restart = True
            raise Restart
        self.effects.take_in()
        fresh, self._tensors = reached.tensors[self._tensors :], len(reached.tensors)
        for tensor in fresh:
            self._capture(tensor)
        found, reached.unguarded = reached.unguarded, []
        for value in found:
            varies = hasattr(type(value), "__next__") or isinstance(value, _VARYING) or "random" in str(home_of(value))
            self.unguarded(f"it uses {_describe(value)}", varies and not hasattr(value, "fileno"))
            self.excused[id(value)] = value

    def unguarded(self, reason: str, varies: bool = False) -> None:
        """With `varies`, the function would give other values on each call."""
        if self.witness.vouching is None:
            raise Unguarded(reason)

    @contextlib.contextmanager
    def for_real(self, undo: Prepared | None = None) -> Iterator[None]:
        """Run code outside the trace: on real tensors, unwatched, and for good unless the caller keeps `undo`."""
        before = self.is_paused, self.numbers.open
        self.is_paused, self.numbers.open = True, False
        try:
            with self.effects.keeping(Prepared() if undo is None else undo) as altered:
                with TRACER.using(None), jax.core.eval_context(), jax.enable_x64(self.caller_is_wide):
                    yield
        finally:
            self.is_paused, self.numbers.open = before
        # The trace may have read the old values.
        self._must_restart |= bool(altered) and undo is None

    @contextlib.contextmanager
    def ahead_of_time(self, context: Any) -> Iterator[None]:
        """For a backward pass that eager code would run later. With the user's `context`, it may read only that."""
        if context is not None:
            held = ReachedState(self.scope, self.reached)
            held.walk(value for name, value in vars(context).items() if name != "_node")
            found = (self.reached.objects[p.position] for p in held.repeated if p.level == 0 and not p.is_tensor)
            if not all(isinstance(each, type | types.FunctionType | tuple) or is_stateless(each) for each in found):
                self.unguarded("a custom backward function is left an object that may change before it runs")
        uses = self.witness.uses
        outer, uses.is_early = uses.is_early, context is not None
        try:
            yield
        finally:
            uses.is_early = outer

    def may_prepare(self, table: dict[Any, Any]) -> bool:
        """Whether an optimizer's state can be made ahead of its first step, since no one else has looked at it."""
        place = self.reached.place_of(table)
        is_private = place is not None and place not in self.reached.repeated and not self.witness.uses.names_state
        return is_private and self.outer is None

    @contextlib.contextmanager
    def prepare(self) -> Iterator[None]:
        with self.for_real(self.prepared):
            yield
        self.take_in(always=True)

    def _capture(self, tensor: Tensor) -> None:
        if id(tensor) in self.captured or id(tensor) in self._originals:
            return
        if tensor._storage.trace is self:
            raise Restart  # the scope has grown to a place that was already written
        with TRACER.using(self.outer):
            source, edge = stand_in(tensor), history.edge_of(tensor)
        whole = id(source._storage) in self.whole
        owner = id(source._storage if whole else tensor)
        if owner not in self.regions:
            self.regions[owner] = Region(source, whole)
            self.regions[owner].trace = self
        region, own = self.regions[owner], object.__new__(Tensor)
        region.members.append(tensor)
        own._spec, own._storage, own._counter, own._offset = source._spec, region, region, source._offset * whole
        own._edge, own._view, own._grad = edge, None, getattr(source, "_grad", None)
        if edge is not None and edge is not DEAD_END:
            own._edge = AccumulateGrad(tensor) if type(edge[0]) is AccumulateGrad else Boundary(), 0
            if edge is getattr(source, "_accumulator", None):
                own._accumulator = own._edge
        outside = tensor._storage, source._spec, source._offset, edge, source._view is not None, own._grad
        self.captured[id(tensor)] = Captured(tensor, own, *outside, region, own._offset, own._edge)
        self._originals[id(own)] = tensor
        if own._grad is not None:
            self._capture(own._grad)

    def stand_in(self, tensor: Tensor) -> Tensor:
        found = self.captured.get(id(tensor))
        return tensor if found is None else found.stand_in

    def original(self, tensor: Tensor) -> Tensor:
        return self._originals.get(id(tensor), tensor)

    def read(self, tensor: Tensor) -> Tensor:
        tensor = self.touch(tensor)
        if type(region := tensor._storage) is Region and region.buffer is UNREAD:
            region.buffer = TracedBuffer(self.open(region))
        return tensor

    def open(self, region: Region) -> Any:
        if not self.numbers.takes_inputs:
            raise Untraceable("a custom backward function reads a tensor that the forward pass did not")
        region.source = Input(region.spec.physical, region.spec.numpy)
        return region.source.tracer

    def write(self, tensor: Tensor) -> Tensor:
        tensor = self.touch(tensor)
        if tensor._storage.buffer.pinned:
            raise Untraceable("it writes to a tensor that it made from a NumPy array")
        if type(tensor._storage) is Region:
            tensor._storage.written = True
        else:
            self.first_values.setdefault(tensor._storage, tensor._storage.buffer)
        return tensor

    def needs_offset(self, tensor: Tensor) -> Tensor:
        tensor = self.touch(tensor)
        if type(region := tensor._storage) is Region:
            region.aliased = True
            if not region.whole and region.real.nbytes != region.nbytes:
                self.whole.add(id(region.real))
                raise Restart
            region.whole = True
        return tensor

    def uses_grad(self, tensor: Tensor, reads: bool = True) -> Tensor:
        tensor = self.touch(tensor)
        if (original := self._originals.get(id(tensor))) is not None:
            self.grads_read |= reads and id(original) not in self.grads_set
            self.grads_set |= set() if reads else {id(original)}
        return tensor

    def hooks_into(self, node: Node) -> None:
        if any(each.inner_edge and each.inner_edge[0] is node for each in self.captured.values()):
            raise Untraceable("it adds a hook to a tensor from outside it")

    def read_array(self, array: np.ndarray[Any, Any]) -> None:
        if any(isinstance(each, np.ndarray) and np.may_share_memory(array, each) for each in self.excused.values()):
            raise Untraceable("it makes a tensor from a large NumPy array, whose values would become constants")

    def offset_modulo(self, tensor: Tensor, modulus: int) -> int:
        """The remainder of a tensor's storage offset. Unlike `needs_offset`, this ties the program to no more."""
        tensor = self.touch(tensor)
        region, start = tensor._storage, 0
        if type(region) is Region and not region.whole:
            scale = region.initial.dtype.itemsize
            start = self.captured[id(region.members[0])].offset * scale // tensor.dtype.itemsize
            region.alignment = max(region.alignment, -(-modulus * tensor.dtype.itemsize // scale))
        return (start + tensor._offset) % modulus

    def check_aliases(self) -> None:
        """Start again if a write went to one region, and another of the same storage was used."""
        used: dict[int, list[Region]] = {}
        for region in self.regions.values():
            if region.used:
                used.setdefault(id(region.real), []).append(region)
        clashes = {key for key, group in used.items() if len(group) > 1 and any(each.written for each in group)}
        if clashes:
            self.whole |= clashes
            raise Restart

    def check_undisturbed(self) -> None:
        """A program is filed under its tensors as they are after the trace, so they must be as they were before."""
        for each in self.captured.values():
            tensor, used = each.tensor, each.region.used
            moved = tensor._spec is not each.spec or history.edge_of(tensor) is not each.edge
            if (moved and used) or (self.grads_read and getattr(tensor, "_grad", None) is not each.grad):
                raise NotYet("another thread changed one of its tensors while it was traced")

    def roll_back(self) -> None:
        self.effects.roll_back()
        for each in self.captured.values():
            if each.tensor._storage is not each.storage and each.tensor._storage.buffer is RESHAPING:
                each.tensor._spec, each.tensor._storage = each.spec, each.storage
        self.numbers.open = False

    def discard(self) -> None:
        super().discard()
        # Without this cycle, all that it reached is let go of with it, and waits for no collection of garbage.
        self.first_values = {}
        self.witness.traces.clear()
        for region in self.regions.values():
            region.buffer, region.trace = _DISCARDED, None
            del region.real, region.members


_VARYING = random.Random, type(threading.Lock())


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return "a large NumPy array, or one of objects"
    if callable(value) and isinstance(name := getattr(value, "__name__", None), str):
        return f"`{name}`"
    return (
        "an iterator" if hasattr(type(value), "__next__") else f"an object of the native class `{type(value).__name__}`"
    )
