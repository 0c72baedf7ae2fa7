"""Batch normalisation, and the running statistics that it shares with instance normalisation."""

from typing import Any

import tshim
from tshim import Tensor
from tshim._core.packages import upward
from tshim.nn import functional as F
from tshim.nn.modules._common import add_scale_and_shift, reset_scale_and_shift, settings
from tshim.nn.modules.lazy import LazyModuleMixin
from tshim.nn.modules.module import Module
from tshim.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy


class _NormBase(Module):
    """A scale and shift for each channel, and optionally running estimates of its mean and variance."""

    _version = 2
    _input_dims: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        add_scale_and_shift(self, (num_features,), affine, bias, device, dtype)
        for name in ("running_mean", "running_var", "num_batches_tracked"):
            self.register_buffer(name, None)
        if track_running_stats:
            self.running_mean: Any = tshim.zeros(num_features, device=device, dtype=dtype)
            self.running_var: Any = tshim.ones(num_features, device=device, dtype=dtype)
            self.num_batches_tracked = tshim.zeros((), device=device, dtype=tshim.int64)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            for buffer, value in ((self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0)):
                buffer.fill_(value)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        reset_scale_and_shift(self)

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() not in self._input_dims:
            expected = " or ".join(f"{dims}D" for dims in self._input_dims)
            raise ValueError(f"expected {expected} input (got {input.dim()}D input)")

    def extra_repr(self) -> str:
        text = settings(self, "num_features", "eps", "momentum", "affine", bare=1)
        return f"{text}, bias={self.bias is not None}, track_running_stats={self.track_running_stats}"

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, local_metadata: Any, *args: Any, **kwargs: Any
    ) -> None:
        # The counter came with version 2. A state dict that lost its metadata counts as older.
        key = prefix + "num_batches_tracked"
        if self.track_running_stats and key not in state_dict and (local_metadata.get("version") or 1) < 2:
            count = self.num_batches_tracked
            usable = count is not None and count.device.type != "meta"
            state_dict[key] = count if usable else tshim.zeros((), dtype=tshim.int64)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, var, momentum = self.running_mean, self.running_var, self.momentum
        if self.training and not self.track_running_stats:
            mean = var = None
        elif self.training and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            if momentum is None:  # a plain average over all batches
                momentum = 1 / float(self.num_batches_tracked)
        from_batch = self.training or (mean is None and var is None)
        return self._normalize(input, mean, var, from_batch, momentum or 0.0)

    def _normalize(self, input: Tensor, mean: Any, var: Any, from_batch: bool, momentum: float) -> Tensor:
        return F.batch_norm(input, mean, var, self.weight, self.bias, from_batch, momentum, self.eps)


class _LazyNormBase(LazyModuleMixin, _NormBase):
    """Takes `num_features` from the first input."""

    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        for name in ("weight", "bias", "running_mean", "running_var"):
            if getattr(self, name) is not None:
                placeholder = UninitializedParameter if name in self._parameters else UninitializedBuffer
                setattr(self, name, placeholder(device=device, dtype=dtype))

    def reset_parameters(self) -> None:
        if self.num_features and not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor) -> None:
        if self.has_uninitialized_params():
            self.num_features = input.shape[1]
            for tensor in filter(is_lazy, (self.weight, self.bias, self.running_mean, self.running_var)):
                tensor.materialize((self.num_features,))
            self.reset_parameters()


class BatchNorm1d(_BatchNorm):
    """Standardises each feature over the batch, and over the length if there is one.

    Training uses the batch's mean and biased variance, and updates `running_mean` and `running_var`, the latter with
    the unbiased variance. After `eval()` the running statistics are used.

    Formula:
        y = (x - mean) / sqrt(var + eps) * weight + bias
        running = (1 - momentum) * running + momentum * (the batch's statistic)

    Args:
        num_features: C, the number of channels.
        eps: Keeps the divisor above zero.
        momentum: The share of each batch in the running statistics. None gives every batch the same share.
        affine: Whether to learn `weight` and `bias`, which start at 1 and 0.
        track_running_stats: If False, no statistics are kept, and evaluation uses those of its batch.
        device: Where the parameters are made. None means the default device.
        dtype: The parameters' dtype. None means the default dtype.
        bias: False leaves out the learned shift.

    Shape:
        (N, C) or (N, C, L), which the result keeps. Training needs more than one value for each channel.

    Example:
        >>> import tshim as torch
        >>> norm = torch.nn.BatchNorm1d(2)
        >>> norm(torch.tensor([[0.0, 10.0], [4.0, 30.0]])).detach()
        tensor([[-1.0000, -1.0000],
                [ 1.0000,  1.0000]])
        >>> norm.running_mean
        tensor([0.2000, 2.0000])
    """

    _input_dims = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Standardises each channel of a batch of images, over the batch, the height and the width.

    Training uses the batch's mean and biased variance, and updates `running_mean` and `running_var`, the latter with
    the unbiased variance. After `eval()` the running statistics are used.

    Formula:
        y = (x - mean) / sqrt(var + eps) * weight + bias
        running = (1 - momentum) * running + momentum * (the batch's statistic)

    Args:
        num_features: C, the number of channels.
        eps: Keeps the divisor above zero.
        momentum: The share of each batch in the running statistics. None gives every batch the same share.
        affine: Whether to learn `weight` and `bias`, which start at 1 and 0.
        track_running_stats: If False, no statistics are kept, and evaluation uses those of its batch.
        device: Where the parameters are made. None means the default device.
        dtype: The parameters' dtype. None means the default dtype.
        bias: False leaves out the learned shift.

    Shape:
        (N, C, H, W), which the result keeps.

    Example:
        >>> import tshim as torch
        >>> norm = torch.nn.BatchNorm2d(1)
        >>> norm(torch.tensor([[[[0.0, 4.0]]]])).detach()
        tensor([[[[-1.0000,  1.0000]]]])
        >>> norm.running_mean
        tensor([0.2000])
    """

    _input_dims = (4,)


class BatchNorm3d(_BatchNorm):
    """Normalises each channel of (N, C, D, H, W) over all other dimensions."""

    _input_dims = (5,)


class LazyBatchNorm1d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm1d` that infers `num_features`."""

    cls_to_become, _input_dims = BatchNorm1d, (2, 3)


class LazyBatchNorm2d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm2d` that infers `num_features`."""

    cls_to_become, _input_dims = BatchNorm2d, (4,)


class LazyBatchNorm3d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm3d` that infers `num_features`."""

    cls_to_become, _input_dims = BatchNorm3d, (5,)


class SyncBatchNorm(_BatchNorm):
    """Batch normalisation whose statistics, in training, are those of the batches of all the ranks of a group."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2:
            raise ValueError(f"expected at least 2D input (got {input.dim()}D input)")

    def _normalize(self, input: Tensor, mean: Any, var: Any, from_batch: bool, momentum: float) -> Tensor:
        distributed = upward.distributed
        if not (self.training and distributed.is_initialized() and distributed.get_world_size(self.process_group) > 1):
            return super()._normalize(input, mean, var, from_batch, momentum)
        return upward.sync_batch_norm(input, mean, var, self.weight, self.bias, momentum, self.eps, self.process_group)

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """Replace each batch normalisation in `module` with one of this class that has the same tensors."""
        converted = module
        if isinstance(module, _BatchNorm):
            options = module.eps, module.momentum, module.affine, module.track_running_stats
            converted = cls(module.num_features, *options, process_group).train(module.training)
            for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
                setattr(converted, name, getattr(module, name))
        for name, child in module.named_children():
            converted.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return converted
