"""The functions that PyTorch defines in Python over its operators. `tshim` exports each of them too."""

from tshim._dispatch.call_forms import FORMS, hand_over_by_keyword
from tshim._dispatch.overrides import publish
from tshim.functional._decompositions import eig, lstsq, lu, matrix_rank, pca_lowrank, solve, svd_lowrank, symeig
from tshim.functional._distance import cdist
from tshim.functional._lobpcg import lobpcg
from tshim.functional._products import chain_matmul, einsum, equation_and_operands, tensordot
from tshim.functional._reduction import _segment_reduce, norm, unique, unique_consecutive
from tshim.functional._selection import nonzero, numel, split
from tshim.functional._shapes import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    block_diag,
    broadcast_shapes,
    broadcast_tensors,
    cartesian_prod,
    meshgrid,
    unravel_index,
)
from tshim.functional._spectral import stft

__all__ = [
    "_segment_reduce",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "block_diag",
    "broadcast_shapes",
    "broadcast_tensors",
    "cartesian_prod",
    "cdist",
    "chain_matmul",
    "eig",
    "einsum",
    "lobpcg",
    "lstsq",
    "lu",
    "matrix_rank",
    "meshgrid",
    "nonzero",
    "norm",
    "numel",
    "pca_lowrank",
    "solve",
    "split",
    "stft",
    "svd_lowrank",
    "symeig",
    "tensordot",
    "unique",
    "unique_consecutive",
    "unravel_index",
]
publish(globals(), __all__)
hand_over_by_keyword(globals()[name] for name in __all__ if name not in ("nonzero", "numel"))
hand_over_by_keyword([unravel_index], positional=1)
FORMS[einsum] = lambda args, kwargs: (equation_and_operands(args), kwargs)
