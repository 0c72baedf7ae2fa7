"""Calling a module with other tensors in place of its own."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from tshim import Tensor
from tshim.nn.modules.module import Module

__all__ = ["functional_call"]

_ABSENT = object()


def _named_tensors(module: Module) -> dict[str, Tensor]:
    return dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])


def _untie_named_tensors_map(module: Module, parameters_and_buffers: dict[str, Tensor]) -> dict[str, Tensor]:
    """Give a replacement for one name of a tied tensor to all its names."""
    current = _named_tensors(module)
    chosen: dict[int, tuple[str, Tensor]] = {}
    for name, value in parameters_and_buffers.items():
        if name in current:
            first, first_value = chosen.setdefault(id(current[name]), (name, value))
            if first_value is not value:
                raise ValueError(
                    f"functional_call got multiple values for keys {sorted([first, name])}, which are tied: "
                    "give one, or pass tie_weights=False"
                )
    tied = {name: chosen[id(tensor)][1] for name, tensor in current.items() if id(tensor) in chosen}
    return parameters_and_buffers | tied


def _swap(root: Module, path: str, value: Any) -> Any:
    """Put a tensor at a path, bypassing the check that it be a Parameter, and return what was there."""
    if value is not _ABSENT and value is not None and not isinstance(value, Tensor):
        raise TypeError(f"{value} is not an instance of torch.Tensor")
    prefix, _, name = path.rpartition(".")
    owner = root.get_submodule(prefix)
    for table in (owner._parameters, owner._buffers):
        if name in table:
            previous, table[name] = table[name], value
            return previous
    previous = getattr(owner, name, _ABSENT)
    if previous is not _ABSENT and previous is not None and not isinstance(previous, Tensor):
        raise TypeError(f"attribute `{name}`: {previous} is not an instance of torch.Tensor")
    if value is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, value)
    return previous


@contextlib.contextmanager
def _reparametrize_module(
    module: Module, parameters_and_buffers: dict[str, Tensor], tie_weights: bool = False, strict: bool = False
) -> Iterator[None]:
    given = _untie_named_tensors_map(module, parameters_and_buffers) if tie_weights else parameters_and_buffers
    if strict:
        own = _named_tensors(module).keys()
        problems = {"Unexpected": given.keys() - own, "Missing": own - given.keys()}
        if lines := [
            f"{label} key(s): {', '.join(map(repr, sorted(keys)))}." for label, keys in problems.items() if keys
        ]:
            raise RuntimeError("\n\t".join([f"Error(s) in reparametrizing for {module._get_name()}:", *lines]))
    originals = {}
    try:
        for path, value in given.items():
            originals[path] = _swap(module, path, value)
        yield
    finally:
        for path, original in reversed(originals.items()):
            # A tensor that the module rebound during the call is handed back through the caller's dict.
            latest = _swap(module, path, original)
            if path in parameters_and_buffers:
                parameters_and_buffers[path] = latest


def _functional_call(
    module: Module,
    parameters_and_buffers: dict[str, Tensor],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    args = () if args is None else args if isinstance(args, tuple) else (args,)
    with _reparametrize_module(module, parameters_and_buffers, tie_weights, strict):
        return module(*args, **(kwargs or {}))


def functional_call(
    module: Module,
    parameters_and_buffers: dict[str, Tensor],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call the module with these tensors at these paths, and then put its own back."""
    warnings.warn("`stateless.functional_call` is deprecated: use `func.functional_call`", FutureWarning, stacklevel=2)
    return _functional_call(module, parameters_and_buffers, args, kwargs, tie_weights=tie_weights, strict=strict)
