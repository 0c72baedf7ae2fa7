"""The classical orthogonal polynomials. The degree is a tensor too: it is truncated, and a negative one gives 0."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._core.casting import cast
from tshim._ops.helpers import Array, divide
from tshim._ops.pointwise.rules import Function, floating


def _recurrence(degree: Array, first: Array, following: Function) -> Array:
    """Term `degree` of the sequence that starts 1, `first`, and goes on with `following(k, term k, term k - 1)`."""

    def unfinished(k: Array, current: Array) -> Array:
        return (k < degree) & (current == current)

    def step(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        k, current, before = carry
        return (
            k + 1,
            jnp.where(unfinished(k, current), following(k.astype(first.dtype), current, before), current),
            current,
        )

    start = jnp.ones((), degree.dtype), first, jnp.ones_like(first)
    last = lax.while_loop(lambda carry: unfinished(*carry[:2]).any(), step, start)[1]
    return jnp.where(degree > 0, last, (degree == 0).astype(first.dtype))


def _chebyshev(first: Function, of_angle: Function) -> Function:
    """A kind of Chebyshev polynomial, from its term of degree 1, and its value at the cosine of an angle."""

    def evaluate(x: Array, degree: Array) -> Array:
        # A high degree would take as many steps. Outside [-1, 1] an overflow soon ends them.
        direct, n = (abs(x) <= 1) & (degree > 8), degree.astype(x.dtype)
        stepped = _recurrence(jnp.where(direct, 0, degree), first(x), lambda k, now, before: 2 * x * now - before)
        at_ends = jnp.where(degree & 1, x, 1) * (1 + n * (x * first(x) - 1))
        return jnp.where(direct, jnp.where(abs(x) == 1, at_ends, of_angle(n, jnp.arccos(x))), stepped)

    return evaluate


def _define(name: str, function: Function) -> None:
    @floating(f"special_{name}", operands=("x", "n"), accepts=dtypes.FULL_FLOATS, differentiable=False)
    def polynomial(x: Array, n: Array, /) -> Array:
        return function(*jnp.broadcast_arrays(x, cast(n, np.int64)))


def _define_chebyshev(kind: str, first: Function, of_angle: Function) -> None:
    evaluate = _chebyshev(first, of_angle)
    _define(f"chebyshev_polynomial_{kind}", evaluate)
    _define(f"shifted_chebyshev_polynomial_{kind}", lambda x, degree: evaluate(2 * x - 1, degree))


_define_chebyshev("t", lambda x: x, lambda n, angle: jnp.cos(n * angle))
_define_chebyshev("u", lambda x: 2 * x, lambda n, angle: jnp.sin((n + 1) * angle) / jnp.sin(angle))
_define_chebyshev("v", lambda x: 2 * x - 1, lambda n, angle: jnp.cos((n + 0.5) * angle) / jnp.cos(angle / 2))
_define_chebyshev("w", lambda x: 2 * x + 1, lambda n, angle: jnp.sin((n + 0.5) * angle) / jnp.sin(angle / 2))


def _hermite_h(x: Array, degree: Array) -> Array:
    return _recurrence(degree, 2 * x, lambda k, now, before: 2 * x * now - 2 * k * before)


def _hermite_he(x: Array, degree: Array) -> Array:
    return _recurrence(degree, x, lambda k, now, before: x * now - k * before)


def _laguerre(x: Array, degree: Array) -> Array:
    return _recurrence(degree, 1 - x, lambda k, now, before: divide((2 * k + (1 - x)) * now - k * before, k + 1))


def _legendre(x: Array, degree: Array) -> Array:
    return _recurrence(degree, x, lambda k, now, before: divide((2 * k + 1) * x * now - k * before, k + 1))


_define("hermite_polynomial_h", _hermite_h)
_define("hermite_polynomial_he", _hermite_he)
_define("laguerre_polynomial_l", _laguerre)
_define("legendre_polynomial_p", _legendre)
