"""What the distributions share: broadcasting, lazy attributes, and the two forms of a probability."""

import functools
import math
import numbers
from collections.abc import Callable
from typing import Any

import tshim
from tshim import Tensor

__all__ = [
    "broadcast_all",
    "clamp_probs",
    "lazy_property",
    "logits_to_probs",
    "probs_to_logits",
    "tril_matrix_to_vec",
    "vec_to_tril_matrix",
]

euler_constant = 0.5772156649015329
LOG_2PI = math.log(2 * math.pi)


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Broadcast tensors and numbers together. Numbers take the dtype and device of the first tensor."""
    if not all(isinstance(value, Tensor | numbers.Number) for value in values):
        raise ValueError("Input arguments must all be instances of Number or Tensor")
    first = next((value for value in values if isinstance(value, Tensor)), None)
    like = {"dtype": tshim.get_default_dtype()} if first is None else {"dtype": first.dtype, "device": first.device}
    tensors = [value if isinstance(value, Tensor) else tshim.tensor(value, **like) for value in values]
    return tuple(tshim.broadcast_tensors(*tensors))


def _standard_normal(shape: Any, dtype: Any, device: Any) -> Tensor:
    return tshim.empty(shape, dtype=dtype, device=device).normal_()


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.sum(tuple(range(-dim, 0))) if dim else value


def clamp_probs(probs: Tensor) -> Tensor:
    """Keep probabilities one rounding error away from 0 and 1."""
    margin = tshim.finfo(probs.dtype).eps
    return probs.clamp(margin, 1 - margin)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """From log odds if `is_binary`, or else from unnormalised log probabilities along the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The inverse of `logits_to_probs`, kept finite."""
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


def softplus(x: Tensor) -> Tensor:
    return -tshim.nn.functional.logsigmoid(-x)


def log_beta(a: Tensor, b: Tensor) -> Tensor:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


def inside_unit_interval(x: Tensor) -> Tensor:
    info = tshim.finfo(x.dtype)
    return x.clamp(info.tiny, 1 - info.eps)


def above_zero(sample: Tensor) -> Tensor:
    """Lift a fresh sample that underflowed, in place and unseen by autograd."""
    sample.detach().clamp_(min=tshim.finfo(sample.dtype).tiny)
    return sample


def diagonal_of(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1)


class lazy_property:
    """An attribute that is computed on first use, with gradients on, and then kept."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped, self.name = wrapped, wrapped.__name__
        functools.update_wrapper(self, wrapped)  # type: ignore[arg-type]

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, obj_type: Any = None) -> Any:
        if instance is None:
            return self
        with tshim.enable_grad():
            vars(instance)[self.name] = self.wrapped(instance)
        return vars(instance)[self.name]


def _lower_positions(size: int, diag: int, device: Any) -> tuple[Tensor, ...]:
    if not -size <= diag < size:
        raise ValueError(f"diag ({diag}) provided is outside [{-size}, {size - 1}].")
    return tuple(tshim.tril_indices(size, size, diag, device=device))


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements of each matrix that lie on or below a diagonal, row by row."""
    return mat[(..., *_lower_positions(mat.shape[-1], diag, mat.device))]


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros above the diagonal."""
    # The triangle's own side, counting the corner that a positive `diag` would add outside the matrix.
    count = vec.shape[-1] + max(diag, 0) * (diag + 1)
    side = (math.isqrt(8 * count + 1) - 1) // 2
    if side * (side + 1) != 2 * count:
        raise ValueError(f"{vec.shape[-1]} elements do not fill the lower triangle of a square matrix")
    matrix = vec.new_zeros((*vec.shape[:-1], side - diag, side - diag))
    matrix[(..., *_lower_positions(side - diag, diag, vec.device))] = vec
    return matrix
