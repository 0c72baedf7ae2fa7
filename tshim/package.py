"""Finding objects by name. Archives that hold a model with its code are not implemented."""

import pickle
from typing import Any

from tshim._compat.placeholders import declare


class Importer:
    """Names objects as `pickle` does."""

    def get_name(self, obj: Any, name: str | None = None) -> tuple[str, str]:
        """The module that has `obj`, and its name there."""
        name = name or getattr(obj, "__qualname__", None) or obj.__name__
        return pickle.whichmodule(obj, name), name  # type: ignore[attr-defined]


sys_importer = Importer()

declare(__name__, "Use torch.save or torch.export.save.", {"": "PackageExporter PackageImporter"})
