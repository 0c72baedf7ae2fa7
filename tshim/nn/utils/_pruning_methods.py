"""Pruning methods: forward pre-hooks that multiply `name_orig` by `name_mask`."""

import abc
import numbers
from collections.abc import Iterator
from typing import Any

import tshim
from tshim import Tensor
from tshim.nn.modules.module import Module
from tshim.nn.utils._hooks import find_hook


class BasePruningMethod(abc.ABC):
    """A subclass defines `compute_mask`, and sets `PRUNING_TYPE` to "unstructured", "structured" or "global"."""

    PRUNING_TYPE: str
    _tensor_name: str

    @abc.abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """Return `default_mask` with further zeros, chosen from the scores `t`."""

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    def apply_mask(self, module: Module) -> Tensor:
        """Return the pruned tensor."""
        original = getattr(module, f"{self._tensor_name}_orig")
        return getattr(module, f"{self._tensor_name}_mask").to(original.dtype) * original

    @classmethod
    def apply(
        cls, module: Module, name: str, *args: Any, importance_scores: Tensor | None = None, **kwargs: Any
    ) -> "BasePruningMethod":
        """Prune a module's parameter, on top of any earlier pruning. Return the hook."""
        method: BasePruningMethod = cls(*args, **kwargs)
        method._tensor_name = name
        tensor = getattr(module, name)
        earlier = find_hook(module, BasePruningMethod, _tensor_name=name)
        if earlier is None:
            mask = tshim.ones_like(tensor)
        else:
            mask = getattr(module, f"{name}_mask").detach().clone(memory_format=tshim.contiguous_format)
            previous: Any = module._forward_pre_hooks[earlier]
            method = PruningContainer(*(previous if isinstance(previous, PruningContainer) else [previous]), method)
        # The module changes only once the mask is known, so a failure leaves it as it was.
        mask = method.compute_mask(scores_for(tensor, importance_scores), mask)
        if earlier is None:
            module.register_parameter(f"{name}_orig", tensor)
            del module._parameters[name]
        else:
            del module._forward_pre_hooks[earlier]
        module.register_buffer(f"{name}_mask", mask)
        method(module, ())
        module.register_forward_pre_hook(method)
        return method

    def prune(self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None) -> Tensor:
        """Return a pruned copy of a bare tensor."""
        mask = tshim.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(scores_for(t, importance_scores), mask)

    def remove(self, module: Module) -> None:
        """Make the zeros permanent, and the tensor an ordinary parameter again."""
        name, pruned = self._tensor_name, self.apply_mask(module).detach()
        del module._buffers[f"{name}_mask"]
        parameter = module._parameters.pop(f"{name}_orig")
        parameter.data = pruned
        setattr(module, name, parameter)


def scores_for(tensor: Tensor, scores: Tensor | None) -> Tensor:
    """A tensor's entries are their own scores, unless others are given."""
    if scores is not None and scores.shape != tensor.shape:
        raise AssertionError(f"importance_scores should have the same shape as the tensor, got {scores.shape}")
    return tensor if scores is None else scores


class PruningContainer(BasePruningMethod):
    """The methods applied to one tensor so far. The newest prunes only what the others left."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        if args:
            self._tensor_name = args[0]._tensor_name
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Append a method, which must act on the same tensor."""
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"{type(method)} is not a BasePruningMethod subclass")
        if method._tensor_name != self._tensor_name:
            raise ValueError(f"This container prunes '{self._tensor_name}', not '{method._tensor_name}'")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, idx: int) -> BasePruningMethod:
        return self._pruning_methods[idx]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        method: Any = self[-1]
        mask = default_mask.to(t.dtype)
        remaining: Any
        if method.PRUNING_TYPE == "unstructured":
            remaining = mask == 1
        elif method.PRUNING_TYPE == "structured":
            dim = _channel_dim(t, method.dim)
            remaining = (*(slice(None),) * dim, mask.sum(_other_dims(t, dim)) != 0)
        elif method.PRUNING_TYPE == "global":
            remaining = ...
        else:
            raise ValueError(f"Unrecognized PRUNING_TYPE {method.PRUNING_TYPE}")
        mask[remaining] = method.compute_mask(t[remaining], default_mask=mask[remaining]).to(mask.dtype)
        return mask


