"""Mixed precision."""

from tshim._core.packages import gather

__all__ = gather(globals())
