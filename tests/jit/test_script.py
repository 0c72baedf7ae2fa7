"""Scripted code runs as Python, and is saved with the branches that it can take."""

import copy
from typing import Dict, List, Optional, Tuple  # noqa: UP035

import numpy as np
import pytest

import tshim
from tshim import jit, nn
from tshim.testing import assert_close


class Branching(nn.Module):
    scale: jit.Final[int]

    def __init__(self):
        super().__init__()
        self.scale, self.graph = 3, nn.Parameter(tshim.ones(2))

    def forward(self, x, steps: int = 1, mask: tshim.Tensor | None = None):
        for _ in range(steps):
            x = x * self.graph * self.scale if x[0, 0] > 0 else -x
        return x if mask is None else x * mask

    @jit.export
    def doubled(self, x):
        return x * 2


def test_control_flow_before_and_after_saving(saved):
    module, x = Branching(), tshim.ones(2, 2)
    scripted = jit.script(module)
    assert (
        isinstance(scripted, jit.ScriptModule) and scripted.graph is module.graph and jit.script(scripted) is scripted
    )
    assert not scripted.eval().training and module.training
    assert_close([scripted(x), scripted(-x, steps=2)], [x * 3, x * 3])
    with pytest.raises(RuntimeError, match="exported method `doubled`"):
        saved(scripted)
    scripted.doubled(x)
    loaded = jit.load(saved(copy.deepcopy(scripted)))
    for y in (tshim.ones(3, 2), -tshim.ones(3, 2)):
        assert_close([loaded(y), loaded(y, 2), loaded.doubled(y)], [module(y), module(y, 2), y * 2])
    with pytest.raises(RuntimeError, match="relies on steps being"):
        loaded(x, 3)
    with pytest.raises(RuntimeError, match="`mask` was None"):
        loaded(x, mask=x)
    assert loaded.scale == 3
    with pytest.raises(AttributeError, match="constant"):
        loaded.scale = 4


def test_a_function_with_both_branches_in_its_stablehlo(saved, in_jax):
    def function(x, rate: float):
        return x * rate if x[0] > 0 else x - 1

    file = saved(jit.script(function, example_inputs=[(tshim.ones(2), 2.0)]))
    loaded, forward = jit.load(file), in_jax(file)
    for x in (tshim.ones(3), -tshim.ones(3)):
        assert_close(loaded(x, 0.5), function(x, 0.5))
        np.testing.assert_array_equal(forward(x.numpy())[0], function(x, 2.0))


def test_a_loop_on_values_is_right_or_refused(reloaded):
    def halve(x):
        while x[0] > 1:
            x = x / 2
        return x

    loaded = reloaded(jit.script(halve, example_inputs=[(tshim.tensor([4.0]),)]))
    assert [loaded(tshim.tensor([start])).item() for start in (0.3, 3.0, 6.0)] == pytest.approx([0.3, 0.75, 0.75])
    with pytest.raises(RuntimeError, match="does not cover"):
        loaded(tshim.tensor([1e20]))


def test_a_saved_module_has_both_modes(saved, in_jax):
    module, x = nn.Sequential(nn.Linear(2, 2), nn.Dropout(1.0), nn.Identity()), tshim.ones(2, 2)
    loaded = jit.load(file := saved(jit.script(module)))
    assert loaded.training and not loaded(x).any()
    assert_close(loaded.eval()(x), module.eval()(x))
    np.testing.assert_allclose(in_jax(file)(x.numpy())[0], module(x).detach(), atol=1e-6)
    loaded.get_submodule("1").train()
    with pytest.raises(RuntimeError, match="mix of train"):
        loaded(x)


def test_shapes_come_from_a_first_convolution(saved, in_jax):
    module, x = nn.Conv1d(2, 1, 3), tshim.ones(3, 2, 40)
    file = saved(jit.script(module))
    assert_close(jit.load(file)(x), module(x))
    np.testing.assert_allclose(in_jax(file)(x.numpy())[0], module(x).detach(), atol=1e-6)


def test_saving_says_what_it_needs(saved):
    for module in (nn.Embedding(3, 2), nn.Sequential(nn.Linear(2, 2), nn.Unflatten(2, (1, 1)))):
        with pytest.raises(RuntimeError, match="needs the shapes of its inputs.*example_inputs"):
            saved(jit.script(module))

    class Logging(jit.ScriptModule):
        def __init__(self):
            super().__init__()
            self.sizes = jit.Attribute([], List[int])  # noqa: UP006

        @jit.script_method
        def forward(self, x):
            self.sizes.append(x.size(0))
            return x * len(self.sizes)

    module = Logging()
    module(tshim.ones(2))
    with pytest.raises(RuntimeError, match="changes `sizes`"):
        saved(module)
    assert module.sizes == [2]


def test_freeze(reloaded):
    module, x = nn.Sequential(nn.Linear(2, 2)), tshim.ones(2, 2)
    with pytest.raises(RuntimeError, match="eval mode"):
        jit.freeze(jit.script(module))
    for recorded in (jit.script(module).eval(), jit.trace(module, x).eval()):
        frozen = reloaded(jit.freeze(recorded, ["0.bias"]))
        assert list(frozen.state_dict()) == ["0.bias"] and len(recorded.state_dict()) == 2
        assert_close(frozen(x), module(x))


def test_what_libraries_apply_at_import():
    @jit.script
    def helper(size: jit.annotations.BroadcastingList2[int]):
        """Its text."""
        return jit.annotate(jit.annotations.List[int], [size])

    @jit.interface
    class Model(nn.Module):
        @jit._overload_method
        def forward(self, x: int): ...

        @jit.ignore(drop=True)
        def forward(self, x):  # noqa: F811
            return jit.wait(jit.fork(helper, x)), jit.is_scripting(), self.size

        @property
        @jit.unused
        def size(self):
            return jit.ignore(len)("ab")

    assert Model()(1) == jit.script(Model())(1) == ([1], False, 2)
    assert (helper.__name__, helper.__doc__) == ("helper", "Its text.") and jit.script(Exception) is Exception
    assert jit.trace(jit._script_if_tracing(lambda x: x + jit.is_tracing()), tshim.zeros(1))(tshim.zeros(1)) == 0
    kind = Dict[str, Tuple[Optional[tshim.Tensor], List[int]]]  # noqa: UP006, UP045
    assert jit.isinstance({"a": (None, [1])}, kind) and not jit.isinstance({"a": (None, [1.0])}, kind)
