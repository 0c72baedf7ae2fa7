"""Any optax transformation as two operators: one makes its state, and one takes a step."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from tshim._ops.helpers import Array, Scalar
from tshim._ops.optimizers.rule import as_number, optax
from tshim._registry import kernel


class Transformation:
    """An optax transformation, and the tree that it sees the parameters as: a dict if they have names, or a list."""

    def __init__(self, transformation: Any, names: Sequence[str] | None) -> None:
        self.optax, self.names = transformation, names

    def tree(self, arrays: Sequence[Array]) -> Any:
        return list(arrays) if self.names is None else dict(zip(self.names, arrays, strict=True))

    def listed(self, tree: Any) -> list[Array]:
        return list(tree) if self.names is None else [tree[name] for name in self.names]


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _storable(state: Any) -> list[Array]:
    leaves = [leaf if isinstance(leaf, jax.Array) else jnp.asarray(leaf) for leaf in jax.tree.leaves(state)]
    return [jax.random.key_data(leaf) if _is_key(leaf) else leaf for leaf in leaves]


@kernel("_optax_init(Tensor[] params, Transformation how) -> Tensor[]", differentiable=False)
def init(params: list[Array], how: Transformation) -> list[Array]:
    return _storable(how.optax.init(how.tree(params)))


@kernel(
    "_optax_step_(Tensor(a!)[] params, Tensor?[] grads, Tensor(b!)[] state, Scalar lr, Tensor? lr_tensor, "
    "Tensor? loss, Transformation how) -> ()"
)
def step(
    params: list[Array],
    grads: list[Array | None],
    state: list[Array],
    lr: Scalar,
    lr_tensor: Array | None,
    loss: Array | None,
    how: Transformation,
) -> tuple[list[Array | None], list[Array]]:
    expected, structure = jax.tree.flatten(jax.eval_shape(how.optax.init, how.tree(params)))
    if len(expected) != len(state):
        raise ValueError(f"the transformation's state has {len(expected)} arrays, but the optimizer holds {len(state)}")
    leaves = [
        jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(jnp.zeros((), like.dtype))) if _is_key(like) else leaf
        for leaf, like in zip(state, expected, strict=True)
    ]
    filled = [jnp.zeros_like(param) if grad is None else grad for param, grad in zip(params, grads, strict=True)]
    extras = {} if loss is None else {"value": loss}
    update = optax().with_extra_args_support(how.optax).update
    updates, after = update(how.tree(filled), jax.tree.unflatten(structure, leaves), how.tree(params), **extras)
    rate = as_number(lr if lr_tensor is None else lr_tensor)
    moved = [
        None if grad is None else (param + rate * change).astype(param.dtype)
        for param, grad, change in zip(params, grads, how.listed(updates), strict=True)
    ]
    return moved, [new.astype(old.dtype) for new, old in zip(_storable(after), state, strict=True)]
