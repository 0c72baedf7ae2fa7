"""Operators that answer a question in Python values."""

from typing import Any

from tshim._core import dtypes
from tshim._core.device import META
from tshim._core.sizes import less
from tshim._core.tensor import Tensor
from tshim._registry import composite, promotion

# Tensor has these as plain methods, which are quicker than a dispatch.
for _name in (
    "dim get_device is_complex is_conj is_contiguous is_floating_point is_inference is_neg is_signed numel size "
    "storage_offset stride"
).split():
    composite(_name)(getattr(Tensor, _name))
for _name in ("is_contiguous", "numel", "size", "storage_offset", "stride"):
    composite(f"sym_{_name}")(getattr(Tensor, _name))


@composite("dense_dim")
def dense_dim(self: Tensor) -> int:
    return self.ndim


@composite("sparse_dim")
def sparse_dim(self: Tensor) -> int:
    return 0


@composite("cudnn_is_acceptable", "is_distributed", "is_vulkan_available")
def never(self: Tensor | None = None, device: Any = None) -> bool:
    return False


@composite("sym_constrain_range")
def constrain_range(size: Any, min: int | None, max: int | None) -> None:
    if (min is not None and less(size, min)) or (max is not None and less(max, size)):
        raise RuntimeError(f"Invalid value range for {size} between [{min}, {max}].")


@composite("sym_constrain_range_for_size")
def constrain_size(size: Any, min: int | None, max: int | None) -> None:
    if max is not None and max <= 2:
        raise RuntimeError(f"Max value to constrain_range_for_size must be greater than 2. got: {max}")
    constrain_range(size, min or 0, max)


@composite("item", "_local_scalar_dense")
def item(self: Tensor) -> Any:
    """The one element of this tensor, as a Python number. It waits until that has been computed.

    The number has no history, so a running total of `loss.item()` keeps no graph alive. For more elements use `tolist`.

    Shape:
        Any shape with exactly one element.

    Example:
        >>> import tshim as torch
        >>> torch.tensor([2.5]).item()
        2.5
    """
    spec = self._spec
    if spec.numel != 1:
        raise RuntimeError(f"a Tensor with {spec.numel} elements cannot be converted to Scalar")
    if spec.device is META:
        raise RuntimeError("Tensor.item() cannot be called on meta tensors")
    return self._host().item()


@composite("is_nonzero")
def is_nonzero(self: Tensor) -> bool:
    if self._spec.numel != 1:
        raise RuntimeError(
            f"Boolean value of Tensor with {'more than one value' if self.numel() else 'no values'} is ambiguous"
        )
    return bool(item(self))


@composite("is_same_size")
def is_same_size(self: Tensor, other: Tensor) -> bool:
    return self.shape == other.shape


@composite("is_set_to")
def is_set_to(self: Tensor, tensor: Tensor) -> bool:
    same_place = self._storage is tensor._storage and self._offset == tensor._offset
    return same_place and (self.shape, self.stride()) == (tensor.shape, tensor.stride())


@composite("result_type")
def result_type(a: Any, b: Any, /) -> dtypes.dtype:
    return promotion.result_type([promotion.operand(a), promotion.operand(b)])


@composite("can_cast")
def can_cast(source: dtypes.dtype, target: dtypes.dtype, /) -> bool:
    return promotion.can_cast(source, target)


@composite("promote_types")
def promote_types(a: dtypes.dtype, b: dtypes.dtype, /) -> dtypes.dtype:
    return promotion.promote_types(a, b)
