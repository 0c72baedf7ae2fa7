"""The allow-list of a trace: whose Python code is watched, and what may be used that is not written in Python."""

from __future__ import annotations

import abc
import collections
import enum
import functools
import inspect
import os
import re
import struct
import sys
import threading
import types
import weakref
from typing import Any

import numpy as np

from tshim._core.naming import true_module


class Origin(enum.Enum):
    # Computes from its arguments alone, or else tells the trace itself. It is not watched, nor are its objects opened.
    TRUSTED = enum.auto()
    # tshim's layers, optimizers and so on. What they read is guarded, and what they use of Python's library is trusted.
    OWN = enum.auto()
    # Python's library, which is watched when the user's code calls it.
    STANDARD = enum.auto()
    USER = enum.auto()


_TRUSTED = frozenset(
    "abc importlib inspect jax jaxlib ml_dtypes numpy opt_einsum optax re typing typing_extensions".split()
)
_LIBRARY = os.path.dirname(os.__file__)
_RUNTIME = "tshim._", "tshim.compiler._backends", "tshim.compiler._fx_graphs", "tshim.jit._torchscript._", "tshim.ops"
# The public parts of tshim that deal with the outside world, and so are treated as the user's code is.
_WORLDLY = tuple(
    f"tshim.{name}"
    for name in "hub multiprocessing optim.lr_scheduler profiler serialization utils.data utils.tensorboard".split()
)

# The code of the functions given to `allow_in_graph`, and of those given to `assume_constant_result`.
VOUCHED_FOR: weakref.WeakSet[types.CodeType] = weakref.WeakSet()
CONSTANT_RESULTS: weakref.WeakSet[types.CodeType] = weakref.WeakSet()


@functools.cache
def _origin(module: str) -> Origin:
    top = module.partition(".")[0]
    if top == "tshim":
        is_private = module.startswith(_RUNTIME) and module != "tshim._settings"
        return Origin.TRUSTED if is_private else Origin.USER if module.startswith(_WORLDLY) else Origin.OWN
    if top in _TRUSTED:
        return Origin.TRUSTED
    file = getattr(sys.modules.get(top), "__file__", None) or _LIBRARY  # a script's own `trace.py` hides Python's
    return Origin.STANDARD if top in sys.stdlib_module_names and file.startswith(_LIBRARY) else Origin.USER


def origin_of(module: Any) -> Origin:
    """By a module's name."""
    return _origin(module) if type(module) is str else Origin.USER


def home_of(value: Any) -> Any:
    """The name of the module that a module, function or class is, or comes from. For an instance, its class's."""
    cls = type(value)
    if issubclass(cls, types.ModuleType):
        return vars(value).get("__name__")
    if cls is types.FunctionType:
        return value.__globals__.get("__name__")
    if cls is types.BuiltinFunctionType:
        return value.__module__
    return true_module(value if issubclass(cls, type) else cls)


# Modules whose native functions and types have no state and no effect, but on their arguments; and the exceptions.
_PURE = {
    module: frozenset(names.split())
    for module, names in {
        "builtins": """__import__ breakpoint compile delattr dir eval exec getattr globals hasattr id input memoryview
            open print setattr vars""",
        "numpy": """datetime64 fromfile fromregex genfromtxt load loadtxt may_share_memory memmap save savetxt savez
            savez_compressed set_printoptions seterr shares_memory""",
        "_contextvars": "copy_context",
        "_operator": "attrgetter methodcaller",
        "operator": "attrgetter methodcaller",
        **dict.fromkeys(("typing", "typing_extensions"), "get_type_hints"),
        **dict.fromkeys(
            """_abc _bisect _collections _functools _heapq _statistics _string _struct _typing _weakref abc binascii
            cmath collections enum functools itertools jax jaxlib math ml_dtypes opt_einsum optax re tshim types
            unicodedata weakref""".split(),
            "",
        ),
    }.items()
}
_PURE_ONES = frozenset(
    {"sys.intern", "posix.fspath", "_thread.RLock", "_thread._local"}
    | {"_weakref.ref", "_io.StringIO", "inspect.signature", "inspect.unwrap"}
)


