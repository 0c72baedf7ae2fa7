"""The layers that draw random numbers: dropout, rrelu and Gumbel-softmax."""

import warnings

from tshim._core import formats
from tshim._core.tensor import Tensor
from tshim._registry import aten


def _drop(operator: str, input: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    if p < 0 or p > 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")
    return getattr(aten, f"{operator}_" if inplace else operator)(input, p, training)


def _drop_channels(input: Tensor, p: float, training: bool, inplace: bool, batched: bool) -> Tensor:
    if batched:
        return _drop("feature_dropout", input, p, training, inplace)
    result = _drop("feature_dropout", input.unsqueeze(0), p, training, inplace)
    return input if inplace else result.squeeze(0)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero elements at random and enlarge the others, so that the expected value is unchanged.

    Formula:
        y = 0 with probability p, and otherwise x / (1 - p)

    Args:
        input: x.
        p: The probability that an element is dropped.
        training: If False, return the input. In a module pass `self.training`, or it drops after `eval()` too.
        inplace: Overwrite the input, and return it.

    Shape:
        Any shape, which the result keeps.

    Example:
        >>> import tshim as torch
        >>> set(torch.nn.functional.dropout(torch.ones(100), p=0.5).tolist()) == {0.0, 2.0}
        True
    """
    return _drop("dropout", input, p, training, inplace)


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of an (N, C, L) or (C, L) input."""
    if input.ndim not in (2, 3):
        raise RuntimeError(f"dropout1d: Expected 2D or 3D input, but its shape is {list(input.shape)}")
    return _drop_channels(input, p, training, inplace, batched=input.ndim == 3)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of an (N, C, H, W) input. A 3-D input counts as (N, C, L)."""
    if input.ndim != 4:
        message = f"dropout2d: Received a {input.ndim}-D input, and takes its second dimension for the channels."
        warnings.warn(f"{message} Use dropout1d for sequences, or dropout for single elements.", stacklevel=2)
    return _drop_channels(input, p, training, inplace, batched=True)


def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of an (N, C, D, H, W) or (C, D, H, W) input."""
    if input.ndim not in (4, 5):
        message = f"dropout3d: Received a {input.ndim}-D input, and takes its first dimension for the channels."
        warnings.warn(f"{message} It is meant for 4-D and 5-D inputs.", stacklevel=2)
    return _drop_channels(input, p, training, inplace, batched=input.ndim == 5)


def alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """Dropout that keeps the zero mean and unit variance of SELU's outputs."""
    return _drop("alpha_dropout", input, p, training, inplace)


def feature_alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """`alpha_dropout` of whole channels."""
    return _drop("feature_alpha_dropout", input, p, training, inplace)


def rrelu(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: bool = False
) -> Tensor:
    """Leaky ReLU with slopes drawn between `lower` and `upper` in training, and their midpoint otherwise."""
    return (aten.rrelu_ if inplace else aten.rrelu)(input, lower, upper, training)


def rrelu_(input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False) -> Tensor:
    """`rrelu`, in place."""
    return aten.rrelu_(input, lower, upper, training)


def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """A differentiable draw from the categories along `dim`. `hard` makes it one-hot, with the soft draw's gradient."""
    if eps != 1e-10:
        warnings.warn("gumbel_softmax: `eps` is deprecated, and is not used", stacklevel=2)
    delays = aten.empty_like(logits, memory_format=formats.contiguous_format).exponential_()
    soft = ((logits - delays.log()) / tau).softmax(dim)
    if not hard:
        return soft
    winner = soft.new_zeros(soft.shape).scatter_(dim, soft.argmax(dim, keepdim=True), 1.0)
    return winner - soft.detach() + soft
