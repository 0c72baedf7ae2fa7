"""The older spelling of `amp.autocast("cpu")`."""

from tshim._core import dtypes
from tshim.amp import _older, autocast_mode


class autocast(autocast_mode.autocast):
    """`amp.autocast` for "cpu"."""

    def __init__(self, enabled: bool = True, dtype: dtypes.dtype = dtypes.bfloat16, cache_enabled: bool = True) -> None:
        _older.deprecated("cpu", "autocast")
        super().__init__("cpu", dtype, enabled, cache_enabled)
