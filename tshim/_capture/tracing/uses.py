"""What each instruction of watched code, and each call of trusted code, adds to the scope or makes an obstacle."""

from __future__ import annotations

import abc
import builtins
import inspect
import logging
import sys
import types
from collections.abc import Iterable
from types import FrameType
from typing import TYPE_CHECKING, Any

from tshim._capture.tracing import trust
from tshim._capture.tracing.holders import MISSING
from tshim._capture.tracing.instructions import Use, formatted_attributes
from tshim._capture.tracing.mutations import MUTATORS
from tshim._capture.tracing.numbers import Live
from tshim._capture.tracing.reached import ATOMS
from tshim._capture.tracing.trust import Origin, home_of, origin_of
from tshim._core.tensor import Tensor

if TYPE_CHECKING:
    from tshim._capture.tracing.witness import Witness

# Builtins that take a name or an object to look into. The code is handed a twin of each, which tells the witness.
_REFLECTIVE = {name: vars(builtins)[name] for name in ("delattr", "getattr", "hasattr", "id", "setattr", "vars")}
# `Module` keeps its members in three dicts, and otherwise uses `__dict__` only for the names that its caller used.
_MEMBERS, _TABLES = "tshim.nn.modules._module.members", "_parameters _buffers _modules _non_persistent_buffers_set"
_IS_INSTANCE, _IS_SUBCLASS = abc.ABCMeta.__instancecheck__.__code__, abc.ABCMeta.__subclasscheck__.__code__
IS_ENABLED = logging.Logger.isEnabledFor.__code__
_OF_SIGNATURES = "__defaults__", "__kwdefaults__", "__signature__", "__wrapped__"
_PLAIN = ATOMS | {dict, float, list, tuple}
_CODE = types.FunctionType, types.BuiltinFunctionType, types.MethodType, staticmethod, classmethod


