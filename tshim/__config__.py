"""What tshim runs on, as text."""

import os

import jax
import jaxlib
import numpy as np

from tshim import _settings
from tshim.backends.cpu import get_cpu_capability
from tshim.torch_version import __version__


def show() -> str:
    """The libraries beneath tshim. Packages search this text for settings such as `USE_MKL=OFF`."""
    return (
        f"PyTorch's API {__version__}, on:\n"
        f"  - JAX {jax.__version__} (jaxlib {jaxlib.__version__})\n"
        f"  - NumPy {np.__version__}\n"
        f"  - CPU capability usage: {get_cpu_capability()}\n"
        "  - Build settings: USE_MKL=OFF, USE_MKLDNN=OFF, USE_NNPACK=OFF, USE_OPENMP=OFF\n"
    )


def parallel_info() -> str:
    """The numbers of threads."""
    return (
        "ATen/Parallel:\n"
        f"\tat::get_num_threads() : {_settings.get_num_threads()}\n"
        f"\tat::get_num_interop_threads() : {_settings.get_num_interop_threads()}\n"
        f"std::thread::hardware_concurrency() : {os.cpu_count()}\n"
        "ATen parallel backend: XLA's thread pool\n"
    )
