"""Shapes as tensors, which models use so that an exported graph takes any size."""

from tshim._core.tensor import Tensor
from tshim._registry import aten

__all__ = ["reshape_from_tensor_shape", "shape_as_tensor"]


def shape_as_tensor(x: Tensor) -> Tensor:
    """The sizes of `x`, as int64."""
    return aten._shape_as_tensor(x)


def reshape_from_tensor_shape(x: Tensor, shape: Tensor) -> Tensor:
    """`x` reshaped to the sizes that `shape` holds."""
    return aten._reshape_from_tensor(x, shape)
