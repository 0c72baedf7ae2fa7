"""JAX's GPUs, under the names that PyTorch gives CUDA devices."""

from typing import Any

import jax

from tshim._core.device import available, resolve, to_jax
from tshim._core.device import device as Device
from tshim._core.generator import default_for, seed_accelerators
from tshim._tensor.legacy_types import tensor_types
from tshim.cuda import amp as amp

globals().update(tensor_types("cuda", __name__))


def _resolved(device: Any) -> Device:
    return resolve(Device("cuda", device) if device is None or isinstance(device, int) else device)


def device_count() -> int:
    """How many GPUs this process has."""
    return len(available("cuda"))


def is_available() -> bool:
    """Whether JAX has a GPU."""
    return device_count() > 0


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether a GPU can compute in bfloat16. XLA emulates it on those older than compute capability 8."""
    return is_available() and (including_emulation or float(to_jax(_resolved(None)).compute_capability) >= 8)


def current_device() -> int:
    """The index that "cuda" stands for."""
    return _resolved(None).index or 0


def get_device_name(device: Any = None) -> str:
    """The GPU's model."""
    return to_jax(_resolved(device)).device_kind


def synchronize(device: Any = None) -> None:
    """Wait for the GPU's kernels to finish."""
    jax.block_until_ready(jax.live_arrays(to_jax(_resolved(device)).platform))


def empty_cache() -> None:
    """Does nothing: XLA keeps its pool of memory for as long as the process lives."""


def manual_seed(seed: int) -> None:
    """Seed the default generator of the current GPU, if there is one."""
    if is_available():
        default_for(_resolved(None)).manual_seed(seed)


def manual_seed_all(seed: int) -> None:
    """Seed the default generator of every GPU."""
    seed_accelerators(int(seed))
