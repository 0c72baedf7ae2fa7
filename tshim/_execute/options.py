"""XLA's compiler options for each program. But for determinism and barriers they only trade time."""

import functools
from typing import Any

import jax
import numpy as np

from tshim._core.backends import SIMULATED
from tshim._core.device import CPU, device, to_jax

# On tensors up to this size, optimised code saves less than a call costs, and takes over twice as long to compile.
TINY = 512
_QUICK: dict[str, Any] = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}
# XLA would also give convolutions to YNNPACK, which takes up to five times as long over them as Eigen does.
_LIBRARY = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"}
_FRUGAL = {
    # Without this, an update in place such as Adam's first copies each array that it both reads and writes.
    "xla_cpu_copy_insertion_use_region_analysis": True,
    # The default order runs more side by side, and holds up to 1.7 times the memory for no gain in time.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
# The CPU's compiler would drop barriers before it fuses. Those of accelerators keep them. It cannot then make one
# function of a tiny loop, since that may hold a barrier.
_BARRIERS = {"xla_disable_hlo_passes": "cse_barrier_expander,small-while-loop-hoisting"}
# Searching Triton's kernels takes up to ten seconds for each product, and seldom beats cuBLAS. The rest of autotuning
# stays on: without it a convolution can take 300 times as long.
_NO_SEARCH = {"xla_gpu_enable_triton_gemm": False}
_DETERMINISTIC = "xla_gpu_deterministic_ops"


@functools.cache
def _known(name: str, value: Any) -> bool:
    """Option names come and go between releases of JAX."""
    try:
        with jax.default_device(to_jax(CPU)):
            jax.jit(lambda x: x).lower(np.float32(0)).compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


def for_program(
    place: device,
    largest: int | None = None,
    autotune: bool = False,
    deterministic: bool = False,
    keeps_barriers: bool = False,
) -> dict[str, Any]:
    """The options for a program whose largest operand or result has this many elements, if that is known."""
    platform = place.policy.platform
    wanted: dict[str, Any] = _NO_SEARCH if platform == "cuda" and not autotune else {}
    if platform == "cpu" or SIMULATED:
        wanted = wanted | (_QUICK if largest is not None and largest <= TINY else _LIBRARY | _FRUGAL)
        wanted |= _BARRIERS if keeps_barriers else {}
    found = {name: value for name, value in wanted.items() if _known(name, value)}
    # Not probed: a JAX that lacks this one must refuse it. CPU and TPU kernels always repeat.
    return found | {_DETERMINISTIC: True} if deterministic and platform == "cuda" else found
