"""tshim's settings that a function can read or leave changed, as one hashable value."""

import operator
from typing import Any

from tshim._core import dtypes, numerics
from tshim._core.state import state
from tshim._dispatch.autocast import AUTOCAST
from tshim._dispatch.overrides import OVERRIDES
from tshim._tape import anomaly

_PLAIN = "grad_enabled inference saved_hooks default_device device_index subclasses".split()
_of_thread = operator.attrgetter(*_PLAIN, "autocast", "modes")


def current() -> tuple[Any, ...]:
    """Grad mode comes first."""
    shared = dtypes.get_default_dtype(), numerics.current, anomaly.enabled
    return *_of_thread(state), tuple(state.autocast_dtypes.items()), *shared


def restore(saved: tuple[Any, ...]) -> None:
    if saved == current():
        return
    *plain, autocast, function_modes, autocast_dtypes, default_dtype, settings, anomaly.enabled = saved
    vars(state).update(zip(_PLAIN, plain, strict=True), autocast_dtypes=dict(autocast_dtypes))
    AUTOCAST.set(autocast)
    OVERRIDES.set(function_modes)
    dtypes.set_default_dtype(default_dtype)
    numerics.change(**settings._asdict())


def objects() -> tuple[Any, ...]:
    """The user's objects among the settings."""
    return (*state.modes, *state.saved_hooks) if state.modes or state.saved_hooks else ()
