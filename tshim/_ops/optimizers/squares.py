"""Rules that divide the gradient by the root of its accumulated squares."""

import jax.numpy as jnp

from tshim._ops.helpers import Array
from tshim._ops.optimizers.descent import with_momentum
from tshim._ops.optimizers.rule import Fields, Rule, decayed, optax


@Rule
def adagrad(param: Array, grad: Array, state: Fields, h: Fields) -> Array:
    param, grad = decayed(param, grad, h)
    state.sum = state.sum + grad * grad
    return param - h.lr / (1 + (state.step - 1) * h.lr_decay) * grad / (jnp.sqrt(state.sum) + h.eps)


@Rule
def adadelta(param: Array, grad: Array, state: Fields, h: Fields) -> Array:
    param, grad = decayed(param, grad, h)
    before = optax().ScaleByAdaDeltaState(state.square_avg, state.acc_delta)
    delta, (state.square_avg, state.acc_delta) = optax().scale_by_adadelta(h.rho, h.eps).update(grad, before)
    return param - h.lr * delta


@Rule
def rmsprop(param: Array, grad: Array, state: Fields, h: Fields) -> Array:
    param, grad = decayed(param, grad, h)
    if h.centered:
        before = optax().ScaleByRStdDevState(state.grad_avg, state.square_avg)
        scaling = optax().scale_by_stddev(h.alpha, h.eps, eps_in_sqrt=False)
        direction, (state.grad_avg, state.square_avg) = scaling.update(grad, before)
    else:
        scaling = optax().scale_by_rms(h.alpha, h.eps, eps_in_sqrt=False)
        direction, (state.square_avg,) = scaling.update(grad, optax().ScaleByRmsState(state.square_avg))
    return param - h.lr * with_momentum(direction, state, h)