def _channel_dim(t: Tensor, dim: int) -> int:
    if t.dim() < 2:
        raise ValueError(f"Structured pruning can only be applied to multidimensional tensors, got shape {t.shape}")
    if not -t.dim() <= dim < t.dim():
        raise IndexError(f"Invalid index {dim} for tensor of size {t.shape}")
    return dim % t.dim()


def _other_dims(t: Tensor, dim: int) -> list[int]:
    return [axis for axis in range(t.dim()) if axis != dim]


class _ByAmount(BasePruningMethod):
    """Prunes a number of units if `amount` is an int, or a fraction of them if it is a float."""

    def __init__(self, amount: float) -> None:
        if not isinstance(amount, numbers.Real):
            raise TypeError(f"Invalid type for amount: {amount!r}. Must be int or float.")
        if amount < 0 or (amount > 1 and not isinstance(amount, numbers.Integral)):
            raise ValueError(f"amount={amount} should either be a float in the range [0, 1] or a non-negative integer")
        self.amount: float = amount

    def _count(self, units: int) -> int:
        count = int(self.amount) if isinstance(self.amount, numbers.Integral) else round(self.amount * units)
        if count > units:
            raise ValueError(f"amount={self.amount} should be smaller than the number of parameters to prune={units}")
        return count


def _without_entries(mask: Tensor, positions: Tensor) -> Tensor:
    return mask.reshape(-1).index_fill(0, positions, 0).view(mask.shape)


def _with_channels(t: Tensor, mask: Tensor, dim: int, kept: Tensor) -> Tensor:
    return mask.to(t.dtype) * kept.to(t.device).view([-1 if axis == dim else 1 for axis in range(t.dim())])


class Identity(BasePruningMethod):
    """Prunes nothing, but sets up the mask and the hook."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class RandomUnstructured(_ByAmount):
    """Prunes random entries."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if not (count := self._count(t.numel())):
            return default_mask.clone()
        return _without_entries(default_mask, tshim.rand_like(t).reshape(-1).topk(count).indices)


class L1Unstructured(_ByAmount):
    """Prunes the entries of least magnitude."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        smallest = t.detach().abs().reshape(-1).topk(self._count(t.numel()), largest=False)
        return _without_entries(default_mask, smallest.indices)

    @classmethod
    def apply(  # type: ignore[override]
        cls, module: Module, name: str, amount: float, importance_scores: Tensor | None = None
    ) -> BasePruningMethod:
        return super().apply(module, name, amount, importance_scores=importance_scores)


class RandomStructured(_ByAmount):
    """Prunes random channels."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        dim = _channel_dim(t, self.dim)
        if not (count := self._count(t.shape[dim])):
            return default_mask
        draws = tshim.rand(t.shape[dim])
        return _with_channels(t, default_mask, dim, draws > draws.sort().values[count - 1])


class LnStructured(_ByAmount):
    """Prunes the channels of least n-norm."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: Any, dim: int = -1) -> None:
        super().__init__(amount)
        self.n, self.dim = n, dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        dim = _channel_dim(t, self.dim)
        norms = tshim.norm(t.detach(), p=self.n, dim=_other_dims(t, dim))
        strongest = norms.topk(t.shape[dim] - self._count(t.shape[dim])).indices
        return _with_channels(
            t, default_mask, dim, tshim.zeros_like(norms, dtype=tshim.bool).index_fill(0, strongest, True)
        )

    @classmethod
    def apply(  # type: ignore[override]
        cls, module: Module, name: str, amount: float, n: Any, dim: int, importance_scores: Tensor | None = None
    ) -> BasePruningMethod:
        return super().apply(module, name, amount, n, dim, importance_scores=importance_scores)


class CustomFromMask(BasePruningMethod):
    """Prunes where a given mask is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != default_mask.shape:
            raise AssertionError(f"The mask has shape {self.mask.shape}, but the tensor has {default_mask.shape}")
        return default_mask * self.mask.to(default_mask.dtype)
