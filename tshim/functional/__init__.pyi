# Written by tools/generate_stubs.py. Do not edit.
# ruff: noqa
# fmt: off
# mypy: disable-error-code="overload-cannot-match, overload-overlap, override, misc"
from builtins import bool as _bool, complex as _complex, float as _float, int as _int
from collections.abc import Iterator, Sequence
from typing import Any, Self, overload
from tshim import return_types as _results
from tshim._core.device import device as _device
from tshim._core.dtypes import dtype as _dtype
from tshim._core.formats import layout as _layout, memory_format as _memory_format
from tshim._core.generator import Generator as _Generator
from tshim._core.tensor import Tensor as _Tensor
from tshim.functional._decompositions import eig as eig
from tshim.functional._decompositions import lstsq as lstsq
from tshim.functional._decompositions import lu as lu
from tshim.functional._decompositions import matrix_rank as matrix_rank
from tshim.functional._decompositions import pca_lowrank as pca_lowrank
from tshim.functional._decompositions import solve as solve
from tshim.functional._decompositions import svd_lowrank as svd_lowrank
from tshim.functional._decompositions import symeig as symeig
from tshim.functional._distance import cdist as cdist
from tshim.functional._lobpcg import lobpcg as lobpcg
from tshim.functional._products import chain_matmul as chain_matmul
from tshim.functional._products import einsum as einsum
from tshim.functional._products import tensordot as tensordot
from tshim.functional._reduction import norm as norm
from tshim.functional._reduction import unique as unique
from tshim.functional._reduction import unique_consecutive as unique_consecutive
from tshim.functional._selection import nonzero as nonzero
from tshim.functional._selection import numel as numel
from tshim.functional._selection import split as split
from tshim.functional._shapes import atleast_1d as atleast_1d
from tshim.functional._shapes import atleast_2d as atleast_2d
from tshim.functional._shapes import atleast_3d as atleast_3d
from tshim.functional._shapes import block_diag as block_diag
from tshim.functional._shapes import broadcast_shapes as broadcast_shapes
from tshim.functional._shapes import broadcast_tensors as broadcast_tensors
from tshim.functional._shapes import cartesian_prod as cartesian_prod
from tshim.functional._shapes import meshgrid as meshgrid
from tshim.functional._shapes import unravel_index as unravel_index
from tshim.functional._spectral import stft as stft

def _segment_reduce(data: _Tensor, reduce: str, *, lengths: _Tensor | None = None, indices: _Tensor | None = None, offsets: _Tensor | None = None, axis: _int = 0, unsafe: _bool = False, initial: _complex | _Tensor | None = None, out: _Tensor | None = None) -> _Tensor: ...
