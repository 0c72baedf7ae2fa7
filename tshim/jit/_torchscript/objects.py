"""The objects of an archive: its modules, the instances of its other classes, and the state that they share."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

from tshim._core.device import CPU, device
from tshim._core.tensor import Tensor
from tshim._registry import aten
from tshim.jit._script import RecursiveScriptModule
from tshim.jit._torchscript._source import Class, Code, Function
from tshim.nn import Module


class Archive:
    """What the objects from one file share. `saved_on` is the device that its code means by the model's own."""

    def __init__(self, code: Code, runtime: Any) -> None:
        self.code, self.runtime = code, runtime
        self.constants: list[Any] = []
        # The values of the constants that are tensors of no dimensions, by position.
        self.numbers: dict[int, int | float] = {}
        self.saved_on: device = CPU
        self.device: device = CPU

    def call(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call the archive's code from Python. Reading the attributes here is what makes `compile` guard them."""
        state = self.constants, self.numbers, self.saved_on, self.device
        return self.runtime.call(self, state, function, args, kwargs)


def with_tensors(value: Any, replace: Callable[[Tensor], Tensor]) -> Any:
    """`value` with its tensors replaced. Lists, dicts and instances change in place, since others may hold them."""
    done: dict[int, tuple[Any, Any]] = {}

    def visit(part: Any) -> Any:
        if id(part) not in done:
            done[id(part)] = part, part
            if isinstance(part, Tensor):
                done[id(part)] = part, replace(part)
            elif isinstance(part, tuple):
                done[id(part)] = part, tuple.__new__(type(part), map(visit, part))
            elif type(part) is Instance:
                visit(part._attributes)
            elif isinstance(part, (list, dict)):
                for key in list(part) if isinstance(part, dict) else range(len(part)):
                    part[key] = visit(part[key])
        return done[id(part)][1]

    return visit(value)


def _for_python(value: Any) -> Any:
    """`value` with its lists and dicts copied, as in PyTorch: neither side sees what the other does to them later."""
    done: dict[int, Any] = {}

    def visit(part: Any) -> Any:
        if not isinstance(part, (list, tuple, dict)):
            return part
        if id(part) not in done:
            if isinstance(part, dict):
                done[id(part)] = {}
                done[id(part)].update((key, visit(item)) for key, item in part.items())
            elif isinstance(part, list):
                done[id(part)] = []
                done[id(part)].extend(map(visit, part))
            else:
                done[id(part)] = tuple.__new__(type(part), map(visit, part))
        return done[id(part)]

    return visit(value)


class Scripted:
    """An object of one of the archive's classes. Its attributes are in tables, apart from those that Python uses."""

    _class: Class
    _archive: Archive
    _attributes: dict[str, Any]

    def _read(self, name: str) -> Any:
        if name in self._attributes:
            return self._attributes[name]
        if name in self._class.constants:
            return self._archive.call(self._class.constants[name], (), {})
        raise AttributeError(f"'{self._class.short_name}' object has no attribute '{name}'")

    def _write(self, name: str, value: Any) -> None:
        attributes = self._attributes
        attributes[name] = value

    def _invoke(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name not in self._class.methods:
            raise AttributeError(f"the saved {self._class.short_name} has no method '{name}'")
        return self._archive.call(self._class.methods[name], (self, *args), kwargs)

    def _member(self, name: str) -> Any:
        if "_class" not in vars(self) or name.startswith("__"):
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        return Method(self, name) if name in self._class.methods else _for_python(self._read(name))

    def _assign(self, name: str, value: Any) -> None:
        archive = self._archive
        self._write(name, archive.runtime.convert(archive, value, self._class.fields[name], f"attribute '{name}'"))


class Method:
    """A method of the archive, bound to its object."""

    def __init__(self, owner: Scripted, name: str) -> None:
        self.owner, self.name = owner, name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _for_python(self.owner._invoke(self.name, *args, **kwargs))

    @property
    def code(self) -> str:
        return self.owner._class.methods[self.name].text

    @property
    def __signature__(self) -> inspect.Signature:
        function, archive = self.owner._class.methods[self.name], self.owner._archive
        parameter = functools.partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
        defaults = {name: {"default": archive.call(each, (), {})} for name, each in function.defaults.items()}
        return inspect.Signature([parameter(name, **defaults.get(name, {})) for name in list(function.parameters)[1:]])


class Instance(Scripted):
    """An instance of a class that is no module."""

    def __init__(self, cls: Class, archive: Archive) -> None:
        vars(self).update(_class=cls, _archive=archive, _attributes={})

    def __getattr__(self, name: str) -> Any:
        return self._member(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._class.fields:
            raise AttributeError(f"'{self._class.short_name}' object has no attribute '{name}'")
        self._assign(name, value)


class ArchivedModule(Scripted, RecursiveScriptModule):
    """A module that PyTorch saved. As there, its parameters are plain tensors."""

    def __init__(self, cls: Class, archive: Archive) -> None:
        Module.__init__(self)
        vars(self).update(_class=cls, _archive=archive, _attributes={}, original_name=cls.short_name)
        vars(self)["training"] = False  # a frozen module saves no mode

    def _get_name(self) -> str:
        return "RecursiveScriptModule"

    def extra_repr(self) -> str:
        return f"original_name={self.original_name}"

    def _table(self, name: str) -> dict[str, Any]:
        for table in (self._modules, self._parameters, self._buffers):
            if name in table:
                return table
        return self._attributes

    def _read(self, name: str) -> Any:
        table = self._table(name)
        return table[name] if name in table else self.training if name == "training" else super()._read(name)

    def _write(self, name: str, value: Any) -> None:
        table = self._table(name)
        if name == "training":
            object.__setattr__(self, "training", bool(value))
        elif table is self._attributes or isinstance(value, Module if table is self._modules else Tensor | None):
            table[name] = value
        else:
            raise RuntimeError(f"{self.original_name}.{name} cannot hold a {type(value).__name__}")

    def __getattr__(self, name: str) -> Any:
        if "_class" in vars(self) and name not in self._class.fields and name not in self._class.methods:
            if name == "code":
                return self.forward.code
            if name in ("graph", "inlined_graph"):
                raise NotImplementedError("a module that PyTorch saved has `code` in tshim, and no `graph`")
        return self._member(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._class.constants:
            raise AttributeError(f"Cannot mutate TorchScript constant value: '{name}'")
        if name in self._class.fields and name not in vars(self):
            self._assign(name, value)
        else:
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._attributes, *self._class.methods})

    @property
    def forward(self) -> Any:  # type: ignore[override]
        return vars(self).get("forward") or Method(self, "forward")

    @forward.setter
    def forward(self, function: Any) -> None:
        vars(self)["forward"] = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """The hooks that were saved run only here: a parent's code has its children's written out."""
        for name in self._class.lists["__forward_pre_hooks__"]:
            if (changed := self._invoke(name, args)) is not None:
                args = changed if type(changed) is tuple else (changed,)
        result = Module.__call__(self, *args, **kwargs)
        for name in self._class.lists["__forward_hooks__"]:
            if (changed := self._invoke(name, args, result)) is not None:
                result = changed
        return result

    def _is_hooked(self) -> bool:
        """Whether Python code wants to see the calls that a parent makes."""
        hooks = self._forward_hooks, self._forward_pre_hooks, self._backward_hooks, self._backward_pre_hooks
        return any(hooks) or "forward" in vars(self)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Tensors that are neither parameters nor buffers keep their dtypes, and follow the model's device."""
        before = self._parameters | self._buffers
        super()._apply(fn, recurse)
        after = self._parameters | self._buffers
        moved = {id(tensor): after[name] for name, tensor in before.items()}  # an LSTM also lists its weights

        def follow(tensor: Tensor) -> Tensor:
            if id(tensor) not in moved:
                is_number = tensor.ndim == 0 and tensor.device == CPU
                moved[id(tensor)] = tensor if is_number else tensor.to(_destination(fn, tensor.device))
            return moved[id(tensor)]

        archive = self._archive
        with_tensors(self._attributes, follow)
        if (place := _destination(fn, archive.device)) != archive.device:
            archive.constants, archive.device = with_tensors(list(archive.constants), follow), place
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(deepcopy(self.__getstate__(), memo))
        return twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        raise RuntimeError("a scripted module cannot be pickled: use torch.jit.save")


def _destination(fn: Callable[[Tensor], Tensor], place: device) -> device:
    return fn(aten.empty([0], device=place)).device
