"""Ready-made parametrizations: weight norm, spectral norm and orthogonality."""

import enum
from typing import Any

import tshim
from tshim import Tensor
from tshim.nn.modules.module import Module
from tshim.nn.utils import _norms
from tshim.nn.utils.parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]


def _tensor_of(module: Module, name: str) -> Tensor:
    tensor = getattr(module, name, None)
    if not isinstance(tensor, Tensor):
        raise ValueError(f"Module '{module}' has no parameter or buffer with name '{name}'")
    return tensor


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return _norms.with_magnitude(weight_v, weight_g, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return _norms.magnitude(weight, self.dim), weight


def weight_norm(module: Module, name: str = "weight", dim: int | None = 0) -> Module:
    """Learn a weight's magnitude and direction separately. State dicts of the older `weight_norm` load too."""

    def rename_older_keys(state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        older = [f"{prefix}{name}_g", f"{prefix}{name}_v"]
        if all(key in state_dict for key in older):
            for index, key in enumerate(older):
                state_dict[f"{prefix}parametrizations.{name}.original{index}"] = state_dict.pop(key)

    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(rename_older_keys)
    return module


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        super().__init__()
        if not -weight.dim() <= dim < weight.dim():
            raise IndexError(f"Dimension out of range for a weight of {weight.dim()} dimensions: {dim}")
        _norms.check_iterations(n_power_iterations)
        self.dim, self.eps = dim % weight.dim(), eps
        if weight.dim() > 1:
            self.n_power_iterations = n_power_iterations
            matrix = _norms.as_matrix(weight.detach(), self.dim)
            for name, vector in zip(("_u", "_v"), _norms.random_singular_vectors(matrix, eps), strict=True):
                self.register_buffer(name, vector)
            self._power_method(matrix, 15)

    def _power_method(self, weight_mat: Tensor, n_power_iterations: int) -> None:
        with tshim.no_grad():
            for _ in range(n_power_iterations):
                self._u.copy_(_norms.unit(tshim.mv(weight_mat, self._v), self.eps))
                self._v.copy_(_norms.unit(tshim.mv(weight_mat.mH, self._u), self.eps))

    def forward(self, weight: Tensor) -> Tensor:
        if weight.dim() == 1:
            return _norms.unit(weight, self.eps)
        matrix = _norms.as_matrix(weight, self.dim)
        if self.training:
            self._power_method(matrix, self.n_power_iterations)
        return weight / _norms.largest_singular_value(matrix, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: Module, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Module:
    """Keep a weight's largest singular value at one. Each read in training refines the estimate."""
    dim = _norms.output_dim(module) if dim is None else dim
    return register_parametrization(module, name, _SpectralNorm(_tensor_of(module, name), n_power_iterations, dim, eps))


class _OrthMaps(enum.Enum):
    matrix_exp = enum.auto()
    cayley = enum.auto()
    householder = enum.auto()


def _identity(like: Tensor, size: int) -> Tensor:
    return tshim.eye(size, dtype=like.dtype, device=like.device)


def _has_orthonormal_columns(matrix: Tensor) -> bool:
    rows, columns = matrix.shape[-2:]
    return tshim.allclose(
        matrix.mH @ matrix, _identity(matrix, columns), atol=10 * rows * tshim.finfo(matrix.dtype).eps
    )


def _orthonormalised(matrix: Tensor) -> Tensor:
    """The Q of the QR decomposition whose R has a positive diagonal."""
    q, r = tshim.linalg.qr(matrix)
    return q * r.diagonal(0, -2, -1).sgn().unsqueeze(-2)


class _Orthogonal(Module):
    """Maps a matrix's lower triangle to orthonormal columns. A wide matrix is handled as its transpose."""

    def __init__(self, weight: Tensor, orthogonal_map: _OrthMaps, *, use_trivialization: bool = True) -> None:
        super().__init__()
        if weight.is_complex() and orthogonal_map is _OrthMaps.householder:
            raise ValueError("The householder parametrization does not support complex tensors.")
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        if use_trivialization:
            self.register_buffer("base", None)

    def forward(self, X: Tensor) -> Tensor:
        wide = X.shape[-2] < X.shape[-1]
        tall = X.mT if wide else X
        rows, columns = tall.shape[-2:]
        if self.orthogonal_map is _OrthMaps.householder:
            reflectors = tall.tril(-1)
            q = tshim.linalg.householder_product(reflectors, 2 / (1 + (reflectors * reflectors).sum(-2)))
            # The diagonal holds signs, which the cast to integers shields from gradients.
            q = q * tall.diagonal(0, -2, -1).int().unsqueeze(-2)
        else:
            lower = tshim.cat([tall.tril(), tall.new_zeros((*tall.shape[:-1], rows - columns))], -1)
            skew, eye = lower - lower.mH, _identity(tall, rows)
            cayley = self.orthogonal_map is _OrthMaps.cayley
            q = tshim.linalg.solve(eye - skew / 2, eye + skew / 2) if cayley else tshim.linalg.matrix_exp(skew)
            q = q[..., :columns]
        q = self.base @ q if "base" in self._buffers else q
        return q.mT if wide else q

    def right_inverse(self, Q: Tensor) -> Tensor:
        if Q.shape != self.shape:
            raise ValueError(f"Expected a matrix or batch of matrices of shape {self.shape}, got {Q.shape}")
        wide = Q.shape[-2] < Q.shape[-1]
        tall = (Q.mT if wide else Q).detach()
        rows, columns = tall.shape[-2:]
        if "base" in self._buffers:
            # The base takes the value, completed to a square, and the parameter starts at the map's identity.
            if rows != columns:
                extra = tshim.randn((*tall.shape[:-1], rows - columns), dtype=Q.dtype, device=Q.device)
                self.base = _orthonormalised(tshim.cat([tall, extra], -1))
            else:
                self.base = tall.clone() if _has_orthonormal_columns(tall) else _orthonormalised(tall)
            start = tshim.zeros_like(Q)
            start.diagonal(0, -2, -1).fill_(-1)
            return start
        if self.orthogonal_map is not _OrthMaps.householder:
            raise NotImplementedError("Assigning to a matrix_exp or cayley parametrization needs use_trivialization")
        reflectors, scales = tshim.geqrf(tall)
        signs = reflectors.diagonal(0, -2, -1)
        signs.copy_(tshim.where(scales == 0, -signs.sign(), signs.sign()))
        return reflectors.mT if wide else reflectors


def orthogonal(
    module: Module, name: str = "weight", orthogonal_map: str | None = None, *, use_trivialization: bool = True
) -> Module:
    """Keep a matrix, or a batch of matrices, orthogonal or unitary."""
    weight = _tensor_of(module, name)
    if weight.dim() < 2:
        raise ValueError(f"Expected a matrix or batch of matrices, got {weight.dim()} dimensions")
    if orthogonal_map is None:
        orthogonal_map = "matrix_exp" if weight.shape[-2] == weight.shape[-1] or weight.is_complex() else "householder"
    if orthogonal_map not in _OrthMaps.__members__:
        raise ValueError(f"orthogonal_map has to be one of {list(_OrthMaps.__members__)}, got {orthogonal_map!r}")
    parametrization = _Orthogonal(weight, _OrthMaps[orthogonal_map], use_trivialization=use_trivialization)
    return register_parametrization(module, name, parametrization, unsafe=True)
