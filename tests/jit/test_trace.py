"""A trace gives the eager result on every input that it takes, and refuses the rest."""

import concurrent.futures
import copy
import math
import random

import numpy as np
import pytest

import tshim
from tshim import jit, nn
from tshim.testing import assert_close
from tshim.utils.checkpoint import checkpoint


def rows(count):
    return tshim.arange(count * 4.0).view(count, 4) - 5


def assigns(x):
    y = tshim.zeros(x.size(0), x.size(1) + 1)
    y[:, 1:] = x
    y[-1] = x.size(0)
    y[y < -4] = 0
    y[..., 0] += 1
    y[[0], :] = tshim.ones(1, 1, 5)
    return y[::2, None], y[True], y[:, [0, 2]]


def into(x):
    out = tshim.empty(0)
    tshim.add(x, 1, out=out)
    return out


def literal(x):
    total = tshim.tensor([1.0, 2, 3, 4])
    total += x[0]
    return total


FOLLOWED = {
    "sizes": lambda x: (x.view(x.shape[:-1] + (2, -1)) * x.numel(), x[x.size(0) // 2 :] / x.size(0) ** 0.5),
    "size objects": lambda x: tshim.ones(tshim.Size([x.size(0), math.ceil(x.size(0) / 2)])),
    "values": lambda x: (x[x > 0], x * x[-1, -1].item(), x[x[-1, 0].long() % 2], x.new_zeros(x[-1, 3].long())),
    "methods": lambda x: (x.T.contiguous().view(-1), x.double().detach().to("cpu", tshim.int32), x.data, 1 - x),
    "lists": lambda x: tshim.cat(x.chunk(2, 1)[::-1]) * x[-1].tolist()[1],
    "squeeze": lambda x: x[:, :1].squeeze(),
    "subscripts": assigns,
    "out": into,
    "literal": literal,
    "cond": lambda x: tshim.cond(x[-1, 0] > 0, lambda a: a + 1, lambda a: a * 2, (x,)),
    "wrappers": lambda x: checkpoint(tshim.compile(lambda a: a * 2), x, use_reentrant=False),
}


@pytest.mark.parametrize("name", FOLLOWED)
def test_other_sizes_and_values_are_followed(name):
    traced = jit.trace(FOLLOWED[name], rows(2))
    for count in (3, 2, 5) if name != "squeeze" else (1, 3):
        expected = (lambda x: x * 2) if name == "wrappers" else FOLLOWED[name]
        assert_close(traced(rows(count)), expected(rows(count)))


FIXED = {
    "size(0) == 3": lambda x: x if x.size(0) == 3 else -x,
    "size(0) > 2": lambda x: x if x.shape[0] > 2 else -x,
    "size(0) being 2": lambda x: x * len(x),
    "size(0) being 2 ": lambda x: x * math.sqrt(x.size(0)),
    "size(0) being 2 (": lambda x: sum(x[n] for n in range(x.size(0))),
    "len(<the result of unbind>)": lambda x: sum(row for row in x),
    "is_nonzero": lambda x: x if x[-1, 0] > 0 else -x,
    "item": lambda x: x * float(x[-1, 0]),
}


@pytest.mark.parametrize("subject", FIXED)
def test_what_python_decided_is_guarded(subject):
    traced = jit.trace(FIXED[subject], rows(2))
    assert_close(traced(rows(2)), FIXED[subject](rows(2)))
    with pytest.raises(RuntimeError, match=r"does not cover.*test_trace.py:\d+") as caught:
        traced(rows(3))
    assert subject in str(caught.value)


def test_dtype_and_rank_are_guarded_only_once_asked_for():
    assert jit.trace(lambda x: x + x, rows(2))(tshim.tensor(2)).item() == 4
    for function in (lambda x: tshim.ones(1, dtype=x.dtype), lambda x: x * x.dim()):
        with pytest.raises(RuntimeError, match="does not cover"):
            jit.trace(function, rows(2))(tshim.tensor([2]))


def swallows(x):
    try:
        return x.view(3, 4)
    except RuntimeError:
        return x


def swallows_refusal(x):
    try:
        return tshim.from_numpy(x.numpy())
    except RuntimeError:
        return x


def threaded(x):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return x + pool.submit(lambda: x * 2).result()


UNSEEN = {
    "numpy": swallows_refusal,
    "call_jax": lambda x: tshim.interop.call_jax(abs, x),
    "grad": lambda x: tshim.autograd.grad((x.requires_grad_() * x).sum(), x)[0],
    "set_data": lambda x: setattr(x, "data", x + 1) or x,
    "cannot be recorded": lambda x: tshim.vmap(tshim.neg)(x),
    "seeds": lambda x: tshim.manual_seed(1) and x,
    "catches": swallows,
    "another thread": threaded,
}


@pytest.mark.parametrize("reason", UNSEEN)
def test_what_a_graph_cannot_hold_is_refused(reason):
    before = dict(vars(tshim.Tensor))
    with pytest.raises(RuntimeError, match=reason):
        jit.trace(UNSEEN[reason], rows(2))
    assert dict(vars(tshim.Tensor)) == before


def test_a_library_that_looks_for_jax_arrays_finds_none():
    assert jit.trace(lambda x: x.jax() if hasattr(x, "jax") else -x, rows(2))(rows(1)).equal(-rows(1))


def test_an_operand_that_came_back_unchanged_may_be_copied_later():
    def function(x):
        x.contiguous().add_(1)
        return x

    traced = jit.trace(function, rows(4))
    assert_close([traced(rows(4)), traced(rows(4).T)], [rows(4) + 1, rows(4).T])


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.last = nn.Parameter(tshim.ones(4)), tshim.zeros(4)
        self.register_buffer("count", tshim.tensor(0))

    def forward(self, x):
        self.count += 1
        with tshim.no_grad():
            offset = self.gain * self.last
        self.last = x[0].detach()
        return x.add_(self.count) * self.gain + offset


def test_state_and_gradients(reloaded):
    module, example = Stateful(), rows(2)
    eager, traced = copy.deepcopy(module), jit.trace(module, example)
    assert module.count == 0 and not module.last.any() and example.equal(rows(2))
    assert traced.gain is module.gain and isinstance(traced, jit.ScriptModule)
    models = eager, reloaded(traced), copy.deepcopy(traced), traced
    for _ in range(2):
        inputs = [rows(2) for _ in models]
        results = [model(x) for model, x in zip(models, inputs, strict=True)]
        for result in results:
            result.backward(tshim.ones(2, 4))
        found = [[x, y, m.state_dict(), m.gain.grad] for x, y, m in zip(inputs, results, models, strict=True)]
        assert_close(found[1:], found[:1] * 3)
    assert module.count == 2


def test_random_draws_are_fresh_and_tracing_takes_none():
    expected = [tshim.rand(2, 4), tshim.rand(2, 4)]
    tshim.manual_seed(0)
    traced = jit.trace(tshim.rand_like, rows(2))
    assert_close([traced(rows(2)), traced(rows(2))], expected)


def test_python_side_effects_are_reported():
    class Counting(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    with pytest.warns(jit.TracerWarning, match="changes `calls`"):
        jit.trace(Counting(), rows(2))
    with pytest.raises(jit.TracingCheckError, match="differed"):
        jit.trace(lambda x: x * random.random(), rows(2))
    with pytest.raises(jit.TracingCheckError, match="test_trace.py"):
        jit.trace(lambda x: x * len(x), rows(2), check_inputs=[rows(3)])


def test_a_custom_function_runs_forward_and_refuses_backward():
    class Reversed(tshim.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.view_as(x))
        backward = staticmethod(lambda ctx, grad: -grad)

    result = jit.trace(lambda x: Reversed.apply(x) + x, rows(2))(rows(2).requires_grad_())
    assert_close(result, rows(2) * 2)
    with pytest.raises(RuntimeError, match="Reversed"):
        result.backward(tshim.ones(2, 4))


def test_autocast_inside_the_model_is_kept():
    def function(x):
        with tshim.autocast("cpu", tshim.bfloat16):
            return x @ x.T

    assert_close(jit.trace(function, rows(2))(rows(2)), function(rows(2)))


def test_arguments_results_and_methods():
    def function(pair, scale):
        return {"sum": (pair["a"] + pair["b"][0]) * scale, "tracing": jit.is_tracing()}

    x = rows(2)
    inputs = {"scale": x, "pair": {"a": x, "b": [x]}}
    with pytest.raises(RuntimeError, match="strict=False"):
        jit.trace(function, example_kwarg_inputs=inputs)
    traced = jit.trace(function, example_kwarg_inputs=inputs, strict=False)
    assert_close(traced({"b": (x,), "a": -x}, scale=x + 1), {"sum": x * 0, "tracing": True})
    assert not jit.is_tracing()
    for wrong in (({"a": x}, x), ({"a": x, "b": [x, x]}, x), (inputs["pair"], 2), (x,), (x, x, x)):
        with pytest.raises(RuntimeError, match="does not cover this call"):
            traced(*wrong)
    with pytest.raises(RuntimeError, match="cannot be traced"):
        jit.trace(tshim.add, (x, 1))

    module = nn.Sequential(nn.Flatten(0))
    module.twice = lambda x: x * 2
    traced = jit.trace_module(module, {"forward": x, "twice": x})
    assert_close([traced(x), traced.twice(x)], [x.flatten(), x * 2])
    assert "aten.mul.Tensor" not in traced.code and jit.export_opnames(traced)[-1] == "aten::mul.Tensor"
    assert_close(tshim.compile(traced, fullgraph=True)(x), x.flatten())


def test_numpy_takes_a_recorded_size():
    def scaled(x):
        return x / np.sqrt(x.size(1)) * (np.float32(2) * x.size(0)) + int(np.prod(x.shape[1:])) + np.log2(x.size(1))

    traced, other = tshim.jit.trace(scaled, tshim.ones(2, 4)), tshim.ones(3, 4)
    assert traced(other).tolist() == [[9.0] * 4] * 3
    with pytest.raises(RuntimeError, match="being 4"):
        traced(tshim.ones(2, 9))


@pytest.mark.parametrize("size", [3, 300])
def test_operators_that_xla_runs_in_place(size):
    def function(x):
        return (x * 2).add_(x).relu_().tanh_()

    x = tshim.randn(size, size)
    assert_close(jit.trace(function, x)(-x), function(-x))
