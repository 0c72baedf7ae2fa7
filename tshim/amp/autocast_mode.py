"""Regions in which products run in 16 bits, and operators that need the range run in 32."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

from tshim._core import dtypes
from tshim._core.backends import ALIASES
from tshim._core.contexts import ContextDecorator
from tshim._core.device import available, device
from tshim._core.state import state
from tshim._dispatch import autocast as casting

__all__ = ["autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]

_DEFAULT_DTYPES = {"cpu": dtypes.bfloat16, "cuda": dtypes.float16, "tpu": dtypes.bfloat16}


def _tensor_type(device_type: str) -> str:
    """The type that the device's tensors report, under which its settings are kept."""
    return ALIASES.get(device_type, device_type)


def is_autocast_available(device_type: str) -> bool:
    """Whether autocast knows this type of device."""
    return _tensor_type(device(device_type).type) in _DEFAULT_DTYPES


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is in an autocast region for this type of device."""
    return _tensor_type(device_type) in dict(state.autocast)


def get_autocast_dtype(device_type: str) -> dtypes.dtype:
    """The 16-bit dtype of the open region, or the one that a new region would have."""
    if not is_autocast_available(device_type):
        raise RuntimeError(f"unknown device type for autocast: {device_type}")
    kind = _tensor_type(device_type)
    return dict(state.autocast).get(kind) or state.autocast_dtypes.get(kind) or _DEFAULT_DTYPES[kind]


def _switch(device_type: str, dtype: dtypes.dtype | None) -> casting.Settings:
    kind = _tensor_type(device_type)
    others = tuple(pair for pair in state.autocast if pair[0] != kind)
    return casting.AUTOCAST.set(others if dtype is None else (*others, (kind, dtype)))


def set_autocast_enabled(device_type: Any, enabled: bool | None = None) -> None:
    """Switch autocast without a context. Given only a flag, it is for "cuda"."""
    if enabled is None:
        device_type, enabled = "cuda", device_type
    _switch(device_type, get_autocast_dtype(device_type) if enabled else None)


def set_autocast_dtype(device_type: str, dtype: dtypes.dtype) -> None:
    """Choose the 16-bit dtype for this thread."""
    state.autocast_dtypes[_tensor_type(device_type)] = dtype
    if is_autocast_enabled(device_type):
        _switch(device_type, dtype)


class autocast(ContextDecorator):
    """A context or decorator for mixed precision: products and convolutions in it run in a 16-bit dtype.

    Operators that need the range, such as most losses, run in float32. Parameters keep their dtype. Put the forward
    pass and the loss inside it, and `backward()` outside. float16 also needs a `GradScaler`.

    Args:
        device_type: Whose tensors it affects, such as "cpu" or "cuda".
        dtype: By default bfloat16 on the CPU, and float16 on a GPU.
        enabled: False switches it off, also inside another.
        cache_enabled: Has no effect, since casts are not cached.

    Example:
        >>> import tshim as torch
        >>> x = torch.ones(2, 2)
        >>> with torch.autocast("cpu"):
        ...     y = x @ x
        >>> y.dtype
        torch.bfloat16
    """

    def __init__(
        self,
        device_type: str,
        dtype: dtypes.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"Expected `device_type` of type `str`, got: `{type(device_type)}`")
        self.device = device(device_type).type
        if enabled and not is_autocast_available(self.device):
            raise RuntimeError(f"User specified an unsupported autocast device_type '{device_type}'")
        self.fast_dtype = dtype or (get_autocast_dtype(self.device) if enabled else None)
        if enabled and self.device != "cpu" and not available(self.device):
            warnings.warn(
                f"autocast was asked for '{device_type}', which is not available. Disabling it.", stacklevel=2
            )
            enabled = False
        if enabled and self.device == "cpu" and self.fast_dtype not in dtypes.HALVES:
            warnings.warn(f"CPU autocast supports bfloat16 and float16, not {dtype}. Disabling it.", stacklevel=2)
            enabled = False
        self._enabled = enabled
        self._outer: tuple[casting.Settings, ...] = ()

    def __enter__(self) -> "autocast":
        self._outer += (_switch(self.device, self.fast_dtype if self._enabled else None),)
        return self

    def __exit__(self, *exception: object) -> None:
        casting.AUTOCAST.set(self._outer[-1])
        self._outer = self._outer[:-1]


def _cast(value: Any, device_type: str, dtype: dtypes.dtype) -> Any:
    """Cast the tensors in `value` as autocast would. Libraries call it by this name."""
    return casting.convert(value, _tensor_type(device_type), lambda tensor: tensor.to(dtype))


def custom_fwd(fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: Any = None) -> Any:
    """For a Function's `forward`. With `cast_inputs`, it runs outside autocast on operands of that dtype."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        converts = cast_inputs is not None and is_autocast_enabled(device_type)
        with casting.AUTOCAST.using(() if converts else state.autocast):
            if converts:
                args, kwargs = _cast((args, kwargs), device_type, cast_inputs)
            ctx._autocast = state.autocast
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """For a Function's `backward`, which then runs with the autocast settings that its `custom_fwd` had."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        with casting.AUTOCAST.using(ctx._autocast):
            return bwd(ctx, *args, **kwargs)

    return backward
