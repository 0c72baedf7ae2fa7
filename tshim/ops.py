"""`torch.ops`: every operator and overload by namespace, called with its schema's own arguments."""

import enum as _enum
import functools as _functools
from typing import Any

from tshim._compat import extensions as _extensions
from tshim._compat.placeholders import placeholder as _placeholder
from tshim._core.packages import upward as _upward
from tshim._dispatch import dispatch as _dispatch
from tshim._dispatch import overrides as _overrides
from tshim._registry import definitions as _definitions
from tshim._registry import interfaces as _interfaces
from tshim._registry import table as _table
from tshim._registry.table import BY_BASE, Entry

# Only custom operators have these.
_CUSTOM_TAGS = """cudagraph_unsafe flexible_layout generated inplace needs_contiguous_strides needs_exact_strides
    needs_fixed_stride_order out out_variant pt2_compliant_tag view_copy nondeterministic_bitwise""".split()
_TAGS = {*_CUSTOM_TAGS, *(tag for entry in _table.entries() for tag in entry.tags)}
Tag = _enum.Enum("Tag", sorted(_TAGS), module="tshim")  # type: ignore[misc]
# `cond` and its kin are plain functions here, so nothing is one of these.
HigherOrderOperator = _placeholder("tshim._ops", "HigherOrderOperator")


class OpOverload:
    """One overload, such as `aten.add.Tensor`."""

    def __init__(self, packet: "OpOverloadPacket", entry: Entry) -> None:
        self.overloadpacket, self._entry, self._overloadname = packet, entry, entry.overload or "default"
        self.__name__ = f"{entry.base}.{self._overloadname}"
        self.namespace, self.tags = packet.namespace, [Tag[tag] for tag in entry.tags]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _overrides.offer(self, self._run, args, kwargs)

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        if bool in map(type, args):
            args = _bools_as_ints(self._entry, args)
        return _plain(self._entry, _dispatch.function_of(self._entry)(*args, **kwargs))

    @_functools.cached_property
    def _schema(self) -> Any:
        return _interfaces.FunctionSchema(self.namespace, self._entry)

    @property
    def _overloadpacket(self) -> "OpOverloadPacket":
        return self.overloadpacket

    @property
    def _opname(self) -> str:
        return self.overloadpacket.__name__

    @property
    def is_view(self) -> bool:
        """Whether the result shares memory with an argument, which is not written."""
        shared = (getattr(each, "alias_info", None) for each in self._schema.arguments)
        return any(shared) and not self._schema.is_mutable

    def decompose(self, *args: Any, **kwargs: Any) -> Any:
        """The call as other operators, or NotImplemented if this is one that dispatch modes see."""
        return _upward.decompose(self, args, kwargs)

    def name(self) -> str:
        return f"{self.namespace}::{self._entry.name}"

    def __str__(self) -> str:
        return f"{self.namespace}.{self.__name__}"

    def __repr__(self) -> str:
        return f"<OpOverload(op='{self.overloadpacket}', overload='{self._overloadname}')>"

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.overloadpacket, self._overloadname)


class OpOverloadPacket:
    """All the overloads of one name. A call picks the first that fits."""

    def __init__(self, base: str, entries: list[Entry], namespace: str = "aten") -> None:
        self.__name__, self._entries, self.namespace = base, entries, namespace
        self._call = _dispatch.function(base, self._entries, exact=True, public=False)
        for entry in self._entries:
            setattr(self, entry.overload or "default", OpOverload(self, entry))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _overrides.offer(self, self._run, args, kwargs)

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        return _plain(self._entries[0], self._call(*args, **kwargs))

    def overloads(self) -> list[str]:
        return [entry.overload or "default" for entry in self._entries]

    def __str__(self) -> str:
        return f"{self.namespace}.{self.__name__}"

    def __repr__(self) -> str:
        return f"<OpOverloadPacket(op='{self}')>"

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (globals()[self.namespace], self.__name__)


def _bools_as_ints(entry: Entry, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """An overload takes a bool for an int. Python's functions do not, as the bool may choose another overload."""
    ints = {n for n, argument in enumerate(entry.schema.arguments) if argument.type == "int"}
    return tuple(int(value) if type(value) is bool and n in ints else value for n, value in enumerate(args))


def _plain(entry: Entry, result: Any) -> Any:
    """Here a list of tensors is a list, and several results are a tuple with no names."""
    if not entry.schema.returns:
        return None
    if not isinstance(result, tuple):
        return result
    if [each.is_list for each in entry.schema.returns] == [True]:
        return list(result)
    return tuple(list(item) if isinstance(item, tuple) else item for item in result)


class _OpNamespace:
    """The operators under one name, such as `aten`."""


class _Namespace(_OpNamespace):
    def __getattr__(self, name: str) -> Any:
        if name not in BY_BASE:
            raise AttributeError(f"'_OpNamespace' 'aten' object has no attribute '{name}'")
        packet = vars(self)[name] = OpOverloadPacket(name, BY_BASE[name])
        return packet

    def __dir__(self) -> list[str]:
        return list(BY_BASE)

    def __reduce__(self) -> str:
        return "aten"


aten = _Namespace()


class _QuantizedNamespace(_OpNamespace):
    __name__ = "quantized"

    def __init__(self) -> None:
        from tshim._kinds.quantized.namespace import OPERATORS

        self._entries = OPERATORS

    def __getattr__(self, name: str) -> Any:
        if name not in self._entries:
            raise AttributeError(f"'_OpNamespace' 'quantized' object has no attribute '{name}'")
        packet = vars(self)[name] = OpOverloadPacket(name, self._entries[name], "quantized")
        return packet

    def __dir__(self) -> list[str]:
        return list(self._entries)

    def __reduce__(self) -> str:
        return "quantized"


class _CustomNamespace(_OpNamespace):
    """Holds the operators that `library` defines under one name, and those of a compiled extension."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> Any:
        namespace = vars(self).get("__name__", "")
        if namespace in _extensions.served and (entry := _definitions.extension(namespace, name)) is not None:
            return vars(self).setdefault(name, OpOverloadPacket(name, [entry], namespace))
        if (compiled := _extensions.find(namespace, name)) is not None:
            return compiled
        raise AttributeError(f"'_OpNamespace' '{vars(self).get('__name__')}' object has no attribute '{name}'")

    def __reduce__(self) -> str:
        return self.__name__


load_library, loaded_libraries = _extensions.load_library, _extensions.loaded


def __getattr__(name: str) -> Any:
    """As in PyTorch, every name is a namespace, which is empty until operators are defined in it."""
    if name.startswith("__"):
        raise AttributeError(f"module 'tshim.ops' has no attribute {name!r}")
    namespace = globals()[name] = _QuantizedNamespace() if name == "quantized" else _CustomNamespace(name)
    if name == "profiler":
        _upward.resolve("profiler_operators")
    elif name in ("c10d", "c10d_functional", "_c10d_functional"):
        _upward.resolve("collective_operators")
    elif name == "quantized_decomposed":
        _upward.resolve("decomposed_operators")
    return namespace
