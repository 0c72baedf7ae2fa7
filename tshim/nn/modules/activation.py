"""Nonlinearities."""

import warnings
from typing import Any

import tshim
from tshim import Tensor
from tshim.nn import functional as F
from tshim.nn import init
from tshim.nn.init import constant_, xavier_normal_, xavier_uniform_  # noqa: F401 (PyTorch has them here)
from tshim.nn.modules._attention import MultiheadAttention
from tshim.nn.modules._common import describe, new_parameter
from tshim.nn.modules.module import Module

# Pickles name this class by PyTorch's path.
MultiheadAttention.__module__ = __name__


class _MaybeInPlace(Module):
    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    extra_repr = describe(inplace=False)


class _AlongDim(Module):
    _added_later = {"dim": None}

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    extra_repr = describe("dim")


class ReLU(_MaybeInPlace):
    """The rectifier: replaces negative elements with zero. Its gradient at zero is zero.

    Formula:
        y = max(x, 0)

    Args:
        inplace: Overwrite the input, and return it.

    Shape:
        Any shape, which the result keeps.

    Example:
        >>> import tshim as torch
        >>> torch.nn.ReLU()(torch.tensor([-1.0, 0.0, 2.0]))
        tensor([0., 0., 2.])
    """

    def forward(self, input: Tensor) -> Tensor:
        return F.relu(input, inplace=self.inplace)


class SiLU(_MaybeInPlace):
    """A smooth rectifier, also called swish: weights each element by its own sigmoid.

    Formula:
        y = x / (1 + exp(-x))

    Args:
        inplace: Overwrite the input, and return it.

    Shape:
        Any shape, which the result keeps.

    Example:
        >>> import tshim as torch
        >>> torch.nn.SiLU()(torch.tensor([-1.0, 0.0, 2.0]))
        tensor([-0.2689,  0.0000,  1.7616])
    """

    def forward(self, input: Tensor) -> Tensor:
        return F.silu(input, inplace=self.inplace)


class Mish(_MaybeInPlace):
    """x · tanh(softplus(x))."""

    def forward(self, input: Tensor) -> Tensor:
        return F.mish(input, inplace=self.inplace)


class SELU(_MaybeInPlace):
    """An ELU scaled so that activations keep zero mean and unit variance."""

    def forward(self, input: Tensor) -> Tensor:
        return F.selu(input, inplace=self.inplace)


class Hardsigmoid(_MaybeInPlace):
    """clamp(x / 6 + 1 / 2, 0, 1)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.hardsigmoid(input, self.inplace)

    extra_repr = describe()


class Hardswish(_MaybeInPlace):
    """x · hardsigmoid(x)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.hardswish(input, self.inplace)

    extra_repr = describe()


class Threshold(Module):
    """x where it exceeds the threshold, else `value`."""

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__()
        self.threshold, self.value, self.inplace = threshold, value, inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.threshold(input, self.threshold, self.value, self.inplace)

    extra_repr = describe("threshold", "value", inplace=False)


class LeakyReLU(Module):
    """A rectifier that shrinks negative elements, so that they still pass a gradient.

    Formula:
        y = x if x > 0, and otherwise negative_slope * x

    Args:
        negative_slope: The factor for negative elements.
        inplace: Overwrite the input, and return it.

    Shape:
        Any shape, which the result keeps.

    Example:
        >>> import tshim as torch
        >>> torch.nn.LeakyReLU(0.1)(torch.tensor([-1.0, 0.0, 2.0]))
        tensor([-0.1000,  0.0000,  2.0000])
    """

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__()
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.leaky_relu(input, self.negative_slope, self.inplace)

    extra_repr = describe("negative_slope", inplace=False)


class RReLU(Module):
    """A leaky ReLU with random slopes in training, and their mean otherwise."""

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, inplace: bool = False) -> None:
        super().__init__()
        self.lower, self.upper, self.inplace = lower, upper, inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.rrelu(input, self.lower, self.upper, self.training, self.inplace)

    extra_repr = describe("lower", "upper", inplace=False)


class ELU(Module):
    """x where positive, else alpha · (eˣ - 1)."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.elu(input, self.alpha, self.inplace)

    extra_repr = describe("alpha", inplace=False)


class CELU(Module):
    """x where positive, else alpha · (exp(x / alpha) - 1)."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.celu(input, self.alpha, self.inplace)

    extra_repr = describe("alpha", inplace=False)


class Hardtanh(Module):
    """clamp(x, min_val, max_val)."""

    def __init__(
        self,
        min_val: float = -1.0,
        max_val: float = 1.0,
        inplace: bool = False,
        min_value: float | None = None,
        max_value: float | None = None,
    ) -> None:
        super().__init__()
        if min_value is not None or max_value is not None:
            warnings.warn(
                "min_value and max_value are deprecated: write min_val and max_val", FutureWarning, stacklevel=2
            )
            min_val, max_val = min_val if min_value is None else min_value, max_val if max_value is None else max_value
        if max_val <= min_val:
            raise AssertionError(f"max_val ({max_val}) must be greater than min_val ({min_val})")
        self.min_val, self.max_val, self.inplace = min_val, max_val, inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.hardtanh(input, self.min_val, self.max_val, self.inplace)

    extra_repr = describe("min_val", "max_val", inplace=False)


