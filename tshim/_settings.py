"""Process-wide settings that scripts make at start-up."""

import contextlib
import ctypes
import os
import platform
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from tshim._core import backends, dtypes, mistakes, numerics
from tshim._core import precision as _precision
from tshim._core.device import set_default_device
from tshim._tensor import legacy_types

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_DEBUG_MODES = ("default", "warn", "error")
# XLA reads this variable when it starts, for the size of its pool of threads.
_POOL_SIZE = "PJRT_NPROC"
# By processor: the word of Linux's `fenv_t` that controls subnormal numbers, and the bits that flush them.
_FLUSH_BITS = {"x86_64": (7, 0x8040), "aarch64": (0, 1 << 24)}
_chosen: dict[str, Any] = {"threads": None, "interop threads": _CORES}
_chosen |= {"warn only": False, "autocast cache": True}


def _pool_size() -> int:
    return int(os.environ.get(_POOL_SIZE) or _CORES)


def get_num_threads() -> int:
    """The number last given to `set_num_threads`, or else the size of XLA's pool of threads."""
    return _chosen["threads"] or _pool_size()


def set_num_threads(count: int, /) -> None:
    """Choose how many threads a kernel may use on the CPU. Once XLA has started, a change only warns."""
    if not isinstance(count, int) or count <= 0:
        raise RuntimeError("set_num_threads expects a positive integer")
    if not backends.have_started():
        os.environ[_POOL_SIZE] = str(count)
    elif min(count, _CORES) != min(_pool_size(), _CORES):
        warnings.warn(
            f"set_num_threads({count}) has no effect, since XLA has started with {_pool_size()}. Call it before the "
            f"first operator or query of a device, or set the environment variable {_POOL_SIZE}.",
            stacklevel=2,
        )
    _chosen["threads"] = count


@contextlib.contextmanager
def threads_reported_as(count: int) -> Iterator[None]:
    """Change only what `get_num_threads` gives, since the size that XLA starts with would outlast the block."""
    before, _chosen["threads"] = _chosen["threads"], count
    try:
        yield
    finally:
        _chosen["threads"] = before


def get_num_interop_threads() -> int:
    """The number last given to `set_num_interop_threads`, or else the number of cores."""
    return _chosen["interop threads"]


def set_num_interop_threads(count: int, /) -> None:
    """Only recorded: no pool runs operators side by side, since `jit.fork` runs its function at once."""
    if not isinstance(count, int) or count <= 0:
        raise RuntimeError("set_num_interop_threads expects a positive integer")
    _chosen["interop threads"] = count


def get_float32_matmul_precision() -> str:
    """The lowest precision that the program allows for float32 products."""
    return {"ieee": "highest", "tf32": "high", "bf16": "medium"}[numerics.current.matmul]


def set_float32_matmul_precision(precision: str) -> None:
    """Allow float32 products a lower precision. A GPU then uses TF32, and a TPU fewer passes."""
    if precision not in ("highest", "high", "medium"):
        raise RuntimeError(f"the precision must be 'highest', 'high' or 'medium', not {precision!r}")
    _precision.set_for_matmul(precision)


def are_deterministic_algorithms_enabled() -> bool:
    """Whether the program has asked for repeatable results."""
    return numerics.current.deterministic


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` last given to `use_deterministic_algorithms`."""
    return _chosen["warn only"]


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Ask for repeatable results. CPU and TPU kernels always give them, and a GPU's are then compiled to."""
    numerics.change(deterministic=bool(mode))
    _chosen["warn only"] = bool(warn_only)


def get_deterministic_debug_mode() -> int:
    """0 if repeatable results are not asked for, 1 if their absence warns, and 2 if it raises."""
    return 0 if not numerics.current.deterministic else 1 if _chosen["warn only"] else 2


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """`use_deterministic_algorithms`, as 0, 1 or 2, or as "default", "warn" or "error"."""
    level = _DEBUG_MODES.index(debug_mode) if debug_mode in _DEBUG_MODES else debug_mode
    if level not in (0, 1, 2):
        raise RuntimeError(f"invalid value of debug_mode: {debug_mode!r} is none of 0, 1, 2 and {_DEBUG_MODES}")
    use_deterministic_algorithms(level != 0, warn_only=level == 1)


def set_flush_denormal(mode: bool, /) -> bool:
    """Have this thread's arithmetic take subnormal numbers for zero, or not. False if this system has no such switch.

    That covers small tensors, and NumPy. XLA's kernels always flush, so switching it off warns.
    """
    if not mode:
        warnings.warn("set_flush_denormal(False) reaches only small tensors: XLA's kernels always flush", stacklevel=2)
    if sys.platform != "linux" or platform.machine() not in _FLUSH_BITS:
        return False
    libc, environment = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
    word, bits = _FLUSH_BITS[platform.machine()]
    libc.fegetenv(environment)
    environment[word] = environment[word] | bits if mode else environment[word] & ~bits
    return bool(libc.fesetenv(environment) == 0)


def set_default_tensor_type(t: Any, /) -> None:
    """Set the default dtype and device to those of a tensor type, such as `DoubleTensor`."""
    dtype, kind = legacy_types.parse(t)
    dtypes.set_default_dtype(dtype)
    set_default_device(None if kind == "cpu" else kind)


def is_autocast_cache_enabled() -> bool:
    """The value last given to `set_autocast_cache_enabled`."""
    return _chosen["autocast cache"]


def set_autocast_cache_enabled(enabled: bool, /) -> None:
    """Only recorded: autocast keeps no casts."""
    _chosen["autocast cache"] = bool(enabled)


def clear_autocast_cache() -> None:
    """There is nothing to clear: autocast keeps no casts."""


def is_warn_always_enabled() -> bool:
    """The value last given to `set_warn_always`."""
    return mistakes.always


def set_warn_always(b: bool, /) -> None:
    """Have operators repeat the warnings that they otherwise give once in a process."""
    mistakes.always = bool(b)


# Whether `linalg` and `fft` work on the CPU, and whether MKL and OpenMP do that work.
has_lapack = has_spectral = True
has_mkl = has_openmp = False
