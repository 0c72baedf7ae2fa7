"""Libraries that were compiled for PyTorch. They link against libtorch, so their files are noted and never loaded."""

import functools
import mmap
import os
import re
from pathlib import Path
from typing import Any

# The files that `load_library` was given.
loaded: set[str] = set()

# The packages whose operators `_ops/extensions` defines, with their namespaces.
NAMESPACES = {"torchvision": ("torchvision", "image"), "torchaudio": ("torchaudio", "_torchaudio")}
# The namespaces of those that have asked for their libraries.
served: set[str] = set()


def load_library(path: str | os.PathLike[str]) -> None:
    """Accept a compiled extension, so that its package imports. Operators that tshim lacks raise when called."""
    file = Path(path).resolve()
    if not file.is_file() or file.stat().st_size == 0:
        raise OSError(f"Could not load this library: {path}. There is no such file, or it is empty.")
    folder = Path(path).absolute().parent  # not resolved, since an installer may link each file to its cache
    served.update(NAMESPACES.get((folder.parent if folder.name == "lib" else folder).name, ()))
    loaded.add(str(file))


@functools.cache
def _mentions(path: str, word: str, ending: bytes) -> bool:
    """Whether a file has the word, not as the end of a longer one, and then a match of `ending`."""
    text = re.escape(word.encode())
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return re.search(rb"%s(?<![A-Za-z0-9]%s)(?:%s)" % (text, text, ending), contents) is not None


def find(namespace: str, name: str) -> "CompiledOperator | None":
    """The operator, if one of the libraries has its namespace and its name among its strings."""
    for path in () if name.startswith("__") else sorted(loaded):
        if _mentions(path, namespace, rb"\0|::") and _mentions(path, name, rb"(\.\w+)?\(|\0"):
            return CompiledOperator(f"{namespace}::{name}", path)
    return None


class CompiledOperator:
    """An operator of such a library, or one of its overloads."""

    def __init__(self, qualname: str, path: str) -> None:
        self._qualname, self._path = qualname, path

    def __getattr__(self, overload: str) -> "CompiledOperator":
        if overload.startswith("_") or "." in self._qualname:
            raise AttributeError(f"{self._qualname} has no attribute {overload!r}")
        return CompiledOperator(f"{self._qualname}.{overload}", self._path)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(
            f"Could not run '{self._qualname.removesuffix('.default')}': it is in {self._path}, and tshim cannot run "
            "extensions that were compiled for PyTorch"
        )
