"""Sparse tensors. Indices are worked on with NumPy, since their shapes depend on values, and values with operators.

A sparse tensor's storage holds dense tensors of indices and values (`kind.py`). Operators see any layout as a list of
coordinates and values (`entries.py`). Large sums and products of values run in XLA (`rows.py`). The
solvers use SciPy's SuperLU.
"""

from tshim._kinds.sparse import (
    aggregation,
    arithmetic,
    checking,
    construction,
    conversion,
    entries,
    invariants,
    kind,
    lookups,
    masked,
    members,
    products,
    reductions,
    rows,
    shapes,
    solvers,
    unary,
)
