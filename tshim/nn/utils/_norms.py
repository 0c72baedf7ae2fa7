"""The maths of weight and spectral normalisation, shared by their hook and parametrization forms."""

from typing import Any

import tshim
from tshim import Tensor
from tshim.nn import functional as F
from tshim.nn.modules.conv import ConvTranspose1d, ConvTranspose2d, ConvTranspose3d


def magnitude(weight: Tensor, dim: int) -> Tensor:
    """The 2-norm over all dimensions but `dim`, shaped to broadcast. A `dim` of -1 means over all of them."""
    if dim == -1:
        return tshim.linalg.vector_norm(weight)
    slices = as_matrix(weight, dim)
    shape = [-1 if axis == dim % weight.dim() else 1 for axis in range(weight.dim())]
    return tshim.linalg.vector_norm(slices, dim=1).reshape(shape)


def with_magnitude(direction: Tensor, g: Tensor, dim: int) -> Tensor:
    """Rescale each slice of `direction` to the norm that `g` gives it."""
    return direction * (g / magnitude(direction, dim))


def output_dim(module: Any) -> int:
    """The dimension of a layer's weight that runs over its outputs."""
    return int(isinstance(module, ConvTranspose1d | ConvTranspose2d | ConvTranspose3d))


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    """One row for each index of `dim`."""
    return weight.movedim(dim, 0).reshape(weight.shape[dim], -1)


def unit(vector: Tensor, eps: float) -> Tensor:
    """Normalise a vector."""
    return F.normalize(vector, dim=0, eps=eps)


def random_singular_vectors(matrix: Tensor, eps: float) -> list[Tensor]:
    """Draw a left and then a right starting vector for the power method."""
    return [unit(matrix.new_empty(size).normal_(), eps) for size in matrix.shape]


def largest_singular_value(matrix: Tensor, u: Tensor, v: Tensor) -> Tensor:
    """Estimate it from copies of the vectors, since another forward may update them before this one's backward."""
    return tshim.vdot(u.clone(), tshim.mv(matrix, v.clone()))


def check_iterations(count: int) -> None:
    """Refuse a power method without steps."""
    if count <= 0:
        raise ValueError(f"Expected n_power_iterations to be positive, but got {count}")
