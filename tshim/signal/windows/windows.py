"""Windows of `M` points. One that is not `sym` is periodic: the symmetric window of one more point, less its last."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from tshim._core import dtypes
from tshim._core.formats import strided
from tshim._core.tensor import Tensor
from tshim._registry import aten

__all__ = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "general_cosine",
    "general_hamming",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]

# From each point's distance to the middle, and the distance from end to end, to the window.
Curve = Callable[[Tensor, int], Tensor]
Dtype = dtypes.dtype | None


def _window(curve: Curve, M: int, sym: bool, dtype: Dtype, layout: Any, device: Any, requires_grad: bool) -> Tensor:
    dtype = dtype or dtypes.get_default_dtype()
    if M < 0:
        raise ValueError(f"a window requires a non-negative length, but got M={M}")
    if layout is not strided:
        raise ValueError(f"a window must be a strided tensor, but got {layout}")
    if dtype not in dtypes.FULL_FLOATS:
        raise ValueError(f"a window expects float32 or float64 dtypes, but got {dtype}")
    span = M - 1 if sym or M <= 1 else M
    offsets = aten.arange(M, dtype=dtype, device=device) - span / 2
    return curve(offsets, max(span, 1)).requires_grad_(requires_grad)


def exponential(
    M: int,
    *,
    center: float | None = None,
    tau: float = 1.0,
    sym: bool = True,
    dtype: Dtype = None,
    layout: Any = strided,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """`exp(-|n - center| / tau)`. The centre is the middle unless it is given."""
    if tau <= 0:
        raise ValueError(f"exponential: tau must be positive, but got {tau}")
    if sym and center is not None:
        raise ValueError("exponential: a symmetric window takes no center. Pass sym=False.")

    def curve(offsets: Tensor, span: int) -> Tensor:
        distances = offsets if center is None else offsets - offsets[:1] - center
        return (distances.abs() / -tau).exp()

    return _window(curve, M, sym, dtype, layout, device, requires_grad)


def cosine(
    M: int,
    *,
    sym: bool = True,
    dtype: Dtype = None,
    layout: Any = strided,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Half a period of a sine, which is 0 half a step beyond each end."""
    return _window(lambda x, span: (x * (math.pi / (span + 1))).cos(), M, sym, dtype, layout, device, requires_grad)


def gaussian(
    M: int,
    *,
    std: float = 1.0,
    sym: bool = True,
    dtype: Dtype = None,
    layout: Any = strided,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """A bell curve with a peak of 1 and a standard deviation of `std` points."""
    if std <= 0:
        raise ValueError(f"gaussian: std must be positive, but got {std}")
    return _window(lambda x, span: (x * x / (-2 * std * std)).exp(), M, sym, dtype, layout, device, requires_grad)


def kaiser(
    M: int,
    *,
    beta: float = 12.0,
    sym: bool = True,
    dtype: Dtype = None,
    layout: Any = strided,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """The Bessel function I0 of a half circle of radius `beta`, scaled to a peak of 1."""
    if beta < 0:
        raise ValueError(f"kaiser: beta must be non-negative, but got {beta}")

    def curve(offsets: Tensor, span: int) -> Tensor:
        return aten.kaiser_window(M, not sym, beta, dtype=offsets.dtype, device=offsets.device)

    return _window(curve, M, sym, dtype, layout, device, requires_grad)


def bartlett(
    M: int,
    *,
    sym: bool = True,
    dtype: Dtype = None,
    layout: Any = strided,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """A triangle that is 0 at both ends."""
    return _window(lambda x, span: 1 - x.abs() / (span / 2), M, sym, dtype, layout, device, requires_grad)


def general_cosine(
    M: int,
    *,
    a: Iterable[float],
    sym: bool = True,
    dtype: Dtype = None,
    layout: Any = strided,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """A sum of harmonics about the middle, the first of them constant, with the weights `a`."""

    def curve(offsets: Tensor, span: int) -> Tensor:
        if M <= 1:
            return aten.ones_like(offsets)
        if not isinstance(a, Iterable):
            raise TypeError(f"general_cosine: the coefficients must be a list or tuple, but got {a!r}")
        terms = [weight * (offsets * (2 * math.pi * k / span)).cos() for k, weight in enumerate(a)]
        if not terms:
            raise ValueError("general_cosine: the coefficients cannot be empty")
        return sum(terms[1:], terms[0])

    return _window(curve, M, sym, dtype, layout, device, requires_grad)


def general_hamming(
    M: int,
    *,
    alpha: float = 0.54,
    sym: bool = True,
    dtype: Dtype = None,
    layout: Any = strided,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """A constant of `alpha` plus one cosine, with a peak of 1."""
    return general_cosine(
        M, a=(alpha, 1 - alpha), sym=sym, dtype=dtype, layout=layout, device=device, requires_grad=requires_grad
    )


def hamming(
    M: int,
    *,
    sym: bool = True,
    dtype: Dtype = None,
    layout: Any = strided,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """A raised cosine that is 0.08 at the ends."""
    return general_hamming(M, sym=sym, dtype=dtype, layout=layout, device=device, requires_grad=requires_grad)


def hann(
    M: int,
    *,
    sym: bool = True,
    dtype: Dtype = None,
    layout: Any = strided,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """A raised cosine that is 0 at the ends."""
    return general_hamming(
        M, alpha=0.5, sym=sym, dtype=dtype, layout=layout, device=device, requires_grad=requires_grad
    )


def blackman(
    M: int,
    *,
    sym: bool = True,
    dtype: Dtype = None,
    layout: Any = strided,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Blackman's sum of three cosines."""
    return general_cosine(
        M, a=(0.42, 0.5, 0.08), sym=sym, dtype=dtype, layout=layout, device=device, requires_grad=requires_grad
    )


def nuttall(
    M: int,
    *,
    sym: bool = True,
    dtype: Dtype = None,
    layout: Any = strided,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Nuttall's sum of four cosines, the one with the lowest side lobes."""
    weights = 0.3635819, 0.4891775, 0.1365995, 0.0106411
    return general_cosine(M, a=weights, sym=sym, dtype=dtype, layout=layout, device=device, requires_grad=requires_grad)
