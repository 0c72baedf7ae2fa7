"""The names of classes and functions in files. They are PyTorch's, and are looked up in tshim without the alias."""

import functools
import importlib
import itertools
import sys
from types import SimpleNamespace
from typing import Any

import tshim
from tshim._core import dtypes, formats, qschemes
from tshim._core.naming import true_module
from tshim._dispatch.dispatch import operators

Name = tuple[str, str]

# PyTorch's modules, and the files of tshim that hold parts of them. A file that is not listed has PyTorch's name, or
# is private and belongs to the package that re-exports it.
_PARTS = {
    "torch": ("_core.tensor", "_core.dtypes", "_core.device", "_core.sizes", "_core.formats", "classes"),
    "torch._C": ("_core.generator",),
    "torch._utils": ("_utils",),
    "torch.storage": ("_tensor.storages",),
    "torch.utils.hooks": ("_core.hooks",),
    "torch.nn.modules.module": ("nn.modules._module.state", "nn.modules._module.calling"),
    "torch.nn.utils.prune": ("nn.utils._pruning_methods",),
}
_HOMES = {f"tshim.{part}": home for home, parts in _PARTS.items() for part in parts}
# Single modules in PyTorch, and packages of public files here.
_PACKAGES = ("tshim.optim.lr_scheduler", "tshim.distributions.transforms", "tshim.distributions.kl")
JAGGED_HOME = "torch.nested._internal.nested_tensor"
# Names whose module differs from that of their neighbours.
_MOVED = {("tshim._utils", "_rebuild_from_type_v2"): "torch._tensor", ("tshim._utils", "_rebuild_njt"): JAGGED_HOME}
# The extension modules that hold PyTorch's operators, by the binding in the schema table.
_BINDINGS = {f"torch._C._{binding}": binding for binding in ("nn", "linalg", "fft", "special")}


@functools.cache
def _operators(binding: str) -> SimpleNamespace:
    return SimpleNamespace(**operators(binding))


def _attribute(module: str, name: str) -> Any:
    return functools.reduce(getattr, name.split("."), importlib.import_module(module))


def _is_at(module: str, name: str, obj: Any) -> bool:
    try:
        return _attribute(module, name) is obj
    except (ImportError, AttributeError):
        return False


def name_of(obj: Any) -> Name | None:
    """PyTorch's path for a class, function or constant of tshim. None for anything else."""
    if isinstance(obj, (dtypes.dtype, formats.memory_format, qschemes.qscheme)):
        return "torch", obj.name
    module, name = true_module(obj), getattr(obj, "__qualname__", "")
    if not isinstance(module, str) or module.partition(".")[0] != "tshim" or "." in name:
        return None
    if hasattr(obj, "overloads") and module == "tshim":
        homes = [home for home, binding in _BINDINGS.items() if hasattr(_operators(binding), name)]
        return ("torch" if hasattr(_operators("torch"), name) or not homes else homes[0]), name
    if home := _MOVED.get((module, name), _HOMES.get(module)):
        return (home, name) if _is_at(module, name, obj) else None
    public = ".".join(itertools.takewhile(lambda part: not part.startswith("_"), module.split(".")))
    package = next((package for package in _PACKAGES if module.startswith(package)), public)
    if not _is_at(package, name, obj) and not (package in _PACKAGES and _is_at(module, name, obj)):
        return None
    return "torch" + package.removeprefix("tshim"), name


def path_of(obj: Any) -> str:
    """The dotted name that a file has for a class or function of any library."""
    return ".".join(name_of(obj) or (obj.__module__, obj.__qualname__))


def is_torch(module: str) -> bool:
    return module.partition(".")[0] == "torch"


def find(module: str, name: str) -> Any:
    """What a name under `torch` means in tshim."""
    if module in _BINDINGS and hasattr(_operators(_BINDINGS[module]), name):
        return getattr(_operators(_BINDINGS[module]), name)
    if (module, name) == ("torch._C", "_VariableFunctionsClass"):
        return _operators("torch")
    if module == "torch.return_types":
        return functools.partial(_named_result, getattr(tshim.return_types, name))
    own = "tshim" + module.removeprefix("torch")
    moved = [source for (source, wanted), home in _MOVED.items() if (home, wanted) == (module, name)]
    for place in (*moved, own, *(f"tshim.{part}" for part in _PARTS.get(module, ()))):
        try:
            return _attribute(place, name)
        except (ModuleNotFoundError, AttributeError):
            continue
    for place in [loaded for loaded in sys.modules if own in _PACKAGES and loaded.startswith(own)]:
        if name in vars(sys.modules[place]):
            return _attribute(place, name)
    raise NotImplementedError(f"the file needs {module}.{name}, which tshim does not implement")


def _named_result(cls: type, values: Any, hidden_fields: Any = None) -> Any:
    return cls(values)
