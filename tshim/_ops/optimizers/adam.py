"""Adam and its relatives: a moving average of the gradient over a moving measure of its size."""

import jax.numpy as jnp

from tshim._ops.helpers import Array
from tshim._ops.optimizers.rule import Fields, decayed, optax, update_rule


def _track_moments(grad: Array, state: Fields, h: Fields) -> None:
    state.exp_avg = optax().tree.update_moment(grad, state.exp_avg, h.beta1, 1)
    state.exp_avg_sq = optax().tree.update_moment(grad, state.exp_avg_sq, h.beta2, 2)


def _corrections(counters: Fields, h: Fields) -> dict[str, Array]:
    """The averages start at zero, which biases them by these factors."""
    return {"rate": h.lr / (1 - h.beta1**counters.step), "unbias": (1 - h.beta2**counters.step) ** -0.5}


@update_rule(_corrections)
def adam(param: Array, grad: Array, state: Fields, h: Fields) -> Array:
    param, grad = decayed(param, grad, h)
    _track_moments(grad, state, h)
    square = state.exp_avg_sq
    if h.amsgrad:
        square = state.max_exp_avg_sq = jnp.maximum(state.max_exp_avg_sq, square)
    return param - h.rate * state.exp_avg / (jnp.sqrt(square) * h.unbias + h.eps)


@update_rule(_corrections)
def adamax(param: Array, grad: Array, state: Fields, h: Fields) -> Array:
    param, grad = decayed(param, grad, h)
    state.exp_avg = optax().tree.update_moment(grad, state.exp_avg, h.beta1, 1)
    state.exp_inf = optax().tree.update_infinity_moment(grad, state.exp_inf, h.beta2, h.eps)
    return param - h.rate * state.exp_avg / state.exp_inf


def _momentum_warm_up(counters: Fields, h: Fields) -> dict[str, Array]:
    now, ahead = (h.beta1 * (1 - 0.96 ** (t * h.momentum_decay) / 2) for t in (counters.step, counters.step + 1))
    counters.mu_product = counters.mu_product * now
    return {
        "grad_rate": h.lr * (1 - now) / (1 - counters.mu_product),
        "average_rate": h.lr * ahead / (1 - counters.mu_product * ahead),
        "unbias": _corrections(counters, h)["unbias"],
    }


@update_rule(_momentum_warm_up)
def nadam(param: Array, grad: Array, state: Fields, h: Fields) -> Array:
    param, grad = decayed(param, grad, h)
    _track_moments(grad, state, h)
    blend = h.grad_rate * grad + h.average_rate * state.exp_avg
    return param - blend / (jnp.sqrt(state.exp_avg_sq) * h.unbias + h.eps)


def _rectification(counters: Fields, h: Fields) -> dict[str, Array]:
    """`length` is that of the simple average which the second moment amounts to. A short one is too noisy to use."""
    factors, remembered = _corrections(counters, h), h.beta2**counters.step
    limit = 2 / (1 - h.beta2) - 1
    length = limit - 2 * counters.step * remembered / (1 - remembered)
    adapts = length > 5
    ratio = jnp.where(adapts, (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length), 1)
    return {"rate": factors["rate"], "adapts": adapts, "trust": jnp.sqrt(ratio) / factors["unbias"]}


@update_rule(_rectification)
def radam(param: Array, grad: Array, state: Fields, h: Fields) -> Array:
    param, grad = decayed(param, grad, h)
    _track_moments(grad, state, h)
    return param - h.rate * state.exp_avg * jnp.where(h.adapts, h.trust / (jnp.sqrt(state.exp_avg_sq) + h.eps), 1)
