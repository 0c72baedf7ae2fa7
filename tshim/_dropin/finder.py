"""Makes `import torch.x` give the module `tshim.x` itself, and `import functorch` tshim's version of that."""

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any

from tshim._core.naming import name_layers
from tshim._dropin import distribution

_ROOTS = {"torch": "tshim", "functorch": "tshim._functorch.standalone"}


def _own_name(name: str) -> str:
    root = name.partition(".")[0]
    return _ROOTS[root] + name.removeprefix(root)


class _Root(ModuleType):
    """The root package once it is installed. Libraries recognise PyTorch by `torch.__name__`.

    Its dict keeps the true name, as does a pickle, which may go to a process where `torch` is something else.
    """

    @property
    def __name__(self) -> str:  # type: ignore[override]
        return "torch"

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, ("tshim",)


class _Alias(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if fullname.partition(".")[0] not in _ROOTS:
            return None
        name = _own_name(fullname)
        found = getattr(sys.modules.get(name), "__spec__", None) or importlib.util.find_spec(name)
        if found is None:
            raise ModuleNotFoundError(f"No module named {fullname!r}: tshim does not implement it", name=fullname)
        spec = importlib.machinery.ModuleSpec(fullname, self, origin=found.origin)
        spec.submodule_search_locations = found.submodule_search_locations
        return spec

    def find_distributions(self, context: Any = None) -> list[Any]:
        """Libraries ask `importlib.metadata` for the version of `torch`."""
        return [distribution.Alias()] if (getattr(context, "name", None) or "").lower() == "torch" else []

    def get_code(self, fullname: str) -> Any:
        """For `python -m torch.x`."""
        found: Any = importlib.util.find_spec(_own_name(fullname))
        return found.loader.get_code(found.name)

    def exec_module(self, module: ModuleType) -> None:
        # The import system hands out whatever is in `sys.modules` afterwards, so ours keeps its own spec and name.
        own = sys.modules[module.__name__] = importlib.import_module(_own_name(module.__name__))
        # A function can have the name of its file, as `autograd.gradcheck` does. Importing that file under its alias
        # would put the module in the function's place, unless the alias is there already.
        for name, value in list(vars(own).items()):
            if (child := sys.modules.get(f"{_own_name(module.__name__)}.{name}", value)) is not value:
                sys.modules[f"{module.__name__}.{name}"] = child


def install() -> None:
    """From now on `import torch` gives tshim, whether or not PyTorch is installed. Calling it again does nothing."""
    own = sys.modules["tshim"]
    if sys.modules.get("torch") not in (None, own):
        raise RuntimeError("PyTorch is already imported: call tshim.install() before the first `import torch`")
    if not any(isinstance(finder, _Alias) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Alias())
    sys.modules["torch"], own.__class__ = own, _Root
    name_layers()
