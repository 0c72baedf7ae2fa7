"""The loops that run a sampler which tries until a candidate is accepted.

A sampler makes one attempt, without branching. With a key, all elements make their attempts together. On PyTorch's
stream an element starts where the one before it stopped, so a compiled loop walks through a pool of uniform draws.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes, writing
from tshim._core.device import META
from tshim._core.generator import Generator
from tshim._core.tensor import Tensor, from_host
from tshim._core.twister import Twister
from tshim._ops.helpers import Array, Scalar
from tshim._ops.random.keys import cpu_engine, follows_stream, next_key
from tshim._ops.random.sources import DOUBLE, Stream, as_key
from tshim._registry import aten, kernel

# The walk has these fixed sizes, so that it compiles once.
_CHUNK, _POOL = 1024, 16384
# No attempt takes more uniform draws than this.
_LONGEST_ATTEMPT = 4


class Cursor(NamedTuple):
    position: Array
    spare: Array  # the second of a pair of normal draws, or nan


class Pooled:
    """Draws for one element. `when` says whether the attempt really uses the draw, and so moves past it."""

    def __init__(self, pool: Array, cursor: Cursor) -> None:
        self.pool, (self.position, self.spare) = pool, cursor

    def uniform(self, when: Array) -> Array:
        value, self.position = self.pool[self.position], self.position + when
        return value

    def normal(self, when: Array) -> Array:
        fresh = when & jnp.isnan(self.spare)
        angle, radius = 2 * math.pi * self.uniform(fresh), jnp.sqrt(-2 * jnp.log1p(-self.uniform(fresh)))
        value = jnp.where(fresh, radius * jnp.cos(angle), self.spare)
        self.spare = jnp.where(fresh, radius * jnp.sin(angle), jnp.where(when, jnp.nan, self.spare))
        return value


class Parallel:
    """Draws for all elements at once."""

    def __init__(self, key: Array, like: Array) -> None:
        self.keys, self.like = iter(jax.random.split(key, _LONGEST_ATTEMPT)), like

    def uniform(self, when: Array) -> Array:
        return jax.random.uniform(next(self.keys), self.like.shape, self.like.dtype)

    def normal(self, when: Array) -> Array:
        return jax.random.normal(next(self.keys), self.like.shape, self.like.dtype)


class Attempt(NamedTuple):
    accepted: Array
    value: Array
    carried: Array  # passed on to the element's next attempt


def sampler(attempt: Callable[..., Attempt]) -> Callable[..., Tensor]:
    """From `attempt(draws, failures, carried, *parameters)`, a function of a generator and tensors of one shape.

    It gives float64 values, outside the autograd graph.
    """
    together, in_turn = f"_sample{attempt.__name__}_together", f"_sample{attempt.__name__}_in_turn"

    @kernel(f"{together}(Tensor[] parameters, Tensor key) -> Tensor", any_device=True, differentiable=False)
    def sample_together(parameters: Sequence[Array], key: Array, /) -> Array:
        parameters = [lax.stop_gradient(p).astype(jax.dtypes.canonicalize_dtype(DOUBLE)) for p in parameters]
        zeros = jnp.zeros_like(parameters[0])

        def again(loop: tuple[Array, Attempt]) -> tuple[Array, Attempt]:
            failures, last = loop
            draws = Parallel(jax.random.fold_in(as_key(key), failures), zeros)
            new = attempt(draws, failures, last.carried, *parameters)
            value = jnp.where(last.accepted, last.value, new.value)
            return failures + 1, Attempt(last.accepted | new.accepted, value, new.carried)

        start = jnp.int32(0), Attempt(zeros.astype(bool), zeros, zeros)
        return lax.while_loop(lambda loop: ~loop[1].accepted.all(), again, start)[1].value

    @kernel(f"{in_turn}(Tensor parameters, Tensor pool, Scalar count, Scalar drawn, Scalar spare) -> (Tensor, Tensor)")
    def sample_in_turn(parameters: Array, pool: Array, count: Scalar, drawn: Scalar, spare: Scalar, /) -> Any:
        def again(loop: Any) -> Any:
            values, done, failures, carried, cursor, settled = loop
            draws = Pooled(pool, cursor)
            accepted, value, carried = attempt(draws, failures, carried, *parameters[:, done])
            cursor = Cursor(draws.position, draws.spare)
            settled = jax.tree.map(lambda new, old: jnp.where(accepted, new, old), cursor, settled)
            failures = jnp.where(accepted, 0, failures + 1)
            return values.at[done].set(value), done + accepted, failures, carried, cursor, settled

        def unfinished(loop: Any) -> Array:
            return (loop[1] < count) & (loop[4].position + _LONGEST_ATTEMPT <= drawn)

        zero = jnp.int32(0)
        cursor = Cursor(zero, spare.astype(DOUBLE))
        start = jnp.zeros(_CHUNK, DOUBLE), zero, zero, jnp.zeros((), DOUBLE), cursor, cursor
        values, done, *_, settled = lax.while_loop(unfinished, again, start)
        return values, jnp.array([done, *settled], DOUBLE)

    def sample(generator: Generator | None, *parameters: Tensor) -> Tensor:
        first = parameters[0]
        if first.device is META:
            return first.new_empty(first.shape, dtype=dtypes.float64)
        if not follows_stream(first.device):
            return getattr(aten, together)(parameters, next_key(first.device, generator))
        columns = np.stack([p._host().astype(DOUBLE).ravel() for p in parameters])
        with writing.lock:
            values = _walk(getattr(aten, in_turn), cpu_engine(generator), columns)
        return from_host(values.reshape(first.shape))

    return sample


def _walk(in_turn: Callable[..., Any], engine: Twister, columns: Array) -> Array:
    total, finished = columns.shape[1], 0
    values = np.empty(total)
    while finished < total:
        count = min(total - finished, _CHUNK)
        drawn = min(256 + 16 * count, _POOL)
        chunk, pool = np.zeros((len(columns), _CHUNK)), np.zeros(_POOL)
        chunk[:, :count] = columns[:, finished : finished + count]
        with engine.looking_ahead():
            pool[:drawn] = Stream(engine, drawn).uniform(DOUBLE)
        spare = math.nan if engine.spare_normal is None else engine.spare_normal
        found, progress = in_turn(from_host(chunk), from_host(pool), count, drawn, spare)
        done, used, spare = progress.tolist()
        values[finished : finished + int(done)] = found._host()[: int(done)]
        finished += int(done)
        engine.wide_words(int(used))
        engine.spare_normal = None if math.isnan(spare) else spare
    return values
