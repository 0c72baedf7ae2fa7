"""A pickle interpreter that imports and calls nothing by itself. Subclasses decide what names and calls mean."""

import _compat_pickle
import pickletools
from collections.abc import Iterator
from pickle import UnpicklingError
from typing import Any

_LITERALS = frozenset(
    "INT BININT BININT1 BININT2 LONG LONG1 LONG4 FLOAT BINFLOAT NONE UNICODE BINUNICODE SHORT_BINUNICODE BINUNICODE8 "
    "BINBYTES SHORT_BINBYTES BINBYTES8 BYTEARRAY8".split()
)
_EMPTY = {"EMPTY_TUPLE": tuple, "EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
_SHORT_TUPLES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


def _malformed(cause: str) -> UnpicklingError:
    return UnpicklingError(f"the checkpoint is truncated or damaged: {cause[:200]}")


def _opcodes(stream: Any) -> Iterator[tuple[pickletools.OpcodeInfo, Any, Any]]:
    try:
        yield from pickletools.genops(stream)
    except (ValueError, DeprecationWarning) as error:
        raise _malformed(f"its pickle cannot be decoded ({str(error)[:150]})") from None


def _full_name(module: Any, name: Any) -> str:
    """With the names of Python 2, which protocol 2 still writes, brought up to date."""
    if type(module) is not str or type(name) is not str:
        raise TypeError("a name must be a string")
    renamed = _compat_pickle.IMPORT_MAPPING.get(module, module), name
    return ".".join(_compat_pickle.NAME_MAPPING.get((module, name), renamed))


class Machine:
    """Runs one pickle. `stream` is its bytes, or a file that bounds its reads."""

    def __init__(self, stream: Any, encoding: str = "utf-8", errors: str = "strict") -> None:
        self._stream, self._encoding, self._errors = stream, encoding, errors
        self._stack: list[Any] = []
        self._outer: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        # How many bytes of the stream came before the instruction that is running.
        self.position = 0

    def lookup(self, name: str) -> Any:
        raise NotImplementedError

    def call(self, function: Any, args: Any, new: bool = False, kwargs: Any = None) -> Any:
        """`function(*args)`, or with `new` an instance of that class that is not initialised."""
        raise NotImplementedError

    def build(self, obj: Any, state: Any) -> None:
        raise NotImplementedError

    def extend(self, obj: Any, kind: type, items: list[Any]) -> None:
        """Add to a list or a set, or add keys and values in turn to a dict."""
        raise NotImplementedError

    def persistent_load(self, reference: Any) -> Any:
        raise _malformed("it refers to a storage outside its main pickle")

    def other(self, opcode: pickletools.OpcodeInfo, arg: Any) -> None:
        """An instruction that Python 3 does not write by default."""
        raise UnpicklingError(f"Weights only load failed: the pickle instruction {opcode.name} is not allowed")

    def run(self) -> Any:
        for opcode, arg, position in _opcodes(self._stream):
            self.position = position
            if opcode.name == "BINPERSID" and self._stack:
                # Errors from here are the disk's or `map_location`'s, and pass unchanged.
                self._stack[-1] = self.persistent_load(self._stack[-1])
                continue
            try:
                if opcode.name == "STOP":
                    return self._stack.pop()
                self._step(opcode, arg)
            except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
                raise _malformed(f"{opcode.name} at byte {self.position} of its pickle failed: {error}") from error

    def _marked(self) -> list[Any]:
        items, self._stack = self._stack, self._outer.pop()
        return items

    def _last(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _step(self, opcode: pickletools.OpcodeInfo, arg: Any) -> None:
        name, stack = opcode.name, self._stack
        match name:
            case _ if name in _LITERALS:
                stack.append(arg)
            case "BINPUT" | "LONG_BINPUT" | "PUT" | "MEMOIZE":
                self._memo[len(self._memo) if arg is None else arg] = stack[-1]
            case "BINGET" | "LONG_BINGET" | "GET":
                stack.append(self._memo[arg])
            case "MARK":
                self._outer.append(stack)
                self._stack = []
            case "TUPLE" | "LIST":
                items = self._marked()
                self._stack.append(tuple(items) if name == "TUPLE" else items)
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._last(_SHORT_TUPLES[name])))
            case "EMPTY_TUPLE" | "EMPTY_LIST" | "EMPTY_DICT" | "EMPTY_SET":
                stack.append(_EMPTY[name]())
            case "NEWTRUE" | "NEWFALSE":
                stack.append(name == "NEWTRUE")
            case "REDUCE" | "NEWOBJ":
                function, args = self._last(2)
                stack.append(self.call(function, args, new=name == "NEWOBJ"))
            case "NEWOBJ_EX":
                cls, args, kwargs = self._last(3)
                stack.append(self.call(cls, args, True, kwargs))
            case "BUILD":
                self.build(stack[-2], stack.pop())
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._last(1) if name == "APPEND" else self._marked()
                self.extend(self._stack[-1], set if name == "ADDITEMS" else list, items)
            case "SETITEM" | "SETITEMS":
                items = self._last(2) if name == "SETITEM" else self._marked()
                self.extend(self._stack[-1], dict, items)
            case "DICT":
                items = self._marked()
                self._stack.append({})
                self.extend(self._stack[-1], dict, items)
            case "FROZENSET":
                items = self._marked()
                self._stack.append(self.call(frozenset, (items,)))
            case "GLOBAL":
                stack.append(self.lookup(_full_name(*arg.split(" ", 1))))
            case "STACK_GLOBAL":
                stack.append(self.lookup(_full_name(*self._last(2))))
            case "STRING" | "BINSTRING" | "SHORT_BINSTRING":
                data = arg.encode("latin-1")
                stack.append(data if self._encoding == "bytes" else data.decode(self._encoding, self._errors))
            case "POP" if stack:
                stack.pop()
            case "POP" | "POP_MARK":
                self._marked()
            case "PROTO" | "FRAME":
                pass
            case _:
                self.other(opcode, arg)


class Skimmer(Machine):
    """Builds nothing but literals and tuples. It notes the names that a pickle uses, and the storages."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream, "latin-1")
        self.names: set[str] = set()
        self.references: list[Any] = []

    def lookup(self, name: str) -> str:
        self.names.add(name)
        return name

    def call(self, function: Any, args: Any, new: bool = False, kwargs: Any = None) -> None:
        return None

    def build(self, obj: Any, state: Any) -> None:
        pass

    def extend(self, obj: Any, kind: type, items: list[Any]) -> None:
        pass

    def persistent_load(self, reference: Any) -> None:
        self.references.append(reference)

    def other(self, opcode: pickletools.OpcodeInfo, arg: Any) -> None:
        if opcode.name == "INST":
            self.lookup(_full_name(*arg.split(" ", 1)))
        elif opcode.name.startswith("EXT"):
            self.lookup(f"copyreg extension {arg}")
        if opcode.name == "DUP":
            self._stack.append(self._stack[-1])
            return
        if pickletools.markobject in opcode.stack_before:
            self._marked()
        else:
            self._last(len(opcode.stack_before))
        self._stack.extend([None] * len(opcode.stack_after))
