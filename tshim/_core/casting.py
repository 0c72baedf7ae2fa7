"""Conversion between dtypes, with PyTorch's results, for NumPy and JAX arrays alike."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes

_HOST = (np.ndarray, np.generic, bool, int, float, complex)


def on_host(value: Any) -> bool:
    return isinstance(value, _HOST)


def kind_of(value: Any) -> int:
    """BOOLEAN, INTEGER, FLOATING or COMPLEX, for an array or a Python number."""
    return (dtypes.FROM_PYTHON.get(type(value)) or dtypes.from_numpy(value.dtype)).kind


def cast(value: Any, dtype: Any) -> Any:
    """`value` as an array of the NumPy dtype `dtype`. Integers wrap, and a complex number loses its imaginary part."""
    xp: Any = np if on_host(value) else jnp
    if xp is np:
        value = np.asarray(value)
    else:
        # Inside a user's 32-bit transform, 64-bit tensors are held in 32 bits.
        dtype = jax.dtypes.canonicalize_dtype(dtype)
    if value.dtype == dtype and (xp is np or not value.weak_type):
        return value
    source, target = dtypes.from_numpy(value.dtype), dtypes.from_numpy(dtype)
    if target.kind == dtypes.BOOLEAN:
        return value != 0
    if source.is_complex and not target.is_complex:
        value = value.real
    if source.kind >= dtypes.FLOATING and target.kind == dtypes.INTEGER and target is not dtypes.uint64:
        value = _truncate(xp, value, target)
    elif source is dtypes.bool and target.kind >= dtypes.FLOATING and xp is jnp:
        value = value.astype(np.int8)  # XLA would turn `mask * x` into a select, and lose `False * nan`
    elif source is dtypes.float64 and target.is_floating_point and target.itemsize < 4:
        value = value.astype(np.float32)  # PyTorch rounds twice
    return value.astype(dtype)


def _truncate(xp: Any, value: Any, target: dtypes.dtype) -> Any:
    # XLA saturates. PyTorch converts as x86 does: to 32 or 64 bits, with the lowest integer for what does not fit.
    wide: Any = np.int32 if target in (dtypes.int8, dtypes.int16, dtypes.int32) else np.int64
    wide = wide if xp is np else jax.dtypes.canonicalize_dtype(wide)
    lowest = np.iinfo(wide).min
    value = value.astype(np.float32) if value.dtype.itemsize < 4 else value
    return xp.where(abs(value) < -float(lowest), value.astype(wide), xp.asarray(lowest, wide))
