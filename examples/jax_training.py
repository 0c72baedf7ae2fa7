"""Train a PyTorch model with a plain JAX and optax loop, then put the weights back into it."""

import jax
import optax

import tshim as torch
from tshim import interop, nn


def main() -> None:
    torch.manual_seed(0)
    points = torch.randn(256, 2)
    labels = (points[:, 0] * points[:, 1] > 0).long()
    model = nn.Sequential(nn.Linear(2, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 2))

    parameters, apply = interop.functionalize(model)
    buffers = interop.buffers_of(model)
    optimizer = optax.adam(0.02)

    def loss(parameters, buffers, key, x, y):
        logits, buffers = apply(parameters, x, buffers=buffers, rng=key)
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean(), buffers

    @jax.jit
    def step(parameters, buffers, moments, key, x, y):
        grads, buffers = jax.grad(loss, has_aux=True)(parameters, buffers, key, x, y)
        updates, moments = optimizer.update(grads, moments)
        return optax.apply_updates(parameters, updates), buffers, moments

    moments = optimizer.init(parameters)
    for key in jax.random.split(jax.random.key(0), 200):
        parameters, buffers, moments = step(parameters, buffers, moments, key, points.jax(), labels.int().jax())

    model.load_state_dict(jax.tree.map(interop.from_jax, parameters | buffers))
    print(f"accuracy: {(model.eval()(points).argmax(1) == labels).float().mean():.2f}")


if __name__ == "__main__":
    main()
