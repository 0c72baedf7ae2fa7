"""The less public names that libraries import."""

import pytest

import tshim
from tests import recordings
from tests.libraries import private_name_scenarios
from tshim.nn.attention.flex_attention import BlockMask, flex_attention
from tshim.utils import benchmark, collect_env


@pytest.mark.parametrize("name", private_name_scenarios.SCENARIOS)
def test_recorded(name):
    recordings.check(tshim, private_name_scenarios, name)


def test_the_alias_has_pytorchs_name_and_brings_functorch(python):
    code = """if True:
        import cloudpickle, importlib, pickle, tshim
        assert tshim.__name__ == "tshim"
        tshim.install()
        import functorch, torch
        from functorch import dim
        from functorch.experimental import hessian
        from torch._C._functorch import is_batchedtensor
        from tshim import linalg
        assert torch.__name__ == "torch" and functorch.vmap is torch.vmap and not isinstance(1, dim.Dim)
        assert importlib.import_module(".nn", torch.__name__) is tshim.nn
        assert b"torch" not in cloudpickle.dumps(torch) and pickle.loads(cloudpickle.dumps(torch)) is torch
        assert pickle.loads(pickle.dumps([torch.add, torch.float32])) == [torch.add, torch.float32]
        calls = tshim.compile(lambda x: torch.neg(x), fullgraph=True)
        assert calls(torch.ones(1)).item() == -1
    """
    run = python("-c", code)
    assert run.returncode == 0, run.stderr


def test_a_compiled_flex_attention_keeps_only_the_listed_blocks():
    counts, columns = tshim.tensor([[[1, 1]]]).int(), tshim.tensor([[[[1, 0], [0, 1]]]]).int()
    mask, x = BlockMask.from_kv_blocks(counts, columns, BLOCK_SIZE=2), tshim.randn(1, 1, 4, 2)
    allowed = tshim.tensor([[0, 0, 1, 1]] * 2 + [[1, 1, 0, 0]] * 2).bool()
    expected = tshim.nn.functional.scaled_dot_product_attention(x, x, x, allowed)
    tshim.testing.assert_close(tshim.compile(flex_attention, fullgraph=True)(x, x, x, block_mask=mask), expected)
    with pytest.raises(RuntimeError, match="slice"):
        flex_attention(x, x, x, block_mask=mask[0])


def test_scatter_and_gather_undo_each_other():
    x = tshim.arange(6.0).view(3, 2).requires_grad_()
    parts = tshim.nn.parallel.scatter({"x": x, "both": (x, None)}, [-1, -1])
    assert [len(each["x"]) for each in parts] == [2, 1]
    whole = tshim.nn.parallel.gather(parts, "cpu")
    assert whole["x"].equal(x) and whole["both"][1] is None and whole["both"][0].requires_grad


def test_autorange_stops_when_its_time_is_up():
    ticks = iter(range(1000))
    timer = benchmark.Timer(timer=lambda: next(ticks))
    assert timer.blocked_autorange(min_run_time=3).times == [1, 1, 1]
    assert timer.adaptive_autorange().times == [1, 1, 1, 1]


def test_the_reports_name_what_tshim_runs_on():
    assert "USE_MKL=OFF" in tshim.__config__.show() and "at::get_num_threads()" in tshim.__config__.parallel_info()
    report = collect_env.get_pretty_env_info()
    assert f"PyTorch version: {tshim.__version__}" in report and "[pip3] jax==" in report


def test_samples_that_a_library_keeps_are_freed_once_their_source_changes():
    functorch, weights, kept = tshim._C._functorch, tshim.ones(2, 2), []

    def caching(x):
        kept.append(functorch._add_batch_dim(weights, 0, tshim._core.state.state.levels[-1].start))
        return kept[-1] @ x

    for expected in 2, 4:
        assert tshim.vmap(caching)(tshim.ones(2, 2)).tolist() == [expected] * 2
        weights.add_(1)
    assert [functorch.levels_of(each) != () for each in kept] == [False, True]
