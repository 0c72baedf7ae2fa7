"""Elementwise activations. With `inplace=True`, one writes its result over its input."""

from tshim._core.tensor import Tensor
from tshim._registry import aten

elu_ = aten.elu_
gelu = aten.gelu
hardtanh_ = aten.hardtanh_
leaky_relu_ = aten.leaky_relu_
logsigmoid = aten.log_sigmoid
softplus = aten.softplus
softshrink = aten.softshrink


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """The rectifier: replace negative elements with zero. Its gradient at zero is zero.

    Formula:
        y = max(x, 0)

    Args:
        input: x.
        inplace: Overwrite the input, and return it.

    Shape:
        Any shape, which the result keeps.

    Example:
        >>> import tshim as torch
        >>> torch.nn.functional.relu(torch.tensor([-1.0, 0.0, 2.0]))
        tensor([0., 0., 2.])
    """
    return aten.relu_(input) if inplace else aten.relu(input)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """x held between 0 and 6."""
    return aten.relu6_(input) if inplace else aten.relu6(input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, and `negative_slope * x` elsewhere."""
    return (aten.leaky_relu_ if inplace else aten.leaky_relu)(input, negative_slope)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """x where it is above `threshold`, and `value` elsewhere."""
    return (aten.threshold_ if inplace else aten.threshold)(input, threshold, value)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return (aten.elu_ if inplace else aten.elu)(input, alpha)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    return (aten.celu_ if inplace else aten.celu)(input, alpha)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`1.0507 * elu(x, 1.6733)`, which keeps a mean of 0 and a variance of 1."""
    return aten.selu_(input) if inplace else aten.selu(input)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`."""
    return aten.silu_(input) if inplace else aten.silu(input)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return aten.mish_(input) if inplace else aten.mish(input)


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """x held between `min_val` and `max_val`."""
    if min_val > max_val:
        raise ValueError(f"min_val cannot be greater than max_val, but they are {min_val} and {max_val}")
    return (aten.hardtanh_ if inplace else aten.hardtanh)(input, min_val, max_val)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`relu6(x + 3) / 6`."""
    return aten.hardsigmoid_(input) if inplace else aten.hardsigmoid(input)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return aten.hardswish_(input) if inplace else aten.hardswish(input)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of `dim`, times the sigmoid of its second half."""
    return aten.glu(input, dim)


def softsign(input: Tensor) -> Tensor:
    """`x / (1 + |x|)`."""
    return aten.div(input, aten.add(aten.abs(input), 1))


def tanhshrink(input: Tensor) -> Tensor:
    """`x - tanh(x)`."""
    return aten.sub(input, aten.tanh(input))


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return aten.tanh(input)


def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return aten.sigmoid(input)
