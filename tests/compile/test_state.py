"""A compiled function sees every change to what it reaches, and makes every change that the eager one would."""

import collections
import dataclasses
import gc
import random
import sys
import warnings
import weakref

import numpy as np
import pytest

import tshim
from tests.compile.levels import skips_python

GAIN = 2.0
TOTAL = tshim.zeros(())


def strict(function):
    return tshim.compile(function, fullgraph=True)


class Settings:
    offset = 1

    def apply(self, x):
        global TOTAL
        TOTAL = TOTAL + x.sum()
        return x * GAIN + self.offset


def test_globals_and_class_attributes_that_a_method_uses(monkeypatch):
    settings, x = Settings(), tshim.ones(1)
    function = strict(lambda x: settings.apply(x))
    start = TOTAL.item()
    assert [function(x).item(), function(x).item()] == [3, 3]
    monkeypatch.setitem(globals(), "GAIN", 5.0)
    assert function(x).item() == 6
    monkeypatch.setattr(Settings, "offset", 2)
    assert function(x).item() == 7
    assert TOTAL.item() == start + 4


@pytest.mark.parametrize("reflective", [False, True])
def test_only_the_attributes_that_it_can_read_matter(reflective):
    class Trainer:
        def __init__(self):
            self.gain, self.losses = 2, []

        def named(self, x):
            self.last = x * self.gain

        def unnamed(self, x):
            vars(self)["la" + "st"] = x * vars(self)["gain"]

    trainer, x = Trainer(), tshim.ones(())
    step = strict(trainer.unnamed if reflective else trainer.named)
    for count in range(4):
        before = tshim.stats().kernels_compiled
        step(x)
        trainer.losses.append(trainer.last.item())
        assert reflective or count < 2 or tshim.stats().kernels_compiled == before
    trainer.gain = 3
    step(x)
    assert (trainer.losses, trainer.last.item()) == ([2] * 4, 3)


def test_float_arguments_are_inputs_until_python_branches_on_them():
    function = strict(lambda x, rate: x * (1 - rate) if rate > 0 else x + 9)
    x = tshim.ones(1)
    assert function(x, 0.5).item() == 0.5
    before = tshim.stats().kernels_compiled
    assert function(x, 0.25).item() == 0.75
    assert tshim.stats().kernels_compiled == before
    assert function(x, -1.0).item() == 10


def test_writes_reach_aliases_whether_or_not_arguments_overlap():
    @strict
    def function(a, b):
        a.add_(1)
        return b * 1

    base = tshim.zeros(4)
    assert function(base[:2], tshim.zeros(2)).tolist() == [0, 0]
    assert function(base[:2], base[1:3]).tolist() == [2, 0]
    assert function(base[2:], base[1:3]).tolist() == [2, 1]
    assert function(base[2:], tshim.zeros(2)).tolist() == [0, 0]
    assert base.tolist() == [2, 2, 2, 2]


def test_returned_views_and_numpy_memory_stay_shared():
    array = np.zeros((2, 2), np.float32)
    row = strict(lambda x: x.add_(1)[1])(tshim.from_numpy(array))
    row.mul_(5)
    assert array.tolist() == [[1, 1], [5, 5]]


def test_argument_objects_and_results_of_any_structure():
    @dataclasses.dataclass
    class Cache:
        entries: list

    Pair = collections.namedtuple("Pair", "cache value")

    @strict
    def function(cache, x):
        cache.entries.append(x + 1)
        return {"pair": Pair(cache, cache.entries[-1]), "new": Cache([x])}

    for value in (1.0, 2.0):
        cache, x = Cache([]), tshim.tensor(value)
        result = function(cache, x)
        assert result["pair"].cache is cache and result["new"].entries[0] is x
        assert result["pair"].value is cache.entries[0] and cache.entries[0].item() == value + 1


def test_rebinding_data_and_gradients():
    weight = tshim.nn.Parameter(tshim.ones(2))

    @strict
    def descend():
        (weight * weight).sum().backward()
        weight.data = weight.data - 0.25 * weight.grad
        weight.grad = None

    descend(), descend()
    assert weight.tolist() == [0.25, 0.25] and weight.grad is None and weight.is_leaf


def test_draws_are_fresh_and_follow_the_seed():
    draw = strict(lambda: tshim.stack([tshim.rand(8), tshim.rand(8)]))
    tshim.manual_seed(3)
    first, second = draw().tolist(), draw().tolist()
    tshim.manual_seed(3)
    assert draw().tolist() == first != second and first[0] != first[1]


@pytest.mark.parametrize("obstacle", [lambda x: x.sum().item(), lambda x: x[x > 0], str])
def test_a_graph_break_has_its_effects_once_and_warns_once(obstacle):
    log, x = [], tshim.zeros(2)

    def function(x):
        x.add_(1)
        log[:] = [x.clone()]
        obstacle(x)

    compiled = tshim.compile(function)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        compiled(x), compiled(x)
    assert x.tolist() == log[0].tolist() == [2, 2]
    assert len(caught) == 1 and "cannot be compiled" in str(caught[0].message) and caught[0].filename == __file__
    with pytest.raises(RuntimeError, match="fullgraph"):
        strict(function)(x)
    assert x.tolist() == [2, 2]


def test_what_no_guard_covers_is_no_graph_break():
    numbers = iter(range(9))

    def function(x):
        return x + next(numbers) + 0 * random.random()

    assert "it uses an iterator" in tshim.explain(function, tshim.zeros(())).obstacle
    with warnings.catch_warnings(action="error"):
        assert tshim.compile(function)(tshim.zeros(())) == 0
    with pytest.warns(UserWarning, match="iterator") as caught:
        compiled = strict(function)
        assert [compiled(tshim.zeros(())).item() for _ in range(3)] == [1, 2, 3]
    assert len(caught) == 1


def test_a_first_call_at_a_debuggers_prompt_is_guarded():
    settings, found = Settings(), []
    function = strict(lambda x: x * settings.offset)

    def prompt(frame, event, argument):
        found.append(function(tshim.ones(())).item())

    outer = sys.gettrace()
    sys.settrace(prompt)
    (lambda: None)()
    sys.settrace(outer)
    settings.offset = 5
    assert found == [1] and function(tshim.ones(())) == 5


@pytest.mark.parametrize("is_cyclic", [False, True])
def test_a_deleted_model_is_freed(is_cyclic):
    class Keeping(tshim.nn.Linear):
        def forward(self, x):
            self.last = super().forward(x)
            return self.last

    @strict
    def step(model, optimizer, x):
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()

    model = Keeping(2, 2)
    model.owners = [model] * is_cyclic
    optimizer, weight = tshim.optim.Adam(model.parameters()), weakref.ref(model.weight)
    for _ in range(3):
        step(model, optimizer, tshim.ones(2))
    assert skips_python(step, model, optimizer, tshim.ones(2))
    del model, optimizer
    assert (gc.collect() if is_cyclic else True) and weight() is None


def test_an_error_is_the_eager_one_and_leaves_no_tracer():
    x = tshim.zeros(2)
    with pytest.raises(RuntimeError, match="must match the size"):
        tshim.compile(lambda x: x.add_(1) + tshim.ones(3))(x)
    assert x.tolist() == [1, 1]
