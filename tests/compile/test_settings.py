"""The arguments, decorators and settings that steer `compile`."""

import logging
import operator
import sys
import time
import warnings

import pytest

import tshim
from tests.compile.levels import skips_python
from tshim import _dynamo, nn
from tshim.testing import assert_close


def sizes_that_skip(compiled, count):
    return [skips_python(compiled, tshim.ones(n)) for n in range(1, count + 1) if compiled(tshim.ones(n)).sum() == n]


@pytest.mark.parametrize("setting", ["recompile_limit", "cache_size_limit"])
def test_shapes_past_the_limit_run_their_python(setting):
    with _dynamo.config.patch(**{setting: 2}), pytest.warns(UserWarning, match="recompile_limit of 2"):
        assert sizes_that_skip(tshim.compile(lambda x: x * 1, fullgraph=True, dynamic=False), 4) == [
            True,
            True,
            False,
            False,
        ]
    assert _dynamo.config.recompile_limit == 8


def test_the_limit_can_be_raised_or_made_an_error():
    assert all(sizes_that_skip(tshim.compile(lambda x: x * 1, recompile_limit=10, dynamic=False), 10))
    with _dynamo.config.patch(fail_on_recompile_limit_hit=True), pytest.raises(_dynamo.exc.FailOnRecompileLimitHit):
        sizes_that_skip(tshim.compile(lambda x: x * 1, recompile_limit=1, dynamic=False), 2)
    with _dynamo.config.patch(error_on_recompile=True), pytest.raises(_dynamo.exc.RecompileError, match="argument 0"):
        sizes_that_skip(tshim.compile(lambda x: x * 1), 2)
    with _dynamo.config.patch(disable=True):
        assert sizes_that_skip(tshim.compile(lambda x: x * 1), 1) == [False]


def test_an_unknown_backend_raises():
    with pytest.raises(_dynamo.exc.InvalidBackend, match="indcutor"):
        tshim.compile(backend="indcutor")


def test_a_callable_backend_gets_a_graph_and_what_it_returns_is_run():
    layer, graphs = nn.Linear(2, 2), []

    def swapping(graph, inputs):
        graphs.append([node.target for node in graph.graph.nodes if node.op.startswith("call")])
        assert [tuple(each.shape) for each in inputs] == [(2,), (2, 2), (2,)]
        for node in graph.graph.nodes:
            node.target = tshim.cos if node.target is tshim.sin else node.target
        graph.recompile()
        return graph.forward

    def function(x, wave=tshim.sin):
        with tshim.no_grad():
            scale = 3 - x
        return {"y": wave(layer(x)).relu() * scale}

    compiled = tshim.compile(function, backend=swapping)
    for value in (0.5, 2.0):
        x = tshim.full((2,), value, requires_grad=True)
        found, expected = compiled(x)["y"], function(x, tshim.cos)["y"]
        assert_close([found, tshim.autograd.grad(found.sum(), x)], [expected, tshim.autograd.grad(expected.sum(), x)])
    (targets,) = graphs
    assert targets[-4:] == [nn.functional.linear, tshim.sin, "relu", operator.mul] and operator.sub in targets


def test_a_backend_that_fails_or_is_not_used_says_so():
    _dynamo.register_backend(lambda graph, inputs: 1 / 0, name="dividing")
    with pytest.raises(_dynamo.exc.BackendCompilerFailed, match="ZeroDivisionError"):
        tshim.compile(tshim.neg, backend="dividing")(tshim.ones(()))
    with pytest.warns(UserWarning, match="backend is not used"):
        assert tshim.compile(lambda x: x + x.item(), backend="dividing")(tshim.ones(())) == 2


def test_a_disabled_function_is_outside_compile():
    inner = tshim.compiler.is_compiling
    disabled = tshim.compiler.disable(inner)
    with warnings.catch_warnings(action="error"):
        assert tshim.compile(lambda: (inner(), disabled(), inner()))() == (True, False, True)


def test_a_constant_result_is_computed_once_and_may_read_values():
    scale = tshim.tensor(2.0)

    @tshim.compiler.assume_constant_result
    def constant():
        return scale.item(), scale + 1

    compiled = tshim.compile(lambda x: x * constant()[0] + constant()[1], fullgraph=True)
    assert compiled(tshim.ones(())) == 5
    scale.fill_(7)
    assert compiled(tshim.ones(())) == 5


def test_a_function_that_is_allowed_in_the_graph_is_skipped_with_the_rest():
    def timed(x):
        return x * (time.time() > 0)

    def skips():
        compiled = tshim.compile(lambda x: timed(x))
        return compiled(tshim.ones(())) == 1 and skips_python(compiled, tshim.ones(()))

    assert not skips()
    tshim.compiler.allow_in_graph(timed)
    assert skips()


def branching(x):
    y = tshim.sin(x) + 1
    if y.sum() > 0:
        y = y.relu()
    _dynamo.graph_break()
    return y * 2


def test_dynamos_explain_counts_graphs_and_breaks():
    report = _dynamo.explain(branching)(tshim.ones(2))
    assert (report.graph_count, report.graph_break_count, report.op_count) == (3, 2, 4)
    assert [each.user_stack[-1].line for each in report.break_reasons] == ["if y.sum() > 0:", "_dynamo.graph_break()"]
    whole = _dynamo.explain(nn.Linear(2, 2))(tshim.ones(2))
    assert (whole.graph_count, whole.graph_break_count) == (1, 0)


@pytest.mark.filterwarnings("ignore:.*cannot be compiled")
@pytest.mark.parametrize("is_on", [False, True])
def test_logs_of_breaks_and_recompiles(caplog, is_on):
    caplog.set_level(logging.DEBUG)
    tshim._logging.set_logs(graph_breaks=is_on, recompiles=is_on)
    try:
        tshim.compile(branching)(tshim.ones(2))
        sizes_that_skip(tshim.compile(lambda x: x * 1), 2)
    finally:
        tshim._logging.set_logs()
    lines = [record.message for record in caplog.records if record.name.startswith("torch")]
    assert [word in line for word, line in zip(("reads the values", "argument 0"), lines, strict=False)] == [
        True
    ] * 2 * is_on


def test_a_stance_can_leave_the_first_call_eager():
    compiled = tshim.compile(lambda: tshim.compiler.is_compiling())
    with tshim.compiler.set_stance("eager_then_compile"):
        assert [compiled(), compiled()] == [False, True]


def test_a_debugger_sees_the_first_call():
    def function(x):
        return x + 1

    compiled, seen, outer = tshim.compile(function), [], sys.gettrace()
    sys.settrace(lambda frame, event, argument: seen.append(frame.f_code))
    try:
        compiled(tshim.ones(()))
    finally:
        sys.settrace(outer)
    assert seen.count(function.__code__) == 1 and skips_python(compiled, tshim.ones(()))
