"""Converting an operator's operands inside an autocast region."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tshim._core import dtypes
from tshim._core.spec import Spec
from tshim._core.stack import Call, Interpreter, Rest
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._core.trees import map_tensors, tensors_in
from tshim._registry import aten
from tshim._registry.autocast_rules import Cast, rule

# The types of device for which autocast is on, each with its 16-bit dtype.
Settings = tuple[tuple[str, dtypes.dtype], ...]
_ELIGIBLE = {each for each in dtypes.BY_NAME.values() if each.is_floating_point} - {dtypes.float64}


def convert(value: Any, device_type: str, change: Callable[[Tensor], Any]) -> Any:
    """`value` with `change` applied to the floating-point tensors on this type of device, float64 ones aside."""
    return map_tensors(value, lambda t: change(t) if t._spec.dtype in _ELIGIBLE and t.device.type == device_type else t)


def casting(name: str, run: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Casting | None:
    """What makes calls of this signature by way of `run`, with converted operands. None if autocast leaves them be."""
    for device_type, lower in state.autocast:
        if (cast := rule(device_type, name)) is None or kwargs.get("out") is not None:
            continue
        operands: list[Tensor] = []
        convert((args, kwargs), device_type, operands.append)
        if not operands:
            continue
        if cast is Cast.REFUSED:
            raise RuntimeError(f"{name} is unsafe to autocast. Use the form that takes logits, or leave the region.")
        if cast is Cast.FULL_UNLESS_TOLD and any(isinstance(v, dtypes.dtype) for v in (*args, *kwargs.values())):
            continue
        narrow = cast is Cast.LOWER or (cast is Cast.WIDEST and all(each.dtype is lower for each in operands))
        dtype = lower if narrow else dtypes.float32
        if cast is Cast.FULL_AND_BACK and (first := tensors_in((args, kwargs))[0].dtype) in dtypes.HALVES:
            run = functools.partial(_converted_back, run, device_type, first)
        return Casting(run, dtype, {each._spec for each in operands if each.dtype is not dtype})
    return None


def _converted_back(
    run: Callable[..., Any], device_type: str, dtype: dtypes.dtype, /, *args: Any, **kwargs: Any
) -> Any:
    return convert(run(*args, **kwargs), device_type, lambda result: aten._to_copy(result, dtype=dtype))


class Casting:
    """Converts the tensors that have one of `specs`, and calls `run` with autocast off."""

    def __init__(self, run: Callable[..., Any], dtype: dtypes.dtype, specs: set[Spec]) -> None:
        self.run, self.dtype, self.specs = run, dtype, specs

    def _converted(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return map_tensors(value, self._converted) if isinstance(value, (list, tuple)) else value
        return aten._to_copy(value, dtype=self.dtype) if value._spec in self.specs else value

    def __call__(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        outer = state.autocast
        try:
            AUTOCAST.set(())
            kwargs = kwargs and {name: self._converted(value) for name, value in kwargs.items()}
            return self.run(*map(self._converted, args), **kwargs)
        finally:
            AUTOCAST.set(outer)


class _Autocast(Interpreter[Settings]):
    rank, stages, setting, binds = 5, ("operator",), "autocast", True

    def interpret(self, call: Call, rest: Rest) -> Any:
        def run(*args: Any, **kwargs: Any) -> Any:
            return rest(Call(*call[:3], args, kwargs))

        found = casting(call.target.name, run, call.args, call.kwargs)
        return rest(call) if found is None else found(call.args, call.kwargs)


AUTOCAST = _Autocast()
