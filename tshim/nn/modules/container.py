"""Modules that hold other modules, or parameters, in a list or a dict."""

import itertools
import operator
import warnings
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from tshim.nn.modules._parameter_containers import ParameterDict, ParameterList, pairs_of, position_in
from tshim.nn.modules.module import Module, _block

__all__ = ["Container", "ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]

# Pickles name these classes by PyTorch's path.
ParameterDict.__module__ = ParameterList.__module__ = __name__


class Container(Module):
    """Deprecated: a module whose children are its keyword arguments."""

    def __init__(self, **kwargs: Module) -> None:
        warnings.warn("`nn.Container` is deprecated: subclass `nn.Module`", FutureWarning, stacklevel=2)
        super().__init__()
        for name, module in kwargs.items():
            self.add_module(name, module)


class _ModuleSequence(Module):
    """List behaviour over `_modules`. Inserting or deleting renames all children by position."""

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __setitem__(self, idx: int, module: Module) -> None:
        setattr(self, self._name_at(idx), module)

    def __delitem__(self, idx: int | slice) -> None:
        modules = list(self._modules.values())
        del modules[idx if isinstance(idx, slice) else position_in(self, idx)]
        self._renumber(modules)

    def _name_at(self, idx: int) -> str:
        return next(itertools.islice(self._modules, position_in(self, idx), None))

    def _renumber(self, modules: list[Module]) -> None:
        self._modules = {str(position): module for position, module in enumerate(modules)}

    def _insert(self, index: int, module: Module) -> None:
        modules = list(self._modules.values())
        modules.insert(index, module)
        self._renumber(modules)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        self.add_module(str(len(self)), module)
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove and return a module, or a slice of them."""
        removed = self[key]  # type: ignore[index]
        del self[key]
        return removed


class Sequential(_ModuleSequence):
    """Feeds each module's output to the next.

    It can be indexed, sliced and appended to like a list.

    Args:
        *args: The modules in order, or one OrderedDict that names them.

    Example:
        >>> import tshim as torch
        >>> model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.ReLU())
        >>> model(torch.ones(2, 3)).shape
        torch.Size([2, 4])
        >>> model[1]
        ReLU()
    """

    def __init__(self, *args: Any) -> None:
        super().__init__()
        named = args[0].items() if len(args) == 1 and isinstance(args[0], OrderedDict) else enumerate(args)
        for name, module in named:
            self.add_module(str(name), module)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input

    def __getitem__(self, idx: int | slice) -> Any:
        if isinstance(idx, slice):
            return type(self)(OrderedDict(list(self._modules.items())[idx]))
        return self._modules[self._name_at(idx)]

    def __add__(self, other: "Sequential") -> "Sequential":
        return Sequential(*self, *_as_sequential(other))

    def __iadd__(self, other: "Sequential") -> Self:
        return self.extend(_as_sequential(other))

    def __mul__(self, other: int) -> "Sequential":
        return Sequential(*list(self) * _as_repeats(other))

    __rmul__ = __mul__

    def __imul__(self, other: int) -> Self:
        return self.extend(list(self) * (_as_repeats(other) - 1))

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before a position."""
        if not isinstance(module, Module):
            raise AssertionError(f"module should be of type Module, not {type(module).__name__}")
        if abs(index) > len(self):
            raise IndexError(f"Index out of range: {index}")
        self._insert(index, module)
        return self

    def extend(self, sequential: Iterable[Module]) -> Self:
        """Add modules at the end."""
        for module in list(sequential):
            self.append(module)
        return self


def _as_sequential(other: object) -> Sequential:
    if not isinstance(other, Sequential):
        raise ValueError(f"add operator supports only objects of Sequential class, not {type(other).__name__}")
    return other


def _as_repeats(other: object) -> int:
    if not isinstance(other, int):
        raise TypeError(f"unsupported operand type(s) for *: Sequential and {type(other).__name__}")
    if other <= 0:
        raise ValueError(f"Non-positive multiplication factor {other} for Sequential")
    return other


class ModuleList(_ModuleSequence):
    """A list whose modules are registered as children, so that they are trained, moved and saved.

    It has no `forward`: the module that owns it decides how they are called.

    Args:
        modules: The modules to start with.

    Example:
        >>> import tshim as torch
        >>> blocks = torch.nn.ModuleList(torch.nn.Linear(3, 3) for _ in range(2))
        >>> list(blocks.state_dict())
        ['0.weight', '0.bias', '1.weight', '1.bias']
    """

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def _name_at(self, idx: int) -> str:
        return str(position_in(self, idx))

    _get_abs_string_index = _name_at

    def __getitem__(self, idx: int | slice) -> Any:
        if isinstance(idx, slice):
            return type(self)(list(self._modules.values())[idx])
        return self._modules[self._name_at(idx)]

    def __add__(self, other: Iterable[Module]) -> "ModuleList":
        return ModuleList([*self, *other])

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def insert(self, index: int, module: Module) -> None:
        """Add a module before a position."""
        self._insert(operator.index(index), module)

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end."""
        if not isinstance(modules, Iterable):
            raise TypeError(f"ModuleList.extend should be called with an iterable, not {type(modules).__name__}")
        for position, module in enumerate(list(modules), len(self)):
            self.add_module(str(position), module)
        return self

    def __repr__(self) -> str:
        lines, start = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            lines.append(f"({start}): {text}" if count == 1 else f"({start}-{start + count - 1}): {count} x {text}")
            start += count
        return _block(self._get_name(), lines) if lines else f"{self._get_name()}()"


class ModuleDict(Module):
    """A dict, in insertion order, whose modules are registered as children.

    It has no `forward`. Its keys are strings without dots, since they become part of the parameters' names.

    Args:
        modules: A mapping from names to modules, or such pairs.

    Example:
        >>> import tshim as torch
        >>> heads = torch.nn.ModuleDict({"colour": torch.nn.Linear(3, 4)})
        >>> list(heads.state_dict())
        ['colour.weight', 'colour.bias']
    """

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def __getitem__(self, key: str) -> Any:
        return self._modules[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __len__(self) -> int:
        return len(self.keys())

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, key: str) -> bool:
        return key in self.keys()

    def keys(self) -> KeysView[str]:
        """Return the names."""
        return self._modules.keys()

    def values(self) -> ValuesView[Any]:
        """Return the modules."""
        return self._modules.values()

    def items(self) -> ItemsView[str, Any]:
        """Return (name, module) pairs."""
        return self._modules.items()

    def clear(self) -> None:
        """Remove all modules."""
        self._modules.clear()

    def pop(self, key: str) -> Any:
        """Remove and return a module."""
        return self._modules.pop(key)

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        """Add or replace modules, from a mapping or from pairs."""
        for key, module in modules.items() if isinstance(modules, Mapping | ModuleDict) else pairs_of(self, modules):
            self[key] = module
