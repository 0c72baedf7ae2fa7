"""The pass that rewrites programs for the CPU, held to XLA's own primitives. Its sizes are lowered so that it fires."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tshim._core.device import CPU
from tshim._execute import lowering, options
from tshim._execute.lowering import convolutions, depthwise, evaluation, patches, products, reductions, scatters, values

QUICK = options.for_program(CPU, largest=1)


@pytest.fixture(autouse=True)
def _small(monkeypatch):
    for module in (values, evaluation, reductions):
        monkeypatch.setattr(module, "LARGE", 2)
    monkeypatch.setattr(values, "_UNCACHED", 2)
    monkeypatch.setattr(values, "_LONG_ROW", 2)
    monkeypatch.setattr(patches, "_FEW_CHANNELS", 2)
    monkeypatch.setattr(convolutions, "_FEW_CHANNELS", 3)
    monkeypatch.setattr(depthwise, "_MOST_TAPS", 4)


def agree(function, *operands):
    """The operands are small integers, so every order of a sum gives the same bits."""
    closed = jax.make_jaxpr(function)(*operands)
    assert lowering.applies(closed.jaxpr, CPU)

    def both(*given):
        return jax.tree.leaves(function(*given)), lowering.evaluate(closed, given, CPU)

    for expected, found in zip(*jax.jit(both).lower(*operands).compile(QUICK)(*operands), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def whole(rng, *shape):
    return rng.integers(-3, 4, shape).astype(np.float32)


def check_convolution(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    pick = lambda *choices: int(rng.choice(choices))  # noqa: E731
    monkeypatch.setattr(patches, "BLOCK", pick(1, 150, 1 << 20))
    monkeypatch.setattr(patches, "FEWEST_STOPS", 1)
    rank, groups, is_last, is_transposed = pick(1, 2, 2, 3), pick(1, 1, 2), pick(0, 1), pick(0, 0, 1)
    size, stride, dilation = ([pick(*each) for _ in range(rank)] for each in ((1, 2, 3, 4), (1, 1, 2, 3), (1, 1, 2)))
    padding = [(pick(0, 1, 2), pick(0, 1, 3)) for _ in range(rank)]
    reach = [d * (k - 1) + 1 - sum(p) for d, k, p in zip(dilation, size, padding, strict=True)]
    x = whole(rng, pick(1, 3), groups * pick(1, 3), *(max(least, 1) + pick(0, 1, 6) for least in reach))
    weight = whole(rng, groups * pick(1, 2), x.shape[1] // groups, *size)
    spread = {"window_strides": [1] * rank, "lhs_dilation": stride} if is_transposed else {"window_strides": stride}

    def convolve(x, weight):
        x = jnp.moveaxis(x, -1, 1) if is_last else x
        return lax.conv_general_dilated(
            x, weight, padding=padding, rhs_dilation=dilation, feature_group_count=groups, **spread
        )

    def with_gradients(x, weight, grad):
        found, pull = jax.vjp(convolve, x, weight)
        return found, pull(jnp.moveaxis(grad, -1, 1) if is_last else grad)

    x = np.moveaxis(x, 1, -1) if is_last else x
    grad = whole(rng, *jax.eval_shape(convolve, x, weight).shape)
    agree(with_gradients, x, weight, np.moveaxis(grad, 1, -1) if is_last else grad)


@pytest.mark.parametrize("seed", range(24))
def test_a_convolution_and_its_gradients(seed, monkeypatch):
    check_convolution(seed, monkeypatch)


def check_chain(seed):
    rng = np.random.default_rng(seed)
    axis = lambda x: int(rng.integers(x.ndim))  # noqa: E731
    steps = [
        lambda x: x.transpose(rng.permutation(x.ndim)),
        lambda x: x + x.max(axis(x), keepdims=True),
        lambda x: x - x.sum(axis(x), keepdims=True),
        lambda x: jnp.where(x > 0, x, x.T.reshape(x.shape)),
        lambda x: jnp.stack([x, -x], axis(x)).min(axis(x)),
        lambda x: jnp.concatenate([x, jnp.flip(x, axis(x))], axis(x)),
        lambda x: jnp.pad(x[:, ::2], [(n % 2, 0) for n in range(x.ndim)]),
        lambda x: jnp.expand_dims(lax.collapse(x, n := axis(x[0]), n + 2), axis(x)),
        lambda x: x.reshape(x.shape[::-1]),
        lambda x: lax.map(lambda row: row.T + row.sum(), x),
        lambda x: lax.cond(x.sum() > 0, lambda: x.T.sum(0, keepdims=True), lambda: x.T.max(0, keepdims=True)),
    ]
    chosen, state = rng.integers(len(steps), size=6), rng.bit_generator.state

    def chain(x):
        rng.bit_generator.state = state
        for step in chosen:
            x = steps[step](steps[0](x))
        return x

    agree(chain, whole(np.random.default_rng(seed), 2, 3, 1, 4))


@pytest.mark.parametrize("seed", range(16))
def test_operations_on_transposed_arrays(seed):
    check_chain(seed)


@pytest.mark.parametrize("name", ["sum", "max", "min"])
def test_reductions_that_avoid_the_library_keep_special_values(name):
    rows = np.array([[np.nan, 1], [1, np.nan], [np.inf, -np.inf], [-np.inf, -np.inf], [np.inf, 2]], np.float32)
    found = jax.jit(lambda x: reductions.without_library(f"reduce_{name}", x, (1,)))(rows)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(found, getattr(rows, name)(1))


def check_product(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(products, "_MANY", 1)
    sizes = dict(zip("bijklmn", rng.choice([1, 2, 3, 9], 7).tolist(), strict=True))
    batch, ours, theirs, summed = (
        names[: rng.integers(name != 0, 3)] for name, names in enumerate(["b", "ij", "kl", "mn"])
    )
    left, right = ("".join(rng.permutation([*batch, *own, *summed])) for own in (ours, theirs))
    dtype = rng.choice(["float32", "int8"])
    operands = [whole(rng, *map(sizes.get, names[::-1])).astype(dtype) for names in (left, right)]

    def multiply(a, b):
        found = jnp.einsum(
            f"{left},{right}->{batch}{ours}{theirs}",
            a.T,
            b.T,
            preferred_element_type=dtype if dtype == "float32" else "int32",
        )
        return found, jnp.ones((2, 2)).sum()

    agree(multiply, *operands)


@pytest.mark.parametrize("seed", range(24))
def test_products_of_operands_in_any_order(seed, monkeypatch):
    check_product(seed, monkeypatch)


@pytest.mark.parametrize("index", [np.s_[:, [2, 0, 2]], np.s_[:, [[1], [1]], [0, 2]], np.s_[..., [1, 1]]])
def test_a_scatter_of_columns(index, monkeypatch):
    monkeypatch.setattr(scatters, "_FEWEST_ROWS", 2)
    rng, x = np.random.default_rng(0), np.ones((2, 3, 3), np.float32)
    agree(lambda x, values: x.at[index].add(values), x, whole(rng, *x[index].shape))


def test_a_function_of_short_rows():
    agree(lambda x: jnp.tanh(x.T * 100), whole(np.random.default_rng(0), 3, 2, 4))


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sines_are_right_at_every_magnitude(name):
    anywhere = np.random.default_rng(0).integers(1 << 32, size=20_000, dtype=np.uint32).view(np.float32)
    near_zeros = np.arange(-3000, 3000) * (np.pi / 2)
    x = np.concatenate([anywhere, near_zeros, [0.0, -0.0, np.inf, 1e-42, 16367173 * 2.0**72]], dtype=np.float32)
    with jax.enable_x64(), np.errstate(invalid="ignore"):
        run = jax.jit(lowering.lowered(lambda x: [getattr(jnp, name)(x)], CPU))
        assert f" {name} " not in str(run.trace(x).jaxpr)
        found, expected = np.asarray(run(x)[0]), getattr(np, name)(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(found, expected, rtol=2.0**-23, atol=1e-15)
    assert (np.signbit(found) == np.signbit(expected))[np.isfinite(x)].all()
