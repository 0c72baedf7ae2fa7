"""However a function reads, writes or keeps Python state, a compiled call has the results and effects of an eager one.

The ways are in the `ways_*` modules, and ways_common.py says what one is.
"""

import collections
import contextlib
import dataclasses
import inspect
import random
import warnings

import numpy as np
import pytest

import tshim
from tests.compile import (
    ways_classes,
    ways_containers,
    ways_effects,
    ways_indirect,
    ways_library,
    ways_names,
    ways_torch,
)
from tests.compile.ways_common import World

SEED = 0
WAYS = {
    f"{subject.__name__.rpartition('ways_')[2]}.{name}": way
    for subject in (ways_names, ways_classes, ways_containers, ways_library, ways_effects, ways_torch, ways_indirect)
    for name, way in vars(subject).items()
    if inspect.isfunction(way) and way.__module__ == subject.__name__ and not name.startswith("_")
}

Call = collections.namedtuple("Call", "before result after")


@dataclasses.dataclass
class Values:
    """A tensor's elements. One XLA program may round differently from separate kernels."""

    elements: list

    def __eq__(self, other):
        if not isinstance(other, Values) or np.shape(self.elements) != np.shape(other.elements):
            return False
        return np.allclose(self.elements, other.elements, rtol=1e-6, atol=1e-6)


def snapshot(value):
    """A copy that later calls cannot change. It has the types, so a stand-in for a number or a container shows."""
    name = type(value).__name__
    if isinstance(value, tshim.Tensor):
        return name, value.dtype, value.requires_grad, Values(value.tolist())
    if isinstance(value, np.ndarray | np.generic):
        return name, value.dtype.name, value.tolist()
    if isinstance(value, dict):
        return name, [(snapshot(key), snapshot(item)) for key, item in value.items()]
    if isinstance(value, list | tuple | collections.deque):
        return name, [snapshot(item) for item in value]
    if isinstance(value, set | frozenset | bytearray):
        return name, sorted(value) if not isinstance(value, bytearray) else bytes(value)
    assert value is None or isinstance(value, int | float | complex | str | bytes), f"cannot compare a {name}"
    return name, value


def schedule(name):
    """The change before each call, or None, and its input. Some calls repeat a state, and one goes back to a state."""
    draw = random.Random(f"{SEED} {name}")
    a, b = draw.sample((2, 3), 2)
    changes = [None, None, None, a, None, b, a, None]
    return [(v, [float(n) for n in draw.sample(range(1, 9), 2)]) for v in changes]


def play(way, steps, wrap):
    """Every call's result with the effects around it, and then what the results hold once all calls are over."""
    calls, kept = [], []
    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*(cannot be compiled|keeps being traced)")
        tshim.manual_seed(SEED)
        offered = {"patch": patch, "stack": stack}
        world = World(*way(**{name: offered[name] for name in inspect.signature(way).parameters}))
        function = wrap(world.function)
        for v, elements in steps:
            if v is not None:
                world.change(v)
            before = snapshot(world.observe())
            kept.append(world.call(function, tshim.tensor(elements, dtype=tshim.float32)))
            calls.append(Call(before, snapshot(kept[-1]), snapshot(world.observe())))
        return calls, snapshot(kept)


def varies(way, steps):
    """Whether, for one and the same input, the result depends on the state or a later call has an effect."""
    (first, *later), _ = play(way, [(v, steps[0][1]) for v, _ in steps], lambda function: function)
    return any(call.result != first.result or call.after != call.before for call in later)


@pytest.mark.parametrize("name", WAYS)
def test_compiled_calls_equal_eager_ones(name):
    way, steps = WAYS[name], schedule(name)
    assert varies(way, steps), "this way could not fail"
    expected, expected_at_last = play(way, steps, lambda function: function)
    found, found_at_last = play(way, steps, tshim.compile)
    for index, (call, eager) in enumerate(zip(found, expected, strict=True)):
        for part in Call._fields:
            assert getattr(call, part) == getattr(eager, part), f"call {index} of {[v for v, _ in steps]}: {part}"
    assert found_at_last == expected_at_last


def test_there_are_many_ways():
    assert len(WAYS) >= 220
