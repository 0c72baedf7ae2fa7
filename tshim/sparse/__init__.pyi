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

SparseSemiStructuredTensor: Any
SparseSemiStructuredTensorCUSPARSELT: Any
SparseSemiStructuredTensorCUTLASS: Any
def addmm(input: _Tensor, mat1: _Tensor, mat2: _Tensor, *, beta: _complex | _Tensor = 1, alpha: _complex | _Tensor = 1) -> _Tensor: ...
def as_sparse_gradcheck(gradcheck: Any) -> Any:
    """`gradcheck` for functions that take or return sparse tensors. With `masked=True` only stored values vary."""
check_sparse_tensor_invariants: Any
@overload
def log_softmax(input: _Tensor, dim: _int, dtype: _dtype | None = None) -> _Tensor: ...
@overload
def log_softmax(input: _Tensor, dim: _int, half_to_float: _bool) -> _Tensor: ...
@overload
def mm(sparse: _Tensor, dense: _Tensor) -> _Tensor: ...
@overload
def mm(sparse: _Tensor, dense: _Tensor, reduce: str) -> _Tensor: ...
@overload
def softmax(input: _Tensor, dim: _int, dtype: _dtype | None = None) -> _Tensor: ...
@overload
def softmax(input: _Tensor, dim: _int, half_to_float: _bool) -> _Tensor: ...
def sum(input: _Tensor, dim: Any = None, dtype: Any = None) -> _Tensor:
    """The sum over `dim`, or over everything. It is dense if no sparse dimension is left."""
def to_sparse_semi_structured(*args: Any, **kwargs: Any) -> Any:
    """Not implemented."""
