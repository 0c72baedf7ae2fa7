"""Window functions with SciPy's names and conventions."""

from tshim._core.packages import gather

__all__ = gather(globals())