def is_pure(value: Any) -> bool:
    """Whether a function or class that is native or trusted may be used by code that is not run on every call."""
    module, name = str(home_of(value)), value.__name__
    if module == "inspect" and (name.startswith("is") or isinstance(value, type)):
        return True
    exceptions = _PURE.get(module.partition(".")[0])
    if exceptions is None or module.startswith("numpy.random"):
        return f"{module}.{name}" in _PURE_ONES or (isinstance(value, type) and issubclass(value, BaseException))
    return name not in exceptions


_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_NATIVE_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)


def is_native(cls: type) -> bool:
    """Whether a class itself is written in C, so that its instances can have state that Python does not see."""
    if cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) != _HEAP_TYPE:
        return True
    members = vars(cls)
    is_own = (type(each) in _NATIVE_METHODS and each.__objclass__ is cls for each in members.values())
    return getattr(members.get("__new__"), "__self__", None) is cls or any(is_own)


# Native classes all of whose state the walk of reached state knows how to find.
OPENED = frozenset(
    {object, dict, list, tuple, set, frozenset, int, float, complex, str, bytes, property, functools.partial}
    | {collections.OrderedDict, collections.defaultdict, collections.deque, types.SimpleNamespace, threading.local}
    | {staticmethod, classmethod}
)
# Objects that never change, or whose changes do not outlast a call.
_CONSTANT: tuple[type, ...] = (
    *(np.dtype, np.ufunc, np.finfo, np.iinfo, re.Pattern, struct.Struct, inspect.Signature, inspect.Parameter),
    *(types.CodeType, types.NotImplementedType, types.GetSetDescriptorType, types.MemberDescriptorType),
    *(types.ClassMethodDescriptorType, *_NATIVE_METHODS, type(threading.RLock())),
    *(type(vars(abc.ABC)["_abc_impl"]), type(vars(inspect.Attribute)["name"])),
)
_DESCRIPTIVE = "jax", "jaxlib", "ml_dtypes", "optax", "tshim", "typing", "typing_extensions", "_typing"


def is_constant(value: Any) -> bool:
    """For an object that is not opened: whether its identity is all that can matter."""
    if type(value) is type(np.sum):
        return value.__name__ not in _PURE["numpy"]
    if type(value) in _NATIVE_METHODS and value.__name__ in REFLECTING:
        return False
    is_description = str(type(value).__module__).partition(".")[0] in _DESCRIPTIVE and not hasattr(
        type(value), "__next__"
    )
    return type(value) is object or is_description or issubclass(type(value), _CONSTANT)


def is_stateless(value: Any) -> bool:
    """Whether this is an object of tshim's or NumPy's that only describes, such as a dtype or an operator."""
    is_own = str(home_of(value)).startswith("tshim.") and not (hasattr(value, "state_dict") or hasattr(value, "_spec"))
    return is_own or isinstance(value, np.ufunc | np.dtype)


# These reach attributes that the code does not name.
REFLECTING = frozenset(
    "__delattr__ __dict__ __getattribute__ __getstate__ __reduce__ __reduce_ex__ __setattr__ __setstate__".split()
)
# Attributes that lead to state which is not reached otherwise, or that have effects on it.
UNGUARDED_ATTRIBUTES = frozenset(
    """__annotations__ __builtins__ __closure__ __doc__ __globals__ __subclasses__ _base _is_view _version acquire
    annotation cache_clear cache_info ctypes gi_frame is_inference is_pinned is_shared release retains_grad
    return_annotation tb_frame tofile""".split()
)
UNGUARDED_ASSIGNMENTS = frozenset("__bases__ __class__ __code__ __dict__".split())
