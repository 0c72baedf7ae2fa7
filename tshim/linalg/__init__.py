"""Linear algebra: decompositions, solvers, norms and matrix functions."""

from tshim._ops.linalg.common import LinAlgError
from tshim._runtime.exports import operators

_FUNCTIONS = operators("linalg", "linalg_")
globals().update(_FUNCTIONS)
__all__ = ["LinAlgError"]
__all__ += [name for name in _FUNCTIONS if not name.startswith("_")]
