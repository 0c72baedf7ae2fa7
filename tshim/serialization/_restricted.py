"""The unpickler of `weights_only=True`.

Allowing a name is not enough: `bytearray(10**12)` is a call to an allowed class. So each standard name takes only the
arguments that a pickler would give it, and whatever copies or hashes data is paid for from a budget that grows with the
number of bytes read.
"""

import codecs
from collections import Counter, OrderedDict
from pickle import UnpicklingError
from typing import Any

import tshim
from tshim import _utils
from tshim._core.tensor import Tensor
from tshim._registry.results import NamedResult
from tshim.serialization import _allowed
from tshim.serialization._machine import Machine
from tshim.serialization._pickler import _get_layout

# Items that may be copied or hashed: so many for each byte of the pickle, and so many more.
ITEMS_PER_BYTE, FREE_ITEMS = 8, 1 << 16
# Python hashes a tuple by recursion in C, with no check of the depth.
MAX_KEY_DEPTH = 64


def _refuse(what: str) -> UnpicklingError:
    return UnpicklingError(
        f"Weights only load failed: {what}. If you trust the file, load it with weights_only=False, which lets it run "
        "any code."
    )


class RestrictedUnpickler(Machine):
    def __init__(self, stream: Any, encoding: str = "utf-8", errors: str = "strict") -> None:
        super().__init__(stream, encoding, errors)
        self._added = _allowed.added()
        self._trusted = {id(obj) for obj in self._added.values()}
        self._looked_up: dict[int, str] = {}
        self._spent = 0

    def _spend(self, items: int) -> None:
        self._spent += items
        if self._spent > FREE_ITEMS + ITEMS_PER_BYTE * self.position:
            raise _refuse("the file makes far more data than it holds")

    def _check_key(self, key: Any, depth: int = 0) -> None:
        self._spend(1 + key.bit_length() // 64 if type(key) is int else 1)
        if isinstance(key, (tuple, frozenset)):
            if depth > MAX_KEY_DEPTH:
                raise _refuse(f"a key of a dict or set is nested more than {MAX_KEY_DEPTH} deep")
            for part in key:
                self._check_key(part, depth + 1)

    def lookup(self, name: str) -> Any:
        found = self._added[name] if name in self._added else _allowed.standard(name)
        if found is None:
            name = name[:200]
            raise _refuse(
                f"Unsupported global: GLOBAL {name} was not an allowed global by default. To allow it, call "
                f"torch.serialization.add_safe_globals([{name}]), or load inside torch.serialization.safe_globals"
            )
        if name == _allowed.JAGGED_HINT:
            self._trusted.add(id(found))
        self._looked_up[id(found)] = name
        return found

    def call(self, function: Any, args: Any, new: bool = False, kwargs: Any = None) -> Any:
        if type(args) is not tuple or not (kwargs is None or type(kwargs) is dict):
            raise TypeError("the arguments of a call must be a tuple")
        self._spend(len(args))
        if id(function) in self._trusted:
            if isinstance(function, type) and issubclass(function, NamedResult):
                return function(args[0])
            return function.__new__(function, *args, **(kwargs or {})) if new else function(*args)
        if kwargs is not None or not self._is_harmless(function, args):
            name = self._looked_up.get(id(function), f"a {type(function).__name__}")
            kinds = ", ".join(type(arg).__name__ for arg in args[:8])
            raise _refuse(f"the file calls {name} with ({kinds}), which no saved object does")
        return function(*args)

    def _is_harmless(self, function: Any, args: tuple[Any, ...]) -> bool:
        """Whether a call to a standard name has the form that a pickler writes. Its cost is paid here."""
        kinds = tuple(map(type, args))
        if any(function is builder for builder in _allowed.TENSOR_BUILDERS):
            return True
        if function is _utils._rebuild_parameter_with_state:
            return len(args) == 4 and self._is_plain_state(tshim.nn.Parameter, args[3])
        if function is _utils._rebuild_from_type_v2:
            builder, cls, inner, state = args
            if builder is _utils._rebuild_njt and cls is _allowed.standard(_allowed.JAGGED_CLASS):
                return type(inner) is tuple
            known = cls is Tensor or cls is tshim.nn.Parameter or id(cls) in self._trusted
            builds = any(builder is each for each in _allowed.TENSOR_BUILDERS) or id(builder) in self._trusted
            if builder is _utils._rebuild_wrapper_subclass:
                builds = id(cls) in self._trusted and type(inner) is tuple and len(inner) > 0 and inner[0] is cls
            return (
                known
                and builds
                and issubclass(cls, Tensor)
                and type(inner) is tuple
                and self._is_plain_state(cls, state)
            )
        if function is OrderedDict or function is Counter or function is set or function is frozenset:
            return not args or (len(args) == 1 and self._pay_for_keys(function, args[0]))
        if function is codecs.encode or function is bytearray or function is bytes:
            from_text = kinds == (str, str) and args[1] in ("latin1", "latin-1")
            self._spend(len(args[0]) if from_text or kinds == (bytes,) else 0)
            return from_text or kinds in ((), (bytes,))
        if function is tshim.Size:
            self._spend(len(args[0]) if kinds in ((tuple,), (list,)) else 0)
            return kinds in ((tuple,), (list,)) and all(type(size) is int for size in args[0])
        if function is complex:
            return kinds == (float, float)
        if function is tshim.device or function is _get_layout:
            return kinds in ((str,), (str, int)) and len(args[0]) < 100
        return function is tshim.nn.Parameter and kinds in ((), (Tensor,), (Tensor, bool))

    def _pay_for_keys(self, container: type, contents: Any) -> bool:
        if type(contents) is not (dict if container is Counter else list):
            return False
        if container is OrderedDict and not all(type(pair) in (list, tuple) and len(pair) == 2 for pair in contents):
            return False
        for item in contents:
            self._check_key(item[0] if container is OrderedDict else item)
        return True

    def _is_plain_state(self, cls: type, state: Any) -> bool:
        """Whether this only adds attributes: it must not hide a method, or reach the fields of a tensor."""
        if id(cls) in self._trusted and hasattr(cls, "__setstate__"):
            return True
        attributes, slots = state if type(state) is tuple else (state, None)
        if not all(part is None or type(part) is dict for part in (attributes, slots)):
            return False
        names = [*(attributes or ()), *(slots or ())]
        self._spend(len(names))
        if not all(type(name) is str for name in names) or (slots and id(cls) not in self._trusted):
            return False
        if issubclass(cls, Tensor):
            return not any(hasattr(Tensor, name) for name in names)
        return id(cls) in self._trusted or not any(hasattr(cls, name) for name in names)

    def build(self, obj: Any, state: Any) -> None:
        cls = type(obj)
        settable = cls is OrderedDict or cls is Counter or id(cls) in self._trusted
        if not settable or id(obj) in self._looked_up:
            raise _refuse(
                f"the file sets the state of a {cls.__module__}.{cls.__qualname__}. To allow that, pass the class to "
                "torch.serialization.add_safe_globals"
            )
        if not self._is_plain_state(cls, state):
            raise _refuse(f"the file gives a {cls.__qualname__} a state that no saved one has")
        _utils.restore_state(obj, state)

    def extend(self, obj: Any, kind: type, items: list[Any]) -> None:
        standard = type(obj) is kind or (kind is dict and type(obj) in (OrderedDict, Counter))
        if not standard and (id(type(obj)) not in self._trusted or isinstance(obj, Tensor)):
            raise _refuse(f"the file adds items to a {type(obj).__name__}")
        if kind is list:
            obj.extend(items)
            return
        keys = items[::2] if kind is dict else items
        for key in keys:
            self._check_key(key)
        if kind is set:
            obj.update(keys)
            return
        for key, value in zip(keys, items[1::2], strict=True):
            obj[key] = value
