"""In-place initialisers. Each draws the same random numbers, in the same order, as PyTorch's."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import tshim
from tshim import Tensor
from tshim._dispatch.call_forms import hand_over_by_keyword
from tshim._dispatch.overrides import overridable

_GAINS = {"linear": 1, "sigmoid": 1, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}
_GAINS |= {f"{kind}{dims}d": 1 for kind in ("conv", "conv_transpose") for dims in (1, 2, 3)}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the factor by which weights should grow to keep the variance through this nonlinearity."""
    if nonlinearity in _GAINS:
        return _GAINS[nonlinearity]
    if nonlinearity != "leaky_relu":
        raise ValueError(f"Unsupported nonlinearity {nonlinearity}")
    slope = 0.01 if param is None else param
    if isinstance(slope, bool) or not isinstance(slope, int | float):
        raise ValueError(f"negative_slope {param} not a valid number")
    return math.sqrt(2 / (1 + slope**2))


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.dim() < 2:
        raise ValueError(f"Fan in and fan out are undefined with fewer than 2 dimensions, got {tensor.dim()}")
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"Mode {mode} not supported: choose 'fan_in' or 'fan_out'")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


# Libraries replace the public functions to skip or log initialisation, and expect one call for each tensor.
# So the public functions share these private ones and never call each other.


def _no_grad_uniform_(tensor: Tensor, a: float, b: float, generator: Any = None) -> Tensor:
    with tshim.no_grad():
        return tensor.uniform_(a, b, generator=generator)


def _no_grad_normal_(tensor: Tensor, mean: float, std: float, generator: Any = None) -> Tensor:
    with tshim.no_grad():
        return tensor.normal_(mean, std, generator=generator)


def _no_grad_fill_(tensor: Tensor, val: float) -> Tensor:
    with tshim.no_grad():
        return tensor.fill_(val)


def _no_grad_zero_(tensor: Tensor) -> Tensor:
    with tshim.no_grad():
        return tensor.zero_()


def _no_grad_trunc_normal_(
    tensor: Tensor, mean: float, std: float, a: float, b: float, generator: Any = None
) -> Tensor:
    """Sample by rejection: from the normal when [a, b] holds enough of its mass, else from a uniform."""
    if tensor.device.type == "meta":
        return tensor
    if not a - 2 * std <= mean <= b + 2 * std:
        warnings.warn("mean is more than 2 std from [a, b], so few draws will be accepted", stacklevel=3)

    def from_normal(values: Tensor) -> Tensor:
        values.normal_(mean, std, generator=generator)
        return (values < low) | (values > high)

    def from_uniform(values: Tensor) -> Tensor:
        values.uniform_(a, b, generator=generator)
        log_peak = -0.5 * ((min(max(mean, a), b) - mean) / std) ** 2
        log_density = ((values - mean) / std).pow(2) * -0.5 - log_peak
        return tshim.empty_like(values).uniform_(generator=generator).log() > log_density

    low, high = tshim.tensor([a, b], dtype=tensor.dtype, device="cpu").tolist()
    mass = (math.erf((b - mean) / std / math.sqrt(2)) - math.erf((a - mean) / std / math.sqrt(2))) / 2
    draw = from_normal if mass > 0.3 else from_uniform
    with tshim.no_grad():
        rejected = draw(tensor)
        while rejected.any():
            fresh = tshim.empty_like(tensor)
            rejected_again = draw(fresh)
            tensor.copy_(tshim.where(rejected, fresh, tensor))
            rejected = rejected & rejected_again
    return tensor


@overridable
def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Any = None) -> Tensor:
    """Fill with draws from U(a, b)."""
    return _no_grad_uniform_(tensor, a, b, generator)


@overridable
def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Any = None) -> Tensor:
    """Fill with draws from N(mean, std²)."""
    return _no_grad_normal_(tensor, mean, std, generator)


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, generator: Any = None
) -> Tensor:
    """Fill with draws from N(mean, std²) that lie within [a, b]."""
    return _no_grad_trunc_normal_(tensor, mean, std, a, b, generator)


