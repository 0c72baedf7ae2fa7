"""Function transforms. They compose, and the functions that they are given may branch on values, except in `vmap`."""

from tshim._core.packages import gather

__all__ = gather(globals())
