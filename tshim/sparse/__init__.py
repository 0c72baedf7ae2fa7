"""Functions of sparse tensors whose gradients are sparse too, and the switch for checking their indices."""

import functools
from collections.abc import Callable
from typing import Any

from tshim._compat.placeholders import declare
from tshim._core import formats
from tshim._core.tensor import Tensor
from tshim._dispatch.dispatch import operators
from tshim._kinds.sparse.checking import over_values
from tshim._kinds.sparse.kind import is_sparse as _is_sparse
from tshim._registry import aten
from tshim._tensor.legacy_types import tensor_types
from tshim._tensor.sparse import Invariants

__all__ = [
    *("SparseSemiStructuredTensor", "SparseSemiStructuredTensorCUSPARSELT", "SparseSemiStructuredTensorCUTLASS"),
    *("addmm", "as_sparse_gradcheck", "check_sparse_tensor_invariants", "log_softmax", "mm", "softmax", "sum"),
    "to_sparse_semi_structured",
]

_OPERATORS = operators("sparse")
addmm, mm, sampled_addmm = (_OPERATORS[name] for name in ("_sparse_addmm", "_sparse_mm", "sparse_sampled_addmm"))
softmax, log_softmax = _OPERATORS["_sparse_softmax"], _OPERATORS["_sparse_log_softmax"]
spdiags, spsolve = _OPERATORS["_spdiags"], _OPERATORS["_spsolve"]
globals().update(tensor_types("cpu", __name__, formats.sparse_coo))


def sum(input: Tensor, dim: Any = None, dtype: Any = None) -> Tensor:
    """The sum over `dim`, or over everything. It is dense if no sparse dimension is left."""
    return aten._sparse_sum(input, *([] if dim is None else [dim]), **({} if dtype is None else {"dtype": dtype}))


class check_sparse_tensor_invariants:
    """Whether constructors check that indices are in order: a global switch, a context manager and a decorator.

    An index out of range is an error in any case. Switching the checks off only puts that off until it is used.
    """

    def __init__(self, enable: bool = True) -> None:
        self.state = enable
        self._outer: list[bool | None] = []

    @staticmethod
    def is_enabled() -> bool:
        return bool(Invariants.checked)

    @staticmethod
    def enable() -> None:
        Invariants.checked = True

    @staticmethod
    def disable() -> None:
        Invariants.checked = False

    def __enter__(self) -> None:
        if self._outer:
            raise RuntimeError("This context manager instance is already activated. Nest another instance.")
        self._outer.append(Invariants.checked)
        Invariants.checked = bool(self.state)

    def __exit__(self, *exception: object) -> None:
        Invariants.checked = self._outer.pop()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def switched(*args: Any, **kwargs: Any) -> Any:
            with type(self)(self.state):
                return function(*args, **kwargs)

        return switched


def as_sparse_gradcheck(gradcheck: Callable[..., bool]) -> Callable[..., bool]:
    """`gradcheck` for functions that take or return sparse tensors. With `masked=True` only stored values vary."""

    def check(func: Callable[..., Any], inputs: Any, *, masked: bool = False, **options: Any) -> bool:
        def densely(*args: Any) -> tuple[Any, ...]:
            outputs = func(*args)
            outputs = outputs if isinstance(outputs, (tuple, list)) else [outputs]
            return tuple(y.to_dense(masked_grad=masked) if _is_sparse(y) else y for y in outputs)

        listed = inputs if isinstance(inputs, (tuple, list)) else [inputs]
        return gradcheck(*over_values(densely, listed, masked), **options)

    return check


_SEMI_STRUCTURED = " ".join(name for name in __all__ if "semi" in name.lower())
declare(
    __name__,
    "2:4 sparsity needs NVIDIA's own kernels. Use a dense tensor with zeros.",
    {"semi_structured": _SEMI_STRUCTURED, "": _SEMI_STRUCTURED},
)


declare(
    __name__,
    "These are Triton's kernels and their tuning. `@` and `addmm` take sparse tensors.",
    {
        "_triton_ops": "broadcast_batch_dims launch_kernel prepare_inputs ptr_stride_extractor tile_to_blocksize",
        "_triton_ops_meta": "get_meta minimize update",
    },
)
