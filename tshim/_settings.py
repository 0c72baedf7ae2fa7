"""Process-wide settings that scripts make at start-up."""

import os
import warnings
from typing import Any

from tshim._core import dtypes
from tshim._core.device import available, set_default_device
from tshim._tensor import legacy_types

_chosen: dict[str, Any] = {"threads": os.cpu_count() or 1, "precision": "highest", "deterministic": False}


def get_num_threads() -> int:
    """The number last given to `set_num_threads`, or else the number of cores."""
    return _chosen["threads"]


def set_num_threads(count: int, /) -> None:
    """Only recorded: it cannot affect results, and XLA sizes its thread pool by the cores that it may run on."""
    if not isinstance(count, int) or count <= 0:
        raise RuntimeError("set_num_threads expects a positive integer")
    _chosen["threads"] = count


def get_float32_matmul_precision() -> str:
    """The lowest precision that the program allows for float32 products."""
    return _chosen["precision"]


def set_float32_matmul_precision(precision: str) -> None:
    """Allow float32 products a lower precision. tshim does not take the offer: they stay at full precision."""
    if precision not in ("highest", "high", "medium"):
        raise RuntimeError(f"the precision must be 'highest', 'high' or 'medium', not {precision!r}")
    _chosen["precision"] = precision


def are_deterministic_algorithms_enabled() -> bool:
    """Whether the program has asked for repeatable results."""
    return _chosen["deterministic"]


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Ask for repeatable results. CPU and TPU kernels always give them; on a GPU, XLA needs a flag at start-up."""
    if mode and available("cuda") and "xla_gpu_deterministic_ops=true" not in os.environ.get("XLA_FLAGS", ""):
        problem = "GPU kernels are deterministic only with XLA_FLAGS=--xla_gpu_deterministic_ops=true"
        if not warn_only:
            raise RuntimeError(problem)
        warnings.warn(problem, stacklevel=2)
    _chosen["deterministic"] = bool(mode)


def set_default_tensor_type(t: Any, /) -> None:
    """Set the default dtype and device to those of a tensor type, such as `DoubleTensor`."""
    dtype, kind = legacy_types.parse(t)
    dtypes.set_default_dtype(dtype)
    set_default_device(None if kind == "cpu" else kind)
