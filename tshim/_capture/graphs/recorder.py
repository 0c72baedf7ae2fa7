"""Running code eagerly while writing down its operator calls, and what Python learnt about its tensors."""

from __future__ import annotations

import hashlib
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any, NoReturn

from tshim._capture.graphs.graph import Node, NotRecordable, Ref, map_leaves
from tshim._capture.graphs.interpreter import RECORDING
from tshim._capture.graphs.numbers import Number, plain
from tshim._capture.graphs.replay import QUERIES, operator_name
from tshim._core.buffer import Array, Buffer, DeviceBuffer, HostBuffer
from tshim._core.mistakes import PACKAGE
from tshim._core.spec import Spec
from tshim._core.state import state
from tshim._core.storage import Storage
from tshim._core.tensor import Tensor
from tshim._dispatch import dispatch
from tshim._execute.padding.buffers import unpad
from tshim._registry import aten
from tshim._registry.table import Entry

_PLUMBING = tuple(PACKAGE + name for name in ("_capture", "_core", "_dispatch", "_execute", "_tape", "_tensor"))
_CONTROL_FLOW = PACKAGE + os.path.join("_higher_order_ops", "__init__.py")


class Constants:
    """The tensors that code uses although they are neither inputs nor a module's. Several recordings can share them."""

    def __init__(self, taken: Any = ()) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._names: dict[Any, str] = {}
        self._taken = taken

    def name_of(self, tensor: Tensor, literal: bool) -> str:
        """A literal, which the code makes anew on each call, is known by its values."""
        key = (tensor._spec, hashlib.sha256(tensor._host().tobytes()).digest()) if literal else id(tensor)
        if key not in self._names:
            name = f"_constant{len(self.tensors)}"
            while name in self._taken:
                name += "_"
            self._names[key], self.tensors[name] = name, aten.clone(tensor.detach()) if literal else tensor
        return self._names[key]


