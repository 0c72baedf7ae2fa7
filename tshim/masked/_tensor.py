"""A tensor of which some elements are missing. Elementwise operators, views, joins and reductions carry the mask on."""

from __future__ import annotations

from typing import Any

from tshim._compat.placeholders import refuse
from tshim._core import dtypes
from tshim._core.tensor import Tensor
from tshim._dispatch.overrides import switched_off
from tshim._registry import aten
from tshim.masked import _reductions
from tshim.masked._masks import dims_of
from tshim.ops import Tag
from tshim.utils._pytree import tree_leaves, tree_map_only

# The operators that move elements, and so do the same to the mask.
_MOVING = """_unsafe_view alias cat clone detach expand index permute select slice split split_with_sizes squeeze stack
    t transpose unbind unfold unsqueeze view""".split()
_QUERIES = "_local_scalar_dense is_complex is_floating_point is_signed".split()
_REDUCTIONS = "amax amin argmax argmin mean prod std sum var".split()


class MaskedTensor(Tensor):
    """`data`, of which only the elements where `mask` is true count. It has no gradient."""

    _masked_data: Tensor
    _masked_mask: Tensor

    def __new__(cls, data: Tensor, mask: Tensor, requires_grad: bool = False) -> Any:
        for name, value in (("data", data), ("mask", mask)):
            if not isinstance(value, Tensor) or isinstance(value, MaskedTensor):
                raise TypeError(f"{name} must be a Tensor")
        if mask.dtype is not dtypes.bool:
            raise TypeError(f"mask must have dtype bool, not {mask.dtype}")
        if data.shape != mask.shape:
            raise ValueError(f"data and mask must have the same size, not {data.shape} and {mask.shape}")
        if requires_grad or data.requires_grad:
            refuse("The gradient of a MaskedTensor", "Pass mask= to the functions of torch.masked.")
        made = Tensor._make_wrapper_subclass(cls, data.shape, dtype=data.dtype, device=data.device)
        made._masked_data, made._masked_mask = data.clone(), mask.clone()
        return made

    def __init__(self, data: Tensor, mask: Tensor, requires_grad: bool = False) -> None:
        pass

    def get_data(self) -> Tensor:
        return self._masked_data

    def get_mask(self) -> Tensor:
        return self._masked_mask

    def to_tensor(self, value: float) -> Tensor:
        """The data, with `value` for what is missing."""
        return self._masked_data.masked_fill(~self._masked_mask, value)

    def __repr__(self) -> str:  # type: ignore[override]
        return f"MaskedTensor({self._masked_data!r}, mask={self._masked_mask!r})"

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", None) in _REDUCTIONS:
            return _reduced(func.__name__, *args, **(kwargs or {}))
        with switched_off():
            return func(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def on(part: Any) -> Any:
            values, options = tree_map_only(MaskedTensor, part, (args, kwargs or {}))
            return func(*values, **options)

        name = func.overloadpacket.__name__
        first, *others = (leaf._masked_mask for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, MaskedTensor))
        if name in _MOVING:
            data, mask = on(MaskedTensor.get_data), on(MaskedTensor.get_mask)
            return MaskedTensor(data, mask) if isinstance(data, Tensor) else list(map(MaskedTensor, data, mask))
        if name in _QUERIES:
            return on(MaskedTensor.get_data)
        if Tag["pointwise"] not in func.tags and name not in ("_to_copy", "copy_"):
            refuse(f"{func} of a MaskedTensor", "Use get_data() and get_mask(), or to_tensor(value).")
        if not all(aten.equal(first, other) for other in others):
            raise ValueError("Input masks must match")
        if func._schema.is_mutable and name != "copy_" and not isinstance(args[0], MaskedTensor):
            raise TypeError(f"{func} cannot write a MaskedTensor into a plain tensor")
        data = on(MaskedTensor.get_data)
        return args[0] if func._schema.is_mutable else MaskedTensor(data, first.to(data.device).expand(data.shape))


def _reduced(name: str, input: MaskedTensor, dim: Any = None, **options: Any) -> MaskedTensor:
    """A result is missing where all that it was made from is."""
    data, mask = input._masked_data, input._masked_mask
    found = getattr(_reductions, name)(data, dim, mask=mask, **options)
    return MaskedTensor(found, mask.any(dims_of(dim, mask)).reshape(found.shape))


def masked_tensor(data: Tensor, mask: Tensor, requires_grad: bool = False) -> MaskedTensor:
    """A MaskedTensor on copies of `data` and `mask`."""
    return MaskedTensor(data, mask, requires_grad)


def as_masked_tensor(data: Tensor, mask: Tensor) -> MaskedTensor:
    """The same."""
    return MaskedTensor(data, mask)


def is_masked_tensor(obj: object, /) -> bool:
    """Whether this is a MaskedTensor."""
    return isinstance(obj, MaskedTensor)
