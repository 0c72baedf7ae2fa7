"""The older spelling of `amp.autocast("cuda")`."""

from typing import Any

from tshim._core import dtypes
from tshim.amp import _older, autocast_mode


class autocast(autocast_mode.autocast):
    """`amp.autocast` for "cuda"."""

    def __init__(self, enabled: bool = True, dtype: dtypes.dtype = dtypes.float16, cache_enabled: bool = True) -> None:
        _older.deprecated("cuda", "autocast")
        super().__init__("cuda", dtype, enabled, cache_enabled)


def custom_fwd(fwd: Any = None, *, cast_inputs: Any = None) -> Any:
    """`amp.custom_fwd` for "cuda"."""
    _older.deprecated("cuda", "custom_fwd")
    return autocast_mode.custom_fwd(fwd, device_type="cuda", cast_inputs=cast_inputs)


def custom_bwd(bwd: Any) -> Any:
    """`amp.custom_bwd` for "cuda"."""
    _older.deprecated("cuda", "custom_bwd")
    return autocast_mode.custom_bwd(bwd, device_type="cuda")