class Uses:
    def __init__(self, witness: Witness) -> None:
        self.witness, self.traces = witness, witness.traces
        # Whether the user's code has named an optimizer's state.
        self.names_state = False
        # While the backward pass of a custom Function runs, which the eager one does only later.
        self.is_early = False
        # The offsets of the next instructions, if they read attributes of a module that have been followed already.
        self.resolved: tuple[int, ...] = ()
        # By their ids: the code that has run, and the code that this can make functions of.
        self._entered: set[int] = set()
        self._nested: set[int] = self.traces[1].witness.uses._nested if self.traces[1:] else set()
        self._done: set[tuple[int, int]] = set()

    def on_instruction(self, frame: FrameType, use: Use, origin: Origin) -> None:
        if use.offset in self.resolved:
            return
        self.resolved, mark = (), (id(frame.f_code), use.offset)
        if mark not in self._done or self.is_early:
            if getattr(self, f"_{use.kind}")(frame, use, origin) is None:
                self._done.add(mark)
            self.take_in()

    def on_watched_call(self, code: types.CodeType, home: Any) -> None:
        if id(code) not in self._entered:
            self._entered.add(id(code))
            self._nested.update(map(id, code.co_consts))
            self.witness.next.append(lambda: self._enter(code, home, origin_of(home)))

    def on_unwatched_call(self, frame: FrameType) -> None:
        """The user's code has called trusted code. These few functions read more than their arguments."""
        code = frame.f_code
        if code in (_IS_INSTANCE, _IS_SUBCLASS, IS_ENABLED):
            first, second = (frame.f_locals[name] for name in code.co_varnames[:2])
            asked = (second.__class__ if code is _IS_INSTANCE else second, first)
            for trace in self.traces:
                trace.scope.questions[
                    (first.isEnabledFor, (second,)) if code is IS_ENABLED else (issubclass, asked)
                ] = None
        elif frame.f_globals.get("__name__") == "inspect":
            self._name(_OF_SIGNATURES)
        elif code.co_qualname == "_ProtocolMeta.__instancecheck__":
            tables = list(map(vars, frame.f_locals[code.co_varnames[0]].__mro__))
            self._name(
                name for table in tables for name in (*table, *table.get("__annotations__", ())) if name[0] != "_"
            )
        else:
            return
        self.witness.next.append(self.take_in)

    # Each of the next methods is for one kind of instruction. It gives True if it must see that instruction again.

    def _load_global(self, frame: FrameType, use: Use, origin: Origin) -> bool:
        namespace, name, chain = frame.f_globals, use.name, use.detail
        if name not in namespace:
            if origin is Origin.USER:
                self._add_global(namespace, name)
            namespace = frame.f_builtins
            if name == "type" and origin is Origin.USER and self._may_see_stand_in(frame):
                self._refuse("it may ask for the `type` of a float that is an input of its program")
            if name == "locals":
                self._name(frame.f_code.co_freevars)
            if namespace.get(name) is _REFLECTIVE.get(name, MISSING):
                self._add_global(namespace, name, opens=False)
                return self._hand_twin(frame, name, origin)
        value = namespace.get(name, MISSING)
        if origin is Origin.OWN and not _is_guarded_for_own_code(value):
            if namespace is frame.f_globals and callable(value):
                self._add_global(namespace, name, opens=False)
            return True
        # Of a module whose attribute is read at once, no other attribute counts.
        while chain and _is_plain_module(value) and chain[0][1] in vars(value):
            self._add_global(namespace, name, opens=False)
            namespace, name, self.resolved = vars(value), chain[0][1], (*self.resolved, chain[0][0])
            value, chain = namespace[name], chain[1:]
            if origin is not Origin.OWN and name in trust.UNGUARDED_ATTRIBUTES:
                self._refuse(f"it uses `{name}`")
        if self.is_early and origin is Origin.USER and not _is_code(value, [name for _, name in chain]):
            self._refuse(f"a custom backward function reads `{name}`, which may change before it runs")
        if id(value) in self.traces[0].excused and origin is not Origin.OWN:
            self._refuse(f"it uses `{name}`")
        if chain and chain[0][1] in trust.REFLECTING:
            self._reflect([value])
            self._name([chain[0][1]])
            self.resolved += (chain[0][0],)
        self._add_global(namespace, name)
        return True

    def _may_see_stand_in(self, frame: FrameType) -> bool:
        reads_groups = self.traces[0].reached.hyperparameters and "lr" in frame.f_code.co_consts
        return bool(reads_groups) or Live in map(type, frame.f_locals.values())

    def _store_global(self, frame: FrameType, use: Use, origin: Origin) -> None:
        self._add_global(frame.f_globals, use.name)
        self._name([use.name], assigned=True)

    def _load_attribute(self, frame: FrameType, use: Use, origin: Origin) -> bool | None:
        self._name([use.name])
        self.names_state |= origin is not Origin.OWN and use.name in ("state", "state_dict")
        if use.name in MUTATORS and (use.detail or use.name != "__init__"):
            return self._store_item(frame, use, origin)
        if origin is Origin.USER and use.name in trust.UNGUARDED_ATTRIBUTES:
            self._refuse(f"it uses `{use.name}`")
        if use.name in ("format", "format_map") and origin is not Origin.OWN:  # tshim's templates name no attribute
            self._name(formatted_attributes(use.constant)) if use.constant else self._reflect([object])
        if use.name not in trust.REFLECTING or frame.f_globals.get("__name__") == _MEMBERS:
            return None
        values = list(frame.f_locals.values())
        self._name(
            (each for each in (*values, *frame.f_code.co_consts) if type(each) is str), use.name == "__setattr__"
        )
        if use.name == "__dict__":
            self._reflect([frame.f_locals.get(use.detail, object)])
        else:
            self._reflect_on_instances(values)
        return True

    def _store_attribute(self, frame: FrameType, use: Use, origin: Origin) -> None:
        if use.name in trust.UNGUARDED_ASSIGNMENTS:
            self._refuse(f"it assigns `{use.name}`")
        self._name([use.name], assigned=True)

    def _load_cell(self, frame: FrameType, use: Use, origin: Origin) -> None:
        if self.is_early and origin is Origin.USER and use.name in frame.f_code.co_freevars:
            if not _is_code(frame.f_locals.get(use.name), []):
                self._refuse(f"a custom backward function reads `{use.name}`, which may change before it runs")
        self._name([use.name])

    def _store_cell(self, frame: FrameType, use: Use, origin: Origin) -> None:
        self._name([use.name], assigned=use.name in frame.f_code.co_freevars)

    def _store_item(self, frame: FrameType, use: Use, origin: Origin) -> bool:
        for trace in self.traces:
            trace.effects.mutations.note(frame, use.detail, origin)
        return True

    def _match_class(self, frame: FrameType, use: Use, origin: Origin) -> None:
        self._name(["__match_args__"])
        self._reflect([object])

    def _import(self, frame: FrameType, use: Use, origin: Origin) -> None:
        level, names = use.detail
        package = str(frame.f_globals.get("__package__")).rsplit(".", level - 1)[0] if level else ""
        name = ".".join(filter(None, (package, use.name)))

        def after() -> None:
            self._add_global(sys.modules, name, opens=False)
            if not names:
                self._add_global(sys.modules, name.partition(".")[0])
            for each in names if name in sys.modules else ():
                self._add_global(vars(sys.modules[name]), each)
            self.take_in()

        if origin is not Origin.OWN:
            if self.is_early:
                self._refuse(f"a custom backward function imports `{name}`, which may change before it runs")
            self.witness.next.append(after)

    def _enter(self, code: types.CodeType, home: Any, origin: Origin) -> None:
        for trace in self.traces:
            trace.scope.codes[id(code)] = code
        self._name([code.co_name, *(_TABLES.split() if home == _MEMBERS else ())])
        if code.co_name == "__del__":
            self._refuse("it frees an object that has `__del__`")
        self.take_in()
        is_found = id(code) in self.traces[0].reached.closures or id(code) in self._nested
        if origin is Origin.USER and not is_found and {*code.co_freevars} - {"__class__"}:
            self._refuse(f"tshim calls `{code.co_name}` for it, whose closure it does not reach")

    def _hand_twin(self, frame: FrameType, name: str, origin: Origin) -> bool:
        """Have the next instruction load a twin of a builtin. Any other thread that gets hold of it notices nothing."""
        builtin, table, is_members = _REFLECTIVE[name], frame.f_builtins, frame.f_globals.get("__name__") == _MEMBERS

        def twin(*args: Any) -> Any:
            caller = sys._getframe(1)
            self.witness.report(lambda: self._on_builtin(name, args, origin, None if is_members else caller))
            return builtin(*args) if args or name != "vars" else caller.f_locals

        self.take_in()
        self.witness.next.append(lambda: table.__setitem__(name, builtin))
        table[name] = twin
        return True

    def _on_builtin(self, builtin: str, args: tuple[Any, ...], origin: Origin, caller: FrameType | None) -> None:
        name = str.__str__(args[1]) if len(args) > 1 and issubclass(type(args[1]), str) else None
        # tshim's own code takes ids only to tell objects apart within a call, but for a `GradScaler`, which keeps them.
        if builtin == "id" and (origin is Origin.USER or (caller and "GradScaler" in caller.f_code.co_qualname)):
            for trace in self.traces:
                trace.scope.pinned |= {id(args[0]): None} if trace.reached.place_of(args[0]) else {}
        if origin is Origin.USER and (name in trust.UNGUARDED_ATTRIBUTES or name in trust.UNGUARDED_ASSIGNMENTS):
            self._refuse(f"it uses `{name}`")
        if (builtin == "vars" and caller) or name == "__dict__":
            self._reflect(args[:1])
        elif name in trust.REFLECTING:
            self._reflect_on_instances([args[0], *(caller.f_locals.values() if caller else ())])
        self._name([name] if name else [], assigned=builtin in ("setattr", "delattr"))
        self.take_in()

    def _name(self, names: Iterable[str], assigned: bool = False) -> None:
        fresh = dict.fromkeys(names)
        for trace in self.traces:
            trace.scope.names |= fresh
            trace.scope.assigned |= fresh if assigned else {}

    def _reflect(self, values: Iterable[Any]) -> None:
        """Any attribute of these may be used, and so of any other instance of their classes. `object` is anything."""
        for value in values:
            is_instance = not issubclass(type(value), type | types.ModuleType)
            kind = type(value) if is_instance else value
            for trace in self.traces if type(value) is not object else ():
                trace.scope.reflected |= {
                    (id(kind), each): kind for each in ({True, False} if value is object else {is_instance})
                }

    def _reflect_on_instances(self, values: Iterable[Any]) -> None:
        skipped = type, types.ModuleType, types.FunctionType, Tensor
        self._reflect(each for each in values if type(each) not in _PLAIN and not issubclass(type(each), skipped))

    def _add_global(self, namespace: dict[str, Any], name: str, opens: bool = True) -> None:
        for trace in self.traces:
            trace.scope.add_global(namespace, name, opens)

    def take_in(self, cache: Any = None) -> None:
        for trace in self.traces:
            trace.take_in(cache)

    def _refuse(self, reason: str) -> None:
        self.traces[0].unguarded(reason)


def _is_guarded_for_own_code(value: Any) -> bool:
    """tshim's code is trusted with the runtime and with Python's library, but its tables and settings can change."""
    is_data = type(value) in ATOMS or isinstance(value, dict | list | set | tuple | float)
    return is_data or origin_of(home_of(value)) in (Origin.OWN, Origin.USER)


def _is_plain_module(value: Any) -> bool:
    """Whether the attributes are those in the dict. The root package has a class of its own, for `__name__` alone."""
    return type(value) is types.ModuleType or value is sys.modules["tshim"]


def _is_code(value: Any, attributes: list[str]) -> bool:
    """Whether a value, or else what these attributes of it lead to, is a function or a library's constant."""
    for name in attributes:
        if not isinstance(value, type | types.ModuleType):
            break
        value = inspect.getattr_static(value, name, MISSING)
    if isinstance(value, type | types.ModuleType):
        return origin_of(home_of(value)) is not Origin.USER
    return isinstance(value, _CODE) or trust.is_stateless(value)
