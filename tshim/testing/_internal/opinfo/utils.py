"""Finds the dtypes that an operator supports by trying each."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import tshim
from tshim._core import dtypes


def get_supported_dtypes(
    op: Callable[..., Any], sample_inputs_fn: Callable[..., Iterable[Any]], device_type: str
) -> tuple[dtypes.dtype, ...]:
    """The dtypes in which `op` runs on every sample of `sample_inputs_fn(op, device_type, dtype, False)`.

    A sample has `input`, `args` and `kwargs`, as a `SampleInput` does.
    """
    if device_type not in ("cpu", "cuda", "tpu", "xla"):
        raise AssertionError(f"Expected device_type to be 'cpu', 'cuda', 'tpu' or 'xla', not {device_type!r}")
    try:
        tshim.zeros(1, device=device_type)
    except (RuntimeError, AssertionError):
        warnings.warn(f"{device_type} is not available, so no dtype is supported on it.", stacklevel=2)
        return ()
    supported = []
    for dtype in dtypes.BY_NAME.values():
        if dtype not in dtypes.STANDARD:
            continue
        try:
            samples = list(sample_inputs_fn(op, device_type, dtype, False))
        except RuntimeError:
            warnings.warn(f"Unable to generate samples of {dtype} on {device_type}.", stacklevel=2)
            continue
        if all(_runs(op, sample) for sample in samples):
            supported.append(dtype)
    return tuple(supported)


def _runs(op: Callable[..., Any], sample: Any) -> bool:
    try:
        op(sample.input, *sample.args, **sample.kwargs)
    except RuntimeError:
        return False
    return True
