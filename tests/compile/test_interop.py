"""The bridge to JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tshim
from tshim import interop, nn
from tshim.testing import assert_close


class Reversed(tshim.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, grad: -grad)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head, self.unused = nn.Embedding(5, 3), nn.Linear(3, 5), nn.Linear(1, 1)
        self.head.weight = self.table.weight
        self.register_buffer("order", tshim.tensor([2, 0, 1]))

    def forward(self, ids, scale=1):
        x = self.table(ids)[..., self.order]
        scores = self.head(Reversed.apply(x) * x.detach()) * scale
        return {"loss": nn.functional.cross_entropy(scores, ids), "best": scores.argmax(-1), "name": "model"}


@pytest.mark.parametrize("wide", [False, True])
def test_functionalize_under_jit_grad_and_vmap(wide):
    model, ids = Model(), tshim.tensor([[0, 3], [4, 4]])
    with jax.enable_x64(wide):
        parameters, apply = interop.functionalize(model)
        step = jax.value_and_grad(lambda parameters, ids: apply(parameters, ids, scale=2)["loss"])
        losses, grads = jax.jit(jax.vmap(step, (None, 0)))(parameters, jnp.asarray(ids.tolist()))
        result, poisoned = (apply(parameters, jnp.asarray(row)) for row in ([0, 3], [0, 5]))
    assert result["name"] == "model" and result["best"].tolist() == model(ids[0])["best"].tolist()
    assert np.isnan(poisoned["loss"]) and not grads["unused.weight"].any()
    for row in range(2):
        loss = model(ids[row], scale=2)["loss"]
        found = interop.from_jax(losses)[row], interop.from_jax(grads["table.weight"])[row]
        assert_close(found, (loss.detach(), *tshim.autograd.grad(loss, model.table.weight)))


def test_functionalize_says_what_an_impure_module_needs():
    x = jnp.ones((2, 1))
    for module, remedy in ((nn.BatchNorm1d(1), "buffers="), (nn.Dropout(), "rng")):
        parameters, apply = interop.functionalize(module)
        with pytest.raises(RuntimeError, match=remedy):
            apply(parameters, x)
        module.eval()
        np.testing.assert_allclose(apply(parameters, x), x, rtol=1e-4)


@pytest.mark.parametrize("compiled", [False, True])
def test_call_jax(compiled):
    def function(x, ids):
        return interop.call_jax(lambda x, ids, power: {"y": (x[ids] + jnp.ones(2)) ** power}, x, ids, power=2)["y"]

    x = tshim.tensor([1.0, 2.0], requires_grad=True)
    y = (tshim.compile(function, fullgraph=True) if compiled else function)(x, tshim.tensor([1, 1]))
    y.sum().backward()
    assert (y.dtype, y.tolist(), x.grad.tolist()) == (tshim.float32, [9, 9], [0, 12])


def test_arrays_are_shared_until_written():
    array = jnp.arange(6.0).reshape(2, 3)
    tensor = interop.from_jax(array)
    assert tensor.jax().unsafe_buffer_pointer() == array.unsafe_buffer_pointer()
    assert tensor.t()[1].jax().tolist() == [1, 4]
    tensor.exp_()
    assert array.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_arrays_are_tracers_under_compile():
    function = tshim.compile(lambda x: interop.from_jax(x.jax() * 2), fullgraph=True)
    assert [function(tshim.tensor(value)).item() for value in (1.0, 2.0)] == [2, 4]


def test_dlpack_shares_memory():
    tensor = tshim.zeros(2, 2)
    tshim.from_dlpack(tshim.to_dlpack(tensor.t()))[0, 1] = 3
    array = np.from_dlpack(tensor)
    tshim.from_dlpack(array)[0, 0] = 1
    assert tensor.tolist() == array.tolist() == [[1, 0], [3, 0]]
    assert jnp.from_dlpack(tensor.bfloat16()).tolist() == [[1, 0], [3, 0]]


def test_example_trains_with_optax(example, capsys):
    example("jax_training")["main"]()
    assert float(capsys.readouterr().out.split()[1]) > 0.9