@overridable
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with one value."""
    return _no_grad_fill_(tensor, val)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return _no_grad_fill_(tensor, 1.0)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return _no_grad_zero_(tensor)


def eye_(tensor: Tensor) -> Tensor:
    """Make a matrix the identity."""
    if tensor.dim() != 2:
        raise ValueError(f"Only tensors with 2 dimensions are supported, got {tensor.dim()}")
    with tshim.no_grad():
        tensor.zero_().diagonal().fill_(1)
    return tensor


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Make a convolution's weight pass as many channels through as each group can."""
    if tensor.dim() not in (3, 4, 5):
        raise ValueError(f"Only tensors with 3, 4, or 5 dimensions are supported, got {tensor.dim()}")
    if tensor.shape[0] % groups:
        raise ValueError(f"dim 0 must be divisible by groups, got {tensor.shape[0]} and {groups}")
    with tshim.no_grad():
        centre = tensor.zero_()[(..., *(size // 2 for size in tensor.shape[2:]))]
        centre.unflatten(0, (groups, tensor.shape[0] // groups)).diagonal(0, 1, 2).fill_(1)
    return tensor


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_calculate_fan_in_and_fan_out(tensor)))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """Fill a weight in place by Glorot's rule, which balances the variance of the forward and backward passes.

    Formula:
        Uniform within ±gain * sqrt(6 / (fan_in + fan_out))

    Args:
        tensor: The weight, which is returned. Autograd does not record the write.
        gain: A factor for the activation that follows, such as `calculate_gain("tanh")`.
        generator: The source of random numbers, if not the default one.

    Shape:
        (out, in, *kernel). fan_in is `in` times the kernel's elements, and fan_out is `out` times them.

    Example:
        >>> import tshim as torch
        >>> weight = torch.nn.init.xavier_uniform_(torch.empty(2, 4))
        >>> bool(weight.abs().max() <= 1)
        True
    """
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return _no_grad_uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """Fill normally, with variance 2·gain² / (fan_in + fan_out)."""
    return _no_grad_normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float | None:
    if 0 in tensor.shape:
        warnings.warn("Initializing zero-element tensors is a no-op", stacklevel=3)
        return None
    return calculate_gain(nonlinearity, a) / math.sqrt(_calculate_correct_fan(tensor, mode))


@overridable
def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu", generator: Any = None
) -> Tensor:
    """Fill uniformly, with variance gain² / fan."""
    std = _kaiming_std(tensor, a, mode, nonlinearity)
    return tensor if std is None else _no_grad_uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std, generator)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu", generator: Any = None
) -> Tensor:
    """Fill a weight in place by He's rule, which keeps the variance steady through layers with rectifiers.

    Formula:
        Normal, with mean 0 and standard deviation gain / sqrt(fan). For a rectifier, gain = sqrt(2 / (1 + a**2)).

    Args:
        tensor: The weight, which is returned. Autograd does not record the write.
        a: The negative slope, for "leaky_relu".
        mode: "fan_in" keeps the variance of the activations, and "fan_out" that of the gradients.
        nonlinearity: The name of the activation, which decides the gain.
        generator: The source of random numbers, if not the default one.

    Shape:
        (out, in, *kernel). fan_in is `in` times the kernel's elements, and fan_out is `out` times them.

    Example:
        >>> import tshim as torch
        >>> weight = torch.nn.init.kaiming_normal_(torch.empty(200, 50), nonlinearity="relu")
        >>> round(weight.std().item(), 1)
        0.2
    """
    std = _kaiming_std(tensor, a, mode, nonlinearity)
    return tensor if std is None else _no_grad_normal_(tensor, 0, std, generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Any = None) -> Tensor:
    """Fill with a uniformly random (semi-)orthogonal matrix, taking all trailing dimensions as columns."""
    if tensor.dim() < 2:
        raise ValueError(f"Only tensors with 2 or more dimensions are supported, got {tensor.dim()}")
    if tensor.numel() == 0 or tensor.device.type == "meta":
        return tensor
    with tshim.no_grad():
        noise = tensor.new_empty((tensor.shape[0], math.prod(tensor.shape[1:]))).normal_(generator=generator)
        wide = noise.shape[0] < noise.shape[1]
        q, r = tshim.linalg.qr(noise.t() if wide else noise)
        # QR leaves each column's sign to convention, which would bias the distribution.
        q = q * r.diagonal().sign() * gain
        return tensor.copy_((q.t() if wide else q).reshape(tensor.shape))


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Any = None) -> Tensor:
    """Fill a matrix normally, then zero a random fraction of each column."""
    if tensor.dim() != 2:
        raise ValueError(f"Only tensors with 2 dimensions are supported, got {tensor.dim()}")
    if tensor.device.type == "meta":
        return tensor
    rows, columns = tensor.shape
    with tshim.no_grad():
        tensor.normal_(0, std, generator=generator)
        for column in range(columns):
            # PyTorch picks the rows with the global generator, even when given another.
            tensor[tshim.randperm(rows)[: math.ceil(sparsity * rows)], column] = 0
    return tensor


def _deprecated(current: Any) -> Callable[..., Tensor]:
    name = current.__name__.removesuffix("_")

    def alias(*args: Any, **kwargs: Any) -> Tensor:
        warnings.warn(f"`nn.init.{name}` is now deprecated: write `nn.init.{name}_`", FutureWarning, stacklevel=2)
        return current(*args, **kwargs)

    alias.__name__ = alias.__qualname__ = name
    return alias


hand_over_by_keyword([uniform_, normal_, constant_, kaiming_uniform_], positional=0)

uniform, normal, constant = map(_deprecated, (uniform_, normal_, constant_))
eye, dirac, orthogonal, sparse = map(_deprecated, (eye_, dirac_, orthogonal_, sparse_))
xavier_uniform, xavier_normal = map(_deprecated, (xavier_uniform_, xavier_normal_))
kaiming_uniform, kaiming_normal = map(_deprecated, (kaiming_uniform_, kaiming_normal_))
