"""Saying what differs between two calls, for the user who wonders why a function was traced again."""

import collections
import reprlib
from collections.abc import Iterator
from typing import Any

from tshim._capture.compile.calls import Invocation
from tshim._core import dtypes, numerics
from tshim._core.state import state
from tshim._core.tensor import Tensor

Facts = dict[tuple[Any, str], str]


def _shown(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"a {value._spec} tensor with strides {value.stride()}{' that requires grad' * value.requires_grad}"
    if type(value) in (list, dict, set, tuple):
        return f"a {type(value).__name__} of {len(value)}"
    return reprlib.repr(value) if isinstance(value, (int, float, str, type(None))) else f"a {type(value).__name__}"


def named(call: Invocation) -> Iterator[tuple[Any, str, Any]]:
    """The arguments, and what the call reaches under a name: each with its number among its namesakes."""
    for position, value in enumerate(call.given):
        yield None, f"argument {position}", 0.0 if type(value) is float else value
    seen = collections.Counter[str]()
    for reached in call.levels:
        live = {(id(group), name) for group, name in reached.hyperparameters}
        for holder in reached.holders:
            for name, value in holder.named(holder.contents()):
                if (id(holder.owner), name) not in live and not name.startswith("__"):
                    seen[name] += 1
                    yield seen[name], f"`{name}`", value


def facts_of(call: Invocation) -> Facts:
    modes = {
        "grad mode": state.grad_enabled,
        "autocast": state.autocast,
        "the default dtype": dtypes.get_default_dtype(),
        **{f"the setting `{name}`": value for name, value in numerics.current._asdict().items()},
    }
    facts: Facts = {(None, name): str(value) for name, value in modes.items()}
    return facts | {(place, name): _shown(value) for place, name, value in named(call)}


def difference(old: Facts, new: Facts) -> str:
    for place, value in new.items():
        if old.get(place, value) != value:
            return f"{place[1]} was {old[place]}, and is {value}"
    return "the objects that it reaches, their gradients, the memory that they share or a float that it tests changed"
