"""Normalisation layers."""

import math
from collections.abc import Sequence

from tshim._core.tensor import Tensor
from tshim._registry import aten
from tshim.nn.functional._checks import without_gradient


def _check_several(count: int, what: str, input: Tensor) -> None:
    if count == 1:
        raise ValueError(f"Expected more than 1 {what} when training, got input size {input.shape}")


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-05,
) -> Tensor:
    """Normalise each channel by the running statistics, or in training by the batch's own, which then update them."""
    if training:
        _check_several(input.shape[0] * math.prod(input.shape[2:]), "value per channel", input)
    if eps < 0 or (training and eps == 0):
        raise ValueError(f"batch_norm eps must be {'positive during training' if training else 'non-negative'}: {eps}")
    without_gradient("native_batch_norm", "running_mean", running_mean)
    without_gradient("native_batch_norm", "running_var", running_var)
    return aten.batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps, False)


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-05,
) -> Tensor:
    """Normalise each channel of each sample over its spatial dimensions."""
    if use_input_stats:
        _check_several(math.prod(input.shape[2:]), "spatial element", input)
    without_gradient("native_batch_norm", "running_mean", running_mean)
    without_gradient("native_batch_norm", "running_var", running_var)
    return aten.instance_norm(input, weight, bias, running_mean, running_var, use_input_stats, momentum, eps, False)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-05,
) -> Tensor:
    """Give the trailing dimensions of each sample zero mean and unit variance, then scale and shift each element.

    Formula:
        y = (x - mean) / sqrt(var + eps) * weight + bias, with the biased variance

    Args:
        input: x.
        normalized_shape: The sizes of the dimensions to normalise together, as a sequence.
        weight, bias: Tensors of that shape, or None.
        eps: Keeps the divisor above zero.

    Shape:
        (..., *normalized_shape), which the result keeps.

    Example:
        >>> import tshim as torch
        >>> torch.nn.functional.layer_norm(torch.tensor([[1.0, 2.0, 3.0]]), (3,))
        tensor([[-1.2247,  0.0000,  1.2247]])
    """
    return aten.layer_norm(input, normalized_shape, weight, bias, eps)


def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """Divide the last dimensions by their root mean square."""
    return aten.rms_norm(input, normalized_shape, weight, eps)


def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-05
) -> Tensor:
    """Normalise each of a sample's groups of channels."""
    if input.ndim < 2:
        raise RuntimeError(f"Expected at least 2 dimensions, (N, C, ...), but the input has {input.ndim}")
    _check_several(
        input.shape[0] * input.shape[1] // num_groups * math.prod(input.shape[2:]), "value per channel", input
    )
    return aten.group_norm(input, num_groups, weight, bias, eps)


def local_response_norm(input: Tensor, size: int, alpha: float = 0.0001, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """`x / (k + alpha * mean(x²)) ** beta`, with the mean taken over `size` neighbouring channels."""
    if input.ndim < 3:
        raise ValueError(f"Expected 3D or higher dimensionality input, got {input.ndim} dimensions")
    return aten._local_response_norm(input, size, alpha, beta, k) if input.numel() != 0 else input


def normalize(input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12, out: Tensor | None = None) -> Tensor:
    """Scale the vectors along a dimension to length 1. It subtracts no mean.

    Formula:
        y = x / max(norm(x, p), eps)

    Args:
        input: x.
        p: The order of the norm.
        dim: The dimension that each vector lies along.
        eps: The least divisor, so that a vector of zeros stays zero.
        out: A tensor to write the result into.

    Shape:
        Any shape, which the result keeps.

    Example:
        >>> import tshim as torch
        >>> torch.nn.functional.normalize(torch.tensor([[3.0, 4.0]]))
        tensor([[0.6000, 0.8000]])
    """
    lengths = input.norm(p, dim, True).clamp_min(eps)
    return input / lengths if out is None else aten.div(input, lengths, out=out)
