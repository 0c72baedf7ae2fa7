"""The package metadata under which tshim answers as `torch`."""

import importlib.metadata
import os
from pathlib import Path

from tshim.torch_version import __version__

INSTALLER = "tshim"
# peft uses Jinja without declaring it, because PyTorch brings it.
_METADATA = f"""Metadata-Version: 2.1
Name: torch
Version: {__version__}
Summary: An alias of tshim
Requires-Dist: jinja2
"""
FILES = {
    "METADATA": _METADATA,
    "INSTALLER": f"{INSTALLER}\n",
    "top_level.txt": "torch\n",
}


class Alias(importlib.metadata.Distribution):
    """That metadata, held in memory."""

    def read_text(self, filename: str) -> str | None:
        return FILES.get(filename)

    def locate_file(self, path: str | os.PathLike[str]) -> Path:  # type: ignore[override]
        return Path(__file__).parents[2] / path
