"""Settings and arguments that take effect, or say that they do not."""

import os
import platform
import subprocess
import sys
import warnings

import pytest

import tshim
from tshim.utils.flop_counter import FlopCounterMode

THREADS = """
import glob, warnings, tshim
warnings.simplefilter("error")
tshim.set_num_threads(1)
tshim.ones(3).exp().sum().item()
tshim.set_num_threads(1)
print(tshim.get_num_threads(), sum("XLAEigen" in open(path).read() for path in glob.glob("/proc/self/task/*/comm")))
tshim.set_num_threads(2)
"""


@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs /proc, and two cores")
def test_set_num_threads_sizes_the_pool_and_warns_once_it_is_too_late():
    done = subprocess.run([sys.executable, "-c", THREADS], capture_output=True, text=True, timeout=120)
    assert done.stdout == "1 1\n" and "set_num_threads(2) has no effect" in done.stderr


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="depends on the processor")
def test_set_flush_denormal_reaches_small_tensors():
    tiny = tshim.tensor([1e-30])
    try:
        assert tshim.set_flush_denormal(True) is True
        assert (tiny * 1e-10).item() == tshim.tensor([1e-40]).item() == 0
    finally:
        with pytest.warns(UserWarning, match="always flush"):
            assert tshim.set_flush_denormal(False) is True
    assert (tiny * 1e-10).item() > 0


def test_the_options_of_compile_are_checked():
    with warnings.catch_warnings(action="error"):
        tshim.compile(abs, options={"triton.cudagraphs": True, "max-autotune": False, "fallback_random": False})
        tshim.compile(abs, backend="eager", options={"made_up": 1})
    with pytest.warns(UserWarning, match="Unexpected optimization option made_up"):
        tshim.compile(abs, options={"made_up": 1})
    with pytest.warns(UserWarning, match="fallback_random") as caught:
        tshim.compile(abs, options={"fallback_random": True})
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="emulate_precision_casts"):
        with tshim._inductor.config.patch(emulate_precision_casts=True):
            pass


def test_arguments_that_are_not_met_say_so():
    from tshim.distributed.elastic.multiprocessing.errors import record

    x = tshim.ones((), requires_grad=True)
    with pytest.warns(FutureWarning, match="only_inputs"):
        tshim.autograd.grad(x * 2, x, only_inputs=False)
    with pytest.warns(UserWarning, match="mods"):
        FlopCounterMode(tshim.nn.ReLU())
    with pytest.warns(UserWarning, match="error_handler"):
        record(abs, object())
    with pytest.raises(NotImplementedError, match="strided"):
        tshim.from_file(__file__, size=1, layout=tshim.sparse_coo)


def test_a_checkpoint_checks_the_shapes_of_its_second_run():
    from tshim.utils.checkpoint import CheckpointError, checkpoint

    x, lengths = tshim.ones(3, requires_grad=True), iter([1, 2, 1, 2])

    def run(**options):
        checkpoint(lambda x: (x[: next(lengths)] * 2).sum(), x, use_reentrant=False, **options).backward()

    with pytest.raises(CheckpointError, match="other shapes"):
        run()
    assert x.grad is None
    run(determinism_check="none")
    assert x.grad.tolist() == [2, 2, 0]
