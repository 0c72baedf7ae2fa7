"""The stack of interpreters: any two together give the eager results, and none is seen by another thread."""

import contextlib
import itertools

import pytest

import tshim as torch
from tshim._core import stack
from tshim._core.state import state
from tshim.autograd import forward_ad
from tshim.fx.experimental.proxy_tensor import make_fx
from tshim.overrides import BaseTorchFunctionMode
from tshim.utils._python_dispatch import BaseTorchDispatchMode, TorchDispatchMode
from tshim.utils.flop_counter import FlopCounterMode


def model(x, w):
    """Subscripts, writes through views, `copy_`, `to` and a product. Small integers keep bfloat16 exact."""
    y = (x.to(torch.float64).float()[:, None] @ w[None, 0][:, :2].expand(1, 2)).float().clone()
    y[0] = x[1:3]
    y[1:, 1].mul_(2)
    y[2].copy_(x[:2].detach())
    return y.t().contiguous()[torch.tensor([1, 0])].relu()


def within(context):
    def wrap(function):
        def run(x, w):
            with context():
                return function(x, w)

        return run

    return wrap


def mapped(function):
    return lambda x, w: torch.vmap(function, (0, None))(torch.stack([x * 2, x]), w)[1]


def with_tangent(function):
    def run(x, w):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(function(forward_ad.make_dual(x, torch.ones_like(x)), w)).primal

    return run


class Tagged(torch.Tensor):
    pass


def profiled():
    """Profiles do not nest."""
    return (
        contextlib.nullcontext()
        if torch.autograd.profiler._profiler_enabled()
        else torch.profiler.profile(profile_memory=True)
    )


WRAPPERS = {
    "function_mode": within(BaseTorchFunctionMode),
    "subclass": lambda function: lambda x, w: function(x.as_subclass(Tagged), w).as_subclass(torch.Tensor),
    "dispatch_mode": within(BaseTorchDispatchMode),
    "autocast": within(lambda: torch.autocast("cpu")),
    "profiler": within(profiled),
    "vmap": mapped,
    "jvp": with_tangent,
    "compile": lambda function: torch.compile(function, fullgraph=True),
    "jit": lambda function: lambda x, w: torch.jit.trace(function, (x + 1, w), check_trace=False)(x, w),
    "make_fx": lambda function: lambda x, w: make_fx(function)(x + 1, w)(x, w),
}
# A graph of ATen calls is not recorded inside these transforms, or of them. The error says so.
REFUSED = {*itertools.product(("jit", "make_fx"), ("vmap", "jvp")), ("jvp", "make_fx")}
REFUSED |= set(itertools.product(("vmap", "compile"), ("jit", "make_fx")))


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(WRAPPERS, repeat=2)))
def test_any_two_give_the_eager_results(outer, inner):
    def results(function):
        x, w = torch.tensor([1.0, -2.0, 3.0], requires_grad=True), torch.tensor([[2.0, 3.0, 4.0]], requires_grad=True)
        y = function(x, w)
        return y, *torch.autograd.grad(y.square().sum(), (x, w))

    stacked = WRAPPERS[outer](WRAPPERS[inner](model))
    if (outer, inner) in REFUSED:
        with pytest.raises(RuntimeError, match="not implemented|cannot be recorded"):
            results(stacked)
    else:
        torch.testing.assert_close(results(stacked), results(model), rtol=0, atol=0)
    assert not state.stack and not state.hidden


def test_a_new_interpreter_needs_no_other_change(monkeypatch):
    monkeypatch.setattr(stack, "_by_rank", dict(stack._by_rank))

    class Counting(stack.Interpreter):
        rank, stages, setting = 40, ("kernel",), "counted_kernels"

        def interpret(self, call, rest):
            state.counted_kernels.append(call.target.name)
            return rest(call)

    x, names = torch.ones(3, requires_grad=True), ["start"]
    (x + x).sum()
    with Counting().using(names):
        (x + x).sum().backward()
    assert names[:3] == ["start", "add", "sum"] and "sum_backward" in names


class Logging(TorchDispatchMode):
    def __init__(self):
        self.names = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.append(func.overloadpacket.__name__)
        return func(*args, **(kwargs or {}))


def test_a_mode_sees_the_calls_that_have_shortcuts():
    x, rows = torch.ones(3, 2), torch.zeros(3, 2)
    x[0], rows[1]
    with Logging() as mode:
        rows[1] = x[0]
        x.data.double().sum().item()
    assert mode.names == ["select", "select", "copy_", "detach", "_to_copy", "sum", "_local_scalar_dense"]


@pytest.mark.parametrize("name", WRAPPERS)
def test_nothing_is_replaced_or_seen_by_another_thread(name, meanwhile):
    classes = torch.Tensor, torch.Size, torch.Generator, torch.autograd.Function, type(torch.ones(1)._storage)
    w, found = torch.tensor([[2.0, 3.0, 4.0]], requires_grad=True), []
    members, note = [dict(vars(cls)) for cls in classes], found.append

    def look():
        note(([dict(vars(cls)) for cls in classes], state.stack, (w @ w.t()).dtype, w.tolist()))

    def function(x, w):
        meanwhile(look)
        return model(x, w)

    WRAPPERS[name](function)(torch.ones(3), w)
    assert found and all(each == (members, {}, torch.float32, [[2, 3, 4]]) for each in found)


def test_counting_flops_inside_vmap_warns_that_it_misses_them():
    x = torch.ones(2, 4)
    with pytest.warns(UserWarning, match="does not count inside vmap"), FlopCounterMode(display=False):
        torch.vmap(lambda row: row @ x.t())(x)
