"""What the linear algebra kernels share: checks, strides, and small matrix helpers."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes, sizes
from tshim._core.sizes import Shape
from tshim._ops.helpers import Array, require
from tshim._registry import Promote, kernel, layouts

T = TypeVar("T")

LAPACK_TYPES = dtypes.FULL_FLOATS | dtypes.COMPLEXES
INTEGRAL = dtypes.INTS | dtypes.BOOL | dtypes.WIDE_UNSIGNED
NOT_LAPACK = dtypes.EVERY - LAPACK_TYPES


class _LinAlgError(RuntimeError):
    """A matrix is singular or not positive-definite, or a decomposition of it did not converge."""


LinAlgError = _LinAlgError


def refusing(name: str, refused: Collection[dtypes.dtype] = INTEGRAL) -> Callable[[dict[str, Any]], None]:
    """A `check` for the dtypes that PyTorch refuses with a plain RuntimeError, and not as unimplemented."""

    def check(call: dict[str, Any]) -> None:
        found = layouts.tensors_in(call)[0].dtype
        if found in refused and found in dtypes.HALVES:
            raise RuntimeError(f"{name}: Low precision dtypes not supported. Convert the {found.label} tensor first.")
        if found in refused:
            raise RuntimeError(f"{name}: Expected a floating point or complex tensor, but got {found.label}")

    return check


def lapack(*names: str, by_columns: tuple[int, ...] = (0,), **options: Any) -> Callable[[Any], Any]:
    """A `kernel` on matrices of one of LAPACK's dtypes. The results at the positions `by_columns` are column-major."""

    def layout(call: dict[str, Any], shape: Shape, position: int) -> Shape | None:
        return layouts.column_major(call, shape, position) if position in by_columns else None

    return kernel(*names, **{"promote": Promote.SAME, "accepts": LAPACK_TYPES, "layout": layout, **options})


def deprecation(name: str, replacement: str) -> str:
    return f"torch.{name} is deprecated. Call {replacement} instead."


def check_matrix(name: str, a: Any) -> None:
    if a.ndim < 2:
        raise RuntimeError(f"{name}: a matrix must have at least 2 dimensions, but got the shape {list(a.shape)}")


def check_square(name: str, a: Any) -> None:
    check_matrix(name, a)
    if a.shape[-1] != a.shape[-2]:
        raise RuntimeError(f"{name}: expected square matrices, but got the shape {list(a.shape)}")


def check_system(name: str, a: Array, b: Array, left: bool = True) -> None:
    """The shapes fit `a @ x = b`, or `x @ a = b` if not `left`."""
    check_square(name, a)
    check_matrix(name, b)
    if a.shape[-1] != b.shape[-2 if left else -1]:
        equation = "AX = B" if left else "XA = B"
        raise RuntimeError(f"{name}: Incompatible shapes for {equation}: A is {list(a.shape)} and B is {list(b.shape)}")


def holds_vectors(a: Any, b: Any) -> bool:
    """Whether the right-hand side `b` is one vector, or one for each matrix of `a`."""
    return bool(b.ndim == 1 or tuple(b.shape) == tuple(a.shape[:-1]))


def same_batch(*matrices: Array) -> list[Array]:
    """The matrices with their batch dimensions broadcast together."""
    batch = sizes.broadcast(*(matrix.shape[:-2] for matrix in matrices))
    return [jnp.broadcast_to(matrix, (*batch, *matrix.shape[-2:])) for matrix in matrices]


def adjoint(a: Array) -> Array:
    return a.mT.conj()


def diagonal(a: Array) -> Array:
    return jnp.diagonal(a, axis1=-2, axis2=-1)


def identity_like(a: Array) -> Array:
    return jnp.broadcast_to(jnp.eye(a.shape[-2], a.shape[-1], dtype=a.dtype), a.shape)


def reciprocal_gaps(values: Array) -> Array:
    """The matrix of `1 / (values[j] - values[i])`, with zeros on the diagonal."""
    same = jnp.eye(values.shape[-1], dtype=bool)
    return jnp.where(same, 0, 1 / jnp.where(same, 1, values[..., None, :] - values[..., :, None]))


def solve_triangle(a: Array, b: Array, *, lower: bool, left: bool = True, unit: bool = False) -> Array:
    """Solve with one triangle of `a`. The other is never read."""
    return jax.lax.linalg.triangular_solve(*same_batch(a, b), left_side=left, lower=lower, unit_diagonal=unit)


def first_zero(values: Array) -> Array:
    """LAPACK's `info`: the position, counted from 1, of the first zero in the last dimension, or 0 if there is none."""
    count = values.shape[-1]
    found = jnp.where(values == 0, jnp.arange(1, count + 1, dtype=np.int32), count + 1).min(-1, initial=count + 1)
    return (found % (count + 1)).astype(np.int32)


def require_success(info: Array, name: str, message: str, error: type[Exception] = LinAlgError) -> None:
    """Raise unless every `info` is 0. The `{1}` in the message is the first one that is not."""
    if info.size != 0:
        flat = info.reshape(-1)
        where = "(Batch element {0}): " if info.ndim else ""
        position = jnp.argmax(flat != 0)
        require(flat[position] == 0, error, f"{name}: {where}{message}", position, flat[position], at_once=True)


def where_finite(compute: Callable[[Array], T], a: Array) -> T:
    """`compute(a)`, or NaN for each matrix that is not finite. LAPACK's iterations may never end on such a matrix."""
    finite = jnp.isfinite(a).all((-2, -1))

    def kept(x: Array, otherwise: float) -> Array:
        return jnp.where(jnp.expand_dims(finite, tuple(range(finite.ndim, x.ndim))), x, otherwise)

    return jax.tree.map(lambda x: kept(x, np.nan), compute(kept(a, 0)))


def no_tangent(integers: Array) -> Array:
    return np.zeros(integers.shape, jax.dtypes.float0)


def without_derivative(reason: str, compute: Callable[..., T], *arrays: Array) -> T:
    """`compute(*arrays)`, which raises when it is differentiated."""

    def refuse(primals: Any, tangents: Any) -> Any:
        raise NotImplementedError(reason)

    function = jax.custom_jvp(compute)
    function.defjvp(refuse)
    return function(*arrays)


def with_derivative_of(stand_in: Callable[..., T], compute: Callable[..., T], *arrays: Array) -> T:
    """`compute(*arrays)`, differentiated as `stand_in`, another way to get the same values."""
    function = jax.custom_jvp(compute)
    function.defjvp(lambda primals, tangents: jax.jvp(stand_in, primals, tangents))
    return function(*arrays)
