"""Adam and its relatives: a moving average of the gradient over a moving measure of its size."""

import jax.numpy as jnp

from tshim._ops.helpers import Array
from tshim._ops.optimizers.rule import Fields, Rule, decayed, optax


def _track_moments(grad: Array, state: Fields, h: Fields) -> None:
    state.exp_avg = optax().tree.update_moment(grad, state.exp_avg, h.beta1, 1)
    state.exp_avg_sq = optax().tree.update_moment(grad, state.exp_avg_sq, h.beta2, 2)


def _unbiasing(beta: Array, state: Fields) -> Array:
    """A moving average starts at zero. This factor makes up for that."""
    return 1 / (1 - beta**state.step)


@Rule
def adam(param: Array, grad: Array, state: Fields, h: Fields) -> Array:
    param, grad = decayed(param, grad, h)
    _track_moments(grad, state, h)
    square = state.exp_avg_sq
    if h.amsgrad:
        square = state.max_exp_avg_sq = jnp.maximum(state.max_exp_avg_sq, square)
    size = jnp.sqrt(square) * jnp.sqrt(_unbiasing(h.beta2, state)) + h.eps
    return param - h.lr * _unbiasing(h.beta1, state) * state.exp_avg / size


@Rule
def adamax(param: Array, grad: Array, state: Fields, h: Fields) -> Array:
    param, grad = decayed(param, grad, h)
    state.exp_avg = optax().tree.update_moment(grad, state.exp_avg, h.beta1, 1)
    state.exp_inf = optax().tree.update_infinity_moment(grad, state.exp_inf, h.beta2, h.eps)
    return param - h.lr * _unbiasing(h.beta1, state) * state.exp_avg / state.exp_inf


@Rule
def nadam(param: Array, grad: Array, state: Fields, h: Fields) -> Array:
    param, grad = decayed(param, grad, h)
    _track_moments(grad, state, h)
    now, ahead = (h.beta1 * (1 - 0.96 ** (t * h.momentum_decay) / 2) for t in (state.step, state.step + 1))
    state.mu_product = state.mu_product * now
    blend = (1 - now) / (1 - state.mu_product) * grad + ahead / (1 - state.mu_product * ahead) * state.exp_avg
    return param - h.lr * blend / (jnp.sqrt(state.exp_avg_sq * _unbiasing(h.beta2, state)) + h.eps)


@Rule
def radam(param: Array, grad: Array, state: Fields, h: Fields) -> Array:
    param, grad = decayed(param, grad, h)
    _track_moments(grad, state, h)
    # The length of the simple average that the second moment amounts to. A short one is too noisy to use.
    limit, unbiasing = 2 / (1 - h.beta2) - 1, _unbiasing(h.beta2, state)
    length = limit - 2 * state.step * h.beta2**state.step * unbiasing
    ratio = jnp.where(length > 5, (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length), 1)
    scale = jnp.where(length > 5, jnp.sqrt(ratio / unbiasing) / (jnp.sqrt(state.exp_avg_sq) + h.eps), 1)
    return param - h.lr * _unbiasing(h.beta1, state) * state.exp_avg * scale
