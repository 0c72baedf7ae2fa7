"""Softmax, softmin and log-softmax."""

import warnings
from typing import Any

from tshim._core.tensor import Tensor
from tshim._registry import aten


def _guessed_dim(name: str, input: Tensor, stacklevel: int) -> int:
    warnings.warn(f"Implicit dimension choice for {name} has been deprecated: pass dim=", stacklevel=stacklevel)
    return 0 if input.ndim in (0, 1, 3) else 1


def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Tensor:
    """Turn scores into probabilities that sum to 1 along a dimension. Large scores do not overflow.

    Formula:
        y[i] = exp(x[i]) / sum over j of exp(x[j])

    Args:
        input: The scores x. One of -inf gets a probability of 0.
        dim: The dimension that i and j run along. Leaving it out is deprecated.
        dtype: Cast the input to this first.

    Shape:
        Any shape, which the result keeps.

    Example:
        >>> import tshim as torch
        >>> torch.nn.functional.softmax(torch.tensor([-1.0, 0.0, 2.0]), dim=-1)
        tensor([0.0420, 0.1142, 0.8438])
    """
    return aten.softmax(input, _guessed_dim("softmax", input, _stacklevel) if dim is None else dim, dtype)


def softmin(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Tensor:
    """The softmax of `-input`."""
    return aten.softmax(-input, _guessed_dim("softmin", input, _stacklevel) if dim is None else dim, dtype)


def log_softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Tensor:
    """The logarithm of the softmax, which stays accurate where that underflows. `nll_loss` takes its result.

    Formula:
        y[i] = x[i] - log(sum over j of exp(x[j]))

    Args:
        input: The scores x.
        dim: The dimension that i and j run along. Leaving it out is deprecated.
        dtype: Cast the input to this first.

    Shape:
        Any shape, which the result keeps.

    Example:
        >>> import tshim as torch
        >>> torch.nn.functional.log_softmax(torch.tensor([-1.0, 0.0, 2.0]), dim=-1)
        tensor([-3.1698, -2.1698, -0.1698])
    """
    return aten.log_softmax(input, _guessed_dim("log_softmax", input, _stacklevel) if dim is None else dim, dtype)
