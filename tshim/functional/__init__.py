"""The functions that PyTorch defines in Python over its operators. `tshim` exports each of them too."""

from tshim._core.packages import gather

__all__ = gather(globals())
