"""Reading the .pt2 files that PyTorch's `export.save` writes, as tshim's own recorded graphs."""

from tshim.export._pt2.archive import is_pytorchs, load

__all__ = ["is_pytorchs", "load"]