class _Kept:
    """A tensor from outside as it was, to be put back. Holding its buffer makes any write go to a copy."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.storage, self.version = tensor, tensor._storage, tensor._version
        self.fields = tensor._spec, tensor._storage, tensor._offset, tensor._counter, tensor._edge, tensor._view
        self.buffer, self.spec = self.storage.buffer, self.storage.spec
        self.values = self.buffer.array.copy() if self.buffer.pinned else None

    def restore(self) -> None:
        tensor, storage = self.tensor, self.storage
        tensor._spec, tensor._storage, tensor._offset, tensor._counter, tensor._edge, tensor._view = self.fields
        tensor._counter.version = self.version
        storage.buffer, storage.spec = self.buffer, self.spec
        if self.values is not None and self.buffer.array.flags.writeable:
            self.buffer.array[...] = self.values


class _Recorded(Buffer):
    """Wraps the buffer of a tensor that a recorder follows, so that no read of its values passes for a constant."""

    __slots__ = ("inner", "recorder")

    def __init__(self, inner: Buffer, recorder: Recorder) -> None:
        self.inner, self.recorder = inner, recorder

    def _read(self) -> Buffer:
        recorder = self.recorder
        if recorder.open and threading.get_ident() != recorder.thread:
            recorder.failure = recorder.failure or "the model cannot be recorded: it computes in another thread"
        elif recorder.open and state.recorder is recorder and "access" in state.stack and state.trace is None:
            recorder.refuse_access()
        return self.inner

    array = value = property(lambda self: self._read().array)  # type: ignore[assignment]
    on_host = property(lambda self: self.inner.on_host)  # type: ignore[assignment]
    is_plain = True

    def host(self, spec: Spec) -> Array:
        return self._read().host(spec)

    def is_exclusive(self) -> bool:
        return False


class Recorder:
    """One path through the code. `forced` gives the outcomes of its first decisions, whatever they really are.

    The decisions are those of `cond` and `while_loop` and, with `every_branch`, those of the user's own code.
    """

    def __init__(
        self, constants: Constants, every_branch: bool = False, forced: Sequence[bool] = (), limit: int | None = None
    ) -> None:
        self.constants, self.forced, self.limit = constants, forced, limit
        self.deciders = (_CONTROL_FLOW, "") if every_branch else (_CONTROL_FLOW,)
        self.nodes: list[Node] = []
        self.decisions: list[bool] = []
        self.open, self.thread = True, threading.get_ident()
        self.failure: str | None = None
        # These hold their tensors, so that no id is used twice.
        self.known: dict[int, tuple[Tensor, Ref]] = {}
        self.literals: set[Storage] = set()
        self.kept: list[_Kept] = []
        self.written: set[int] = set()
        self._borrowed: set[Storage] = set()
        self._derived: dict[str, Ref] = {}
        self._guarded: dict[Ref, Any] = {}

    def refuse(self, what: str) -> NoReturn:
        self.failure = self.failure or f"the model cannot be recorded: it {what} (at {_source()[0]})"
        raise NotRecordable(self.failure)

    def refuse_access(self) -> NoReturn:
        self.refuse(f"reaches a tensor's memory or history through `{_source()[2]}`, which is no operator")

    def name(self, tensor: Tensor, ref: Ref) -> Tensor:
        self.known[id(tensor)], storage = (tensor, ref), tensor._storage
        if storage.buffer.padding:
            unpad(storage)
        if type(storage.buffer) in (HostBuffer, DeviceBuffer) and storage not in self._borrowed:
            storage.buffer = _Recorded(storage.buffer, self)
        return tensor

    def borrow(self, tensor: Tensor, ref: Ref) -> Tensor:
        """Take in a tensor that outlives the call."""
        if id(tensor) not in self.known:
            with RECORDING.using(None):
                self.kept.append(_Kept(tensor))
            self._borrowed.add(tensor._storage)
            self.name(tensor, ref)
        return tensor

    def ref_of(self, tensor: Tensor) -> Ref:
        if id(tensor) not in self.known:
            if type(buffer := tensor._storage.buffer) is _Recorded and buffer.recorder is self:
                self.refuse("uses a view that another thread made, or a tensor that no operator gave it")
            is_literal = tensor._storage in self.literals
            with RECORDING.using(None):
                path = self.constants.name_of(tensor, is_literal)
            if is_literal:
                self.name(tensor, self.add("aten.clone.default", {"self": Ref(f"@{path}")}))
            else:
                self.borrow(tensor, Ref(f"@{path}"))
        return self.known[id(tensor)][1]

    def argument(self, value: Any) -> Any:
        if type(value) is Number:
            return value.ref if value.recorder is self else value.value
        return self.ref_of(value) if isinstance(value, Tensor) else value

    def add(self, op: str, args: dict[str, Any], **options: Any) -> Ref:
        if self.limit is not None and len(self.nodes) > self.limit:
            self.refuse("does not come to an end")
        self.nodes.append(Node("" if op in ("guard", "return") else f"%{len(self.nodes)}", op, args, **options))
        return Ref(self.nodes[-1].name)

    def derive(self, op: str, args: dict[str, Any]) -> Ref:
        """A node without effects, which is added only once."""
        key = f"{op}{args}"
        if key not in self._derived:
            self._derived[key] = self.add(op, args)
        return self._derived[key]

    def guard(self, ref: Ref, value: Any) -> Any:
        if ref not in self._guarded:
            self._guarded[ref] = value
            self.add("guard", {"value": ref, "equals": value}, source=_source()[0])
        return self._guarded[ref]

    def decide(self, ref: Ref, outcome: bool) -> bool:
        """Guard a truth value, on which the user's code may branch."""
        if ref not in self._guarded and _source()[1] in self.deciders:
            position = len(self.decisions)
            outcome = self.forced[position] if position < len(self.forced) else outcome
            self.decisions.append(outcome)
        return bool(self.guard(ref, outcome))

    def ask(self, fact: str, tensor: Tensor, **args: Any) -> tuple[Ref, Any]:
        ref = self.derive(f"query.{fact}", {"self": self.ref_of(tensor), **args})
        with RECORDING.using(None):
            return ref, QUERIES[fact](tensor, **args)

    def fact(self, fact: str, tensor: Tensor, **args: Any) -> Any:
        """The answer to a question, which must be the same whenever the graph runs."""
        return self.guard(*self.ask(fact, tensor, **args))

    def number(self, fact: str, tensor: Tensor, **args: Any) -> Any:
        """The answer to a question, which is worked out anew whenever the graph runs."""
        return Number(self, *self.ask(fact, tensor, **args))

    def call(self, entry: Entry, args: dict[str, Any]) -> Any:
        recorded = {name: map_leaves(value, self.argument) for name, value in args.items()}
        real = {name: map_leaves(value, plain) for name, value in args.items()}
        operands: list[Any] = []
        map_leaves(list(real.values()), operands.append)
        written: list[Any] = []
        map_leaves([real.get(each.name) for each in entry.schema.arguments if each.written], written.append)
        with RECORDING.using(None):
            try:
                result = dispatch.function_of(entry)(**real)
            except Exception as error:
                self.failure = self.failure or f"the model cannot be recorded: it catches the error {error!r}"
                raise
            self.written.update(id(tensor._storage) for tensor in written if isinstance(tensor, Tensor))
        modes = {"no_grad": not state.grad_enabled, "autocast": state.autocast}
        ref = self.add(operator_name(entry), recorded, source=_source()[0], **modes)
        passed_on = {id(each) for each in operands} - {id(each) for each in written}
        return self._result(result, ref, passed_on, [each.is_list for each in entry.schema.returns] == [True])

    def _result(self, result: Any, ref: Ref, passed_on: set[int], any_length: bool) -> Any:
        if isinstance(result, Tensor):
            if id(result) in passed_on:
                # `contiguous` or `to` gave its operand back, but may copy another input: keep the two apart.
                with RECORDING.using(None):
                    result = aten.alias(result)
            return self.name(result, ref)
        if isinstance(result, (tuple, list)):
            if any_length:
                self.guard(self.derive("query.len", {"self": ref}), len(result))
            refs = [self.derive("getitem", {"self": ref, "index": n}) for n in range(len(result))]
            return type(result)([self._result(*pair, passed_on, True) for pair in zip(result, refs, strict=True)])
        if type(result) in (int, float, complex):
            return Number(self, ref, result)
        return None if result is None else self.decide(ref, result) if type(result) is bool else self.guard(ref, result)

    def shared_writes(self) -> list[str]:
        """The outside tensors that were written although another of them is on the same memory."""
        changed = self.written | {id(each.storage) for each in self.kept if each.fields[3].version != each.version}
        storages = [id(each.storage) for each in self.kept if id(each.storage) in changed]
        shared = {storage for storage in storages if storages.count(storage) > 1}
        return [repr(each.fields[0]) for each in self.kept if id(each.storage) in shared]

    def close(self) -> None:
        self.open = False
        for each in self.kept:
            each.restore()
        for tensor, _ in self.known.values():
            if type(buffer := tensor._storage.buffer) is _Recorded:
                tensor._storage.buffer = buffer.inner
        self.known, self.literals, self.kept, self._borrowed = {}, set(), [], set()


def _source() -> tuple[str, str, str]:
    """The user's line that is running, the public file of tshim's that it got here by, if any, and what it called."""
    frame: Any = sys._getframe()
    through = called = ""
    while frame.f_back is not None and (code := frame.f_code).co_filename.startswith(PACKAGE):
        through = through or ("" if code.co_filename.startswith(_PLUMBING) else code.co_filename)
        called, frame = called if code.co_name in ("call", "offer", "interpret") else code.co_name, frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}", through, called