class ReLU6(Hardtanh):
    """clamp(x, 0, 6)."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(0.0, 6.0, inplace)

    extra_repr = describe(inplace=False)


class GELU(Module):
    """A smooth rectifier: weights each element by the chance that a standard normal number is below it.

    Formula:
        y = x * (1 + erf(x / sqrt(2))) / 2

    Args:
        approximate: "none", or "tanh" for x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2.

    Shape:
        Any shape, which the result keeps.

    Example:
        >>> import tshim as torch
        >>> torch.nn.GELU()(torch.tensor([-1.0, 0.0, 2.0]))
        tensor([-0.1587,  0.0000,  1.9545])
    """

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        return F.gelu(input, approximate=self.approximate)

    def extra_repr(self) -> str:
        return f"approximate={self.approximate!r}"


class GLU(_AlongDim):
    """a · sigmoid(b), for the two halves of a dimension."""

    dim: int

    def __init__(self, dim: int = -1) -> None:
        super().__init__(dim)

    def forward(self, input: Tensor) -> Tensor:
        return F.glu(input, self.dim)


class Softplus(Module):
    """log(1 + exp(beta · x)) / beta, taken as x above the threshold."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Tensor) -> Tensor:
        return F.softplus(input, self.beta, self.threshold)

    extra_repr = describe("beta", "threshold")


class Hardshrink(Module):
    """Zero within ±lambd, else x."""

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def forward(self, input: Tensor) -> Tensor:
        return F.hardshrink(input, self.lambd)

    extra_repr = describe("lambd", bare=1)


class Softshrink(Module):
    """x moved towards zero by at most lambd."""

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def forward(self, input: Tensor) -> Tensor:
        return F.softshrink(input, self.lambd)

    extra_repr = describe("lambd", bare=1)


class PReLU(Module):
    """A leaky ReLU that learns one slope, or one for each channel."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = new_parameter(num_parameters, device=device, dtype=dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)

    extra_repr = describe("num_parameters")


class Sigmoid(Module):
    """Squeezes each element into the range from 0 to 1, which turns a logit into a probability.

    Do not put it before `BCEWithLogitsLoss`, which includes it.

    Formula:
        y = 1 / (1 + exp(-x))

    Shape:
        Any shape, which the result keeps.

    Example:
        >>> import tshim as torch
        >>> torch.nn.Sigmoid()(torch.tensor([-1.0, 0.0, 2.0]))
        tensor([0.2689, 0.5000, 0.8808])
    """

    def forward(self, input: Tensor) -> Tensor:
        return tshim.sigmoid(input)


class Tanh(Module):
    """The hyperbolic tangent, which squeezes each element into the range from -1 to 1.

    Formula:
        y = (exp(x) - exp(-x)) / (exp(x) + exp(-x))

    Shape:
        Any shape, which the result keeps.

    Example:
        >>> import tshim as torch
        >>> torch.nn.Tanh()(torch.tensor([-1.0, 0.0, 2.0]))
        tensor([-0.7616,  0.0000,  0.9640])
    """

    def forward(self, input: Tensor) -> Tensor:
        return tshim.tanh(input)


class LogSigmoid(Module):
    """log(sigmoid(x))."""

    def forward(self, input: Tensor) -> Tensor:
        return F.logsigmoid(input)


class Softsign(Module):
    """x / (1 + |x|)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.softsign(input)


class Tanhshrink(Module):
    """x - tanh(x)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.tanhshrink(input)


class Softmax(_AlongDim):
    """Turns scores into probabilities that sum to 1 along a dimension.

    Do not put it before `CrossEntropyLoss`, which includes it.

    Formula:
        y[i] = exp(x[i]) / sum over j of exp(x[j])

    Args:
        dim: The dimension that i and j run along. Leaving it out is deprecated.

    Shape:
        Any shape, which the result keeps.

    Example:
        >>> import tshim as torch
        >>> torch.nn.Softmax(dim=-1)(torch.tensor([-1.0, 0.0, 2.0]))
        tensor([0.0420, 0.1142, 0.8438])
    """

    def forward(self, input: Tensor) -> Tensor:
        return F.softmax(input, self.dim)


class Softmin(_AlongDim):
    """softmax(-x)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.softmin(input, self.dim)


class LogSoftmax(_AlongDim):
    """log(softmax(x))."""

    def forward(self, input: Tensor) -> Tensor:
        return F.log_softmax(input, self.dim)


class Softmax2d(Module):
    """Softmax over the channels at each pixel."""

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() not in (3, 4):
            raise ValueError(f"Softmax2d: expected input to be 3D or 4D, got {input.dim()}D")
        return F.softmax(input, -3)
