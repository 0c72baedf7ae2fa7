"""Gradients at the outputs of a compiled call, and checkpoints inside one."""

import functools

import jax
import pytest

import tshim
from tshim import nn
from tshim.testing import assert_close
from tshim.utils._python_dispatch import TorchDispatchMode
from tshim.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts

aten = tshim.ops.aten


def chain(x):
    first = x.sin()
    second = first * x
    return first, second, (second.square() + first).sum()


def between(x, first, second, loss):
    return tshim.autograd.grad(loss + first.sum(), [second, first, x])


def retained(x, first, second, loss):
    first.retain_grad(), second.retain_grad()
    loss.backward()
    return first.grad, second.grad, x.grad


def changed_by_hooks(x, first, second, loss):
    seen = []
    second.register_hook(lambda grad: grad.clamp(max=0.5))
    first.register_hook(seen.append)
    (loss + second.sum()).backward()
    return seen, x.grad


@pytest.mark.parametrize("use", [between, retained, changed_by_hooks])
def test_an_output_that_others_come_from_has_its_whole_gradient(use):
    found = []
    for function in (chain, tshim.compile(chain, fullgraph=True)):
        x = tshim.tensor([0.5, 2.0], requires_grad=True)
        found.append(use(x, *function(x)))
    assert_close(*found)


def keeping(policy):
    return functools.partial(create_selective_checkpoint_contexts, policy)


class Products(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.count += op is aten.addmm.default
        return op(*args, **kwargs or {})


@pytest.mark.parametrize("choice", [*CheckpointPolicy, True, False])
def test_a_policy_chooses_what_is_computed_again(choice):
    block, x = nn.Sequential(nn.Linear(3, 3), nn.Dropout(), nn.Linear(3, 3), nn.Dropout()), tshim.randn(4, 3)
    options = {"use_reentrant": False, "context_fn": keeping(lambda context, op, *args, **kwargs: choice)}
    options |= {"context_fn": functools.partial(options["context_fn"], True)}
    tshim.manual_seed(1)
    expected = tshim.autograd.grad(block(x).sum(), list(block.parameters()))
    tshim.manual_seed(1)
    y = checkpoint(block, x, **options)
    with Products() as products:
        found = tshim.autograd.grad(y.sum(), list(block.parameters()))
    assert_close(found, expected)
    assert products.count == (2 if choice is False or "RECOMPUTE" in str(choice) else 0)


def test_a_kept_result_that_is_overwritten_raises():
    x = tshim.ones(2, requires_grad=True)
    y = checkpoint(lambda x: x.sin().mul_(2), x, use_reentrant=False, context_fn=keeping([aten.sin.default]))
    with pytest.raises(RuntimeError, match="mutated"):
        y.sum().backward()


def test_a_compiled_checkpoint_holds_less_and_a_policy_trades_that_for_products():
    blocks = [nn.Sequential(nn.Linear(16, 128), nn.GELU(), nn.Linear(128, 16), nn.Tanh()) for _ in range(6)]
    x, costs, grads = tshim.randn(512, 16), [], []
    for options in (None, {}, {"context_fn": keeping([aten.addmm.default])}):

        @tshim.compile(fullgraph=True)
        def step(x, options=options):
            for block in blocks:
                x = block(x) if options is None else checkpoint(block, x, use_reentrant=False, **options)
            return tshim.autograd.grad(x.sum(), blocks[0][0].weight)

        grads.append(step(x))
        ((program,),) = step._compiled[1].cases[0].programs.values()
        with jax.enable_x64(True):
            compiled = program._executable._latest[1].jitted.lower(*program._avals).compile()
        costs.append((compiled.memory_analysis().temp_size_in_bytes, compiled.cost_analysis()["flops"]))
    assert_close(grads[1:], grads[:1] * 2, atol=1e-4, rtol=1e-4)
    plain, whole, selective = costs
    assert whole[0] < plain[0] / 1.5 and selective[1] < whole[1] > plain[1]
