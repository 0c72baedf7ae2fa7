"""Steps with changing shapes are fused, eagerly and under `compile`."""

import contextlib
import random

import pytest

import tshim
from tests.shapes.common import DEVICE, compiles
from tshim import nn
from tshim._execute import fusion
from tshim.testing import assert_close


@pytest.fixture
def soon(monkeypatch):
    monkeypatch.setattr(fusion, "COMPILE_AT", 4)
    monkeypatch.setattr(fusion, "FUSE_AT", 6)


def block():
    return nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.GELU()).to(DEVICE)


def rows(count):
    return tshim.randn(count, 4).to(DEVICE)


def test_a_ragged_step_is_one_program_and_never_waits(soon):
    model = block()
    optimizer = tshim.optim.SGD(model.parameters(), lr=0.1)
    for length in random.Random(0).sample(range(10, 60), 40):
        before = tshim.stats()
        optimizer.zero_grad()
        model(rows(length))[1:].mean(0).square().sum().backward()
        optimizer.step()
    assert tshim.stats().programs_run - before.programs_run == 1 and tshim.stats().waits == before.waits


def test_a_loop_with_ever_new_counts_of_passes_is_fused(soon):
    weight = tshim.full((3,), 0.5, device=DEVICE, requires_grad=True)
    for passes in range(60, 80):
        before, x = tshim.stats(), weight.exp()
        for _ in range(passes):
            x = (x * weight).tanh()
        x.sum().backward()
    assert tshim.stats().fused_kernels - before.fused_kernels > 3 * passes


def test_a_loop_with_padded_and_exact_kernels_is_one_program(soon):
    for length in range(20, 28, 2):
        rows(length).exp().sin()
    x = rows(30).cos()
    for _ in range(12):
        before = tshim.stats().programs_run
        x.cosh().exp().tanh().sin().sum().item()
    assert tshim.stats().programs_run - before == 1


def test_a_growing_cache_costs_a_few_calls_for_each_layer(soon):
    layers, caches = [block() for _ in range(3)], [rows(2) for _ in range(3)]
    with tshim.no_grad():
        for _ in range(40):
            before, x = tshim.stats(), rows(1)
            for n, layer in enumerate(layers):
                caches[n] = tshim.cat([caches[n], x := layer(layer(x))])
                x = nn.functional.scaled_dot_product_attention(x, caches[n], caches[n])
            x.tolist()
    assert tshim.stats().programs_run - before.programs_run <= 4 * len(layers)
    assert compiles() == before.kernels_compiled


@pytest.mark.parametrize("way", ["dynamic", "marked", "changed"])
def test_compile_makes_programs_for_each_bucket(way):
    model, counts = block(), []
    fast = tshim.compile(model, fullgraph=True, dynamic=True if way == "dynamic" else None)
    for length in (11, 13, 17):
        rows(length)  # from here on a copy to the GPU is padded
    inputs = [rows(length).requires_grad_() for length in (21, 35, 50, 9, 64, 70, 99, 128)]
    found = []
    for x in inputs:
        if way == "marked":
            tshim._dynamo.mark_dynamic(x, 0)
        y = fast(x)
        found.append([y, tshim.autograd.grad(y, x, y.detach())])
        y.tolist()
        counts.append(compiles())
    first = 1 if way == "changed" else 0
    assert len(set(counts[first:5])) == len(set(counts[5:])) == 1 and counts[5] - counts[4] == 2
    assert_close(found, [[y := model(x), tshim.autograd.grad(y, x, y.detach())] for x in inputs])


@pytest.mark.parametrize("way", ["static", "marked"])
def test_compile_can_be_told_to_trace_each_size(way):
    calls = []
    fast = tshim.compile(lambda x: x.sin(), dynamic=way != "static")
    for x in map(rows, (5, 6, 7)):
        if way == "marked":
            tshim._dynamo.mark_static(x)
        calls.append(fast(x)._storage.buffer.padding)
    assert calls == [None] * 3


def test_a_shape_that_stays_has_its_python_skipped(monkeypatch):
    monkeypatch.setattr("tshim._capture.compile.dynamic._STEADY", (4, 4))
    fast = tshim.compile(block(), dynamic=True)
    with tshim.no_grad():
        padded = [fast(rows(9))._storage.buffer.padding is not None for _ in range(6)]
    assert padded == [True] * 3 + [False] * 3


@pytest.mark.parametrize("dynamic", [None, True])
def test_the_settings_hold_for_changing_sizes(dynamic):
    with pytest.raises(RuntimeError, match="cannot be compiled whole"):
        tshim.compile(lambda x: x * x.sum().item(), fullgraph=True, dynamic=dynamic)(rows(5))
    fast = tshim.compile(lambda x: x.sin(), dynamic=dynamic)
    fast(rows(5))
    with tshim.compiler.set_stance("fail_on_recompile"):
        with contextlib.nullcontext() if dynamic else pytest.raises(RuntimeError, match="Detected recompile"):
            fast(rows(6))
    with pytest.raises(RuntimeError, match="not in the range"):
        tshim._dynamo.mark_dynamic(rows(5), 0, min=8)
