"""The variants that follow from an operator's one definition: `out=`, in-place, functional and `_copy`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from tshim._core import formats
from tshim._core.mistakes import warn
from tshim._core.tensor import Tensor
from tshim._core.trees import map_tensors
from tshim._dispatch import views
from tshim._dispatch.kernel_plans import check_castable
from tshim._execute import overlap
from tshim._registry import aten, out_rules, results
from tshim._registry.definitions import View
from tshim._registry.table import Entry
from tshim._tape import history


def _tensors(values: Any) -> list[Tensor]:
    if isinstance(values, (list, tuple)):
        return [tensor for value in values for tensor in _tensors(value)]
    return [values] if isinstance(values, Tensor) else []


def into(
    entry: Entry, function: Callable[..., Any], args: Any, kwargs: dict[str, Any], out: Any, casts: bool = True
) -> Any:
    """Call `function`, the functional form of `entry`, and leave its results in the tensors of `out`."""
    targets, casts = _tensors(out), casts and entry.base not in out_rules.NEVER_CASTS
    if not targets and not isinstance(out, (list, tuple)):
        raise TypeError(f"{entry.base}(): argument 'out' must be Tensor, not {type(out).__name__}")
    takes = {argument.name for argument in entry.schema.arguments if argument.keyword_only}
    if "dtype" in takes and ("device" in takes or entry.base in out_rules.ACCUMULATES):
        if kwargs.get("dtype") not in (None, targets[0].dtype):
            raise RuntimeError(f"dtype {kwargs['dtype']} does not match dtype of out parameter ({targets[0].dtype})")
        kwargs = {**kwargs, "dtype": targets[0].dtype}
    if "device" in takes and kwargs.get("device") is None:
        kwargs = {**kwargs, "device": targets[0].device}
    found = function(*args, **kwargs)
    values = _tensors(found)
    if history.records(values) or history.records(targets):
        raise RuntimeError(
            f"{entry.base}(): functions with out=... arguments don't support automatic differentiation, "
            "but one of the arguments requires grad."
        )
    if len(values) != len(targets):
        raise TypeError(f"{entry.base}(): 'out' must hold {len(values)} tensors, not {len(targets)}")
    inputs = _tensors([args, list(kwargs.values())])
    for value, target in zip(values, targets, strict=True):
        _check_out(entry.base, inputs, value, target, casts)
    for value, target in zip(values, targets, strict=True):
        if target._spec.kind is not None:
            target._spec.kind.receive(target, value)
            continue
        if target.shape != value.shape:
            if target.numel() != 0:
                message = f"An output with one or more elements was resized, from {list(target.shape)}"
                warn(f"{message} to {list(value.shape)}. Resize it to zero elements first.")
            target.resize_(value.shape).as_strided_(value.shape, value._spec.packed().strides)
            _check_out(entry.base, inputs, value, target, casts)  # grown, it may reach an input
        target.copy_(value)
    if entry.schema.returns[0].is_list:
        return None
    return type(found)(targets) if isinstance(found, tuple) else targets[0]


def _check_out(name: str, inputs: list[Tensor], value: Tensor, target: Tensor, casts: bool) -> None:
    overlap.check_target(target._spec)
    check_castable(value.dtype, target.dtype)
    if value.dtype is not target.dtype and not casts:
        raise RuntimeError(f"Expected out tensor to have dtype {value.dtype}, but got {target.dtype} instead")
    if value.device is not target.device:
        raise RuntimeError(f"Expected out tensor to have device {value.device}, but got {target.device} instead")
    for tensor in inputs:
        if tensor is target and target.shape != value.shape and target.numel() != 0:
            raise RuntimeError(f"unsupported operation: {name}() cannot resize an 'out' that is also its input")
        if name in out_rules.DISJOINT:
            overlap.check_disjoint(target, tensor, may_coincide=False)


def derived(entry: Entry, origin: Entry, function: Callable[..., Any]) -> Callable[..., Any]:
    """`entry` as a function of its arguments in schema order, given the `function` that calls its origin."""
    inputs = [argument for argument in entry.schema.arguments if not argument.is_out]
    count = sum(not argument.keyword_only for argument in origin.schema.arguments)
    names, outs = [argument.name for argument in inputs[count:]], len(entry.schema.arguments) - len(inputs)

    def call_origin(values: Sequence[Any]) -> Any:
        return function(*values[:count], **dict(zip(names, values[count:], strict=False)))

    def first_result(*args: Any, **kwargs: Any) -> Any:
        """A functional origin also returns the other arguments' new values, which PyTorch's `out=` form drops."""
        return function(*args, **kwargs)[0]

    def out(*values: Any) -> Any:
        kwargs = dict(zip(names, values[count:], strict=False))
        call = first_result if origin.generated and len(origin.schema.returns) > outs else function
        found = into(origin, call, values[:count], kwargs, values[len(inputs) :], not entry.generated)
        container = results.tuple_type(entry)
        return None if not entry.schema.returns else found if container is None else container(found)

    def inplace(self: Tensor, *rest: Any) -> Tensor:
        if isinstance(origin.definition, View):
            return views.take_over(self, call_origin([self, *rest]))
        # What the operator saves for backward must not be the tensor that is about to be overwritten.
        value = call_origin([self.clone() if history.records(_tensors([self, rest])) else self, *rest])
        if value.shape != self.shape:
            raise RuntimeError(f"output with shape {list(self.shape)} doesn't match the result's {list(value.shape)}")
        check_castable(value.dtype, self.dtype)
        if self._spec.kind is None:
            return self.copy_(value)  # type: ignore[no-any-return]
        self._spec.kind.receive(self, value)
        return self

    def copy(*values: Any) -> Any:
        found = call_origin(values)
        copies = tuple(aten.clone(view, memory_format=formats.contiguous_format) for view in _tensors(found))
        return copies if isinstance(found, tuple) else copies[0]

    def functional(*values: Any) -> Any:
        flags = [argument.written for argument in origin.schema.arguments]
        values = tuple(
            map_tensors(value, aten.clone) if flag else value for value, flag in zip(values, flags, strict=True)
        )
        found = call_origin(values)
        fresh = () if origin.is_inplace else found if isinstance(found, tuple) else (found,)
        both = (*fresh, *itertools.compress(values, flags))
        return both if len(both) > 1 else both[0]

    if entry.is_out or entry.is_inplace:
        return out if entry.is_out else inplace
    return functional if entry.generated else copy
