"""Running an operator so that it accumulates in, and gives, a wider dtype."""

from collections.abc import Callable
from typing import Any

from tshim._core import dtypes
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._core.trees import map_tensors, tensors_in
from tshim._registry import aten


def out_dtype(op: Callable[..., Tensor], output_dtype: dtypes.dtype, *args: Any) -> Tensor:
    """`op(*args)` as `output_dtype`, computed in the dtype that holds both that and the operands."""
    tensors, wide = tensors_in(args), output_dtype
    if state.grad_enabled and any(tensor.requires_grad for tensor in tensors):
        raise RuntimeError("out_dtype has no derivative")
    for tensor in tensors:
        wide = aten.promote_types(wide, tensor.dtype)
    return op(*map_tensors(args, lambda tensor: tensor.to(wide))).to(output_dtype)
