"""Dropout layers, which are the identity outside training."""

from tshim import Tensor
from tshim.nn import functional as F
from tshim.nn.modules._common import describe
from tshim.nn.modules.module import Module


class _DropoutNd(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        if p < 0 or p > 1:
            raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")
        self.p, self.inplace = p, inplace

    extra_repr = describe("p", "inplace")


class Dropout(_DropoutNd):
    """In training, zeroes elements at random and enlarges the others, so that the expected value is unchanged.

    Each call draws a new mask. After `eval()` it returns its input.

    Formula:
        y = 0 with probability p, and otherwise x / (1 - p)

    Args:
        p: The probability that an element is dropped.
        inplace: Overwrite the input, and return it.

    Shape:
        Any shape, which the result keeps.

    Example:
        >>> import tshim as torch
        >>> drop = torch.nn.Dropout(0.5)
        >>> set(drop(torch.ones(100)).tolist()) == {0.0, 2.0}
        True
        >>> drop.eval()(torch.ones(3))
        tensor([1., 1., 1.])
    """

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)


class Dropout1d(_DropoutNd):
    """Drops whole channels of (N, C, L)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_DropoutNd):
    """Drops whole channels of (N, C, H, W)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.inplace)


class Dropout3d(_DropoutNd):
    """Drops whole channels of (N, C, D, H, W)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout3d(input, self.p, self.training, self.inplace)


class AlphaDropout(_DropoutNd):
    """Dropout that keeps the mean and variance of SELU activations. As in PyTorch, it never works in place."""

    def forward(self, input: Tensor) -> Tensor:
        return F.alpha_dropout(input, self.p, self.training)


class FeatureAlphaDropout(_DropoutNd):
    """Alpha dropout of whole channels. As in PyTorch, it never works in place."""

    def forward(self, input: Tensor) -> Tensor:
        return F.feature_alpha_dropout(input, self.p, self.training)
