"""One call from Python into an archive's code: its arguments, its state, and its errors."""

from __future__ import annotations

from typing import Any

import tshim
from tshim._core.device import device
from tshim._core.tensor import Tensor
from tshim.jit._markers import Error
from tshim.jit._torchscript import _types
from tshim.jit._torchscript._source import Function, Shared, Type
from tshim.jit._torchscript.objects import Archive

# What Python raises for an operation on the wrong values. TorchScript raises RuntimeError for them all.
_FAULTS = ArithmeticError, AssertionError, AttributeError, LookupError, RecursionError, TypeError, ValueError
FAILED = "The following operation failed in the TorchScript interpreter."


class Run:
    """The state of one call. `steps` is how many more calls and turns of loops it may take."""

    def __init__(self, archive: Archive, state: tuple[Any, ...], steps: float = float("inf")) -> None:
        self.archive, self.steps = archive, steps
        self.constants, self.numbers, self.saved_on, self.device = state
        # A trace computes its sizes as tensors of no dimensions. Here are their values, by the ids of their storages,
        # so that reading one neither waits for a device nor stops `compile`.
        self._known: dict[int, tuple[Tensor, Any]] = {}
        # The file and line of the statement that failed.
        self.failed_at = ""

    def step(self) -> None:
        self.steps -= 1
        if self.steps < 0:
            raise RuntimeError("the archive's code takes more steps than loading allows")

    def remember(self, tensor: Tensor, number: Any) -> Tensor:
        self._known[id(tensor._storage)] = tensor, number
        return tensor

    def number_in(self, tensor: Tensor) -> Any:
        """The tensor's value, or None if it would have to be read."""
        first, number = self._known.get(id(tensor._storage), (None, None))
        return number if first is not None and tensor.ndim == 0 and tensor.dtype is first.dtype else None

    def forget(self, tensor: Tensor) -> None:
        """The tensor is about to be written."""
        if self._known.pop(id(tensor._storage), None) is not None:
            for position in [n for n in self.numbers if self.constants[n]._storage is tensor._storage]:
                del self.numbers[position]

    def constant(self, position: int) -> Any:
        value = self.constants[position]
        return self.remember(value, self.numbers[position]) if position in self.numbers else value

    def placed(self, named: device) -> device:
        """Where a device that the code names is now."""
        is_home = named.type == self.saved_on.type and (named.index or 0) == (self.saved_on.index or 0)
        was_moved = self.saved_on.type == "cpu" != named.type  # traced on an accelerator, and then saved from the CPU
        return self.device if is_home or was_moved else named

    def enter(self, function: Function, args: list[Any]) -> Any:
        was_enabled = tshim.is_grad_enabled()
        try:
            return function.run(self, args)
        except Error as error:
            raise Error(f"{FAILED}\n{self.failed_at}\n{error}") from None
        except _FAULTS as error:
            raise RuntimeError(f"{FAILED}\n{self.failed_at}\n{type(error).__name__}: {error}") from error
        except RuntimeError as error:
            error.add_note(self.failed_at)
            raise
        finally:
            if tshim.is_grad_enabled() != was_enabled:
                tshim.set_grad_enabled(was_enabled)


def bound(run: Run, function: Function, args: list[Any], kwargs: dict[str, Any]) -> list[Any]:
    """A value for each of the function's parameters."""
    names, called = list(function.parameters), f"{function.name}()"
    if len(args) > len(names):
        raise RuntimeError(f"{called} expected at most {len(names)} argument(s) but received {len(args)} argument(s)")
    if unknown := kwargs.keys() - {*names[len(args) :]}:
        raise RuntimeError(f"{called} got an unknown or repeated keyword argument '{min(unknown)}'")
    for name in names[len(args) :]:
        if name not in kwargs and name not in function.defaults:
            raise RuntimeError(f"{called} is missing value for argument '{name}'")
        args = [*args, kwargs[name] if name in kwargs else function.defaults[name].run(run, [])]
    return args


class Runtime(Shared):
    """What an archive's objects ask of the interpreter, which imports them."""

    def call(
        self, archive: Archive, state: Any, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        run = Run(archive, state)
        pairs = zip(bound(run, function, list(args), kwargs), function.parameters.items(), strict=True)
        values = [
            self.convert(archive, x, kind, f"argument '{name}' of {function.name}()") for x, (name, kind) in pairs
        ]
        return run.enter(function, values)

    def convert(self, archive: Archive, value: Any, wanted: Type, label: str) -> Any:
        try:
            return _types.converted(value, wanted, archive)
        except _types.Mismatch:
            found = type(value).__name__
            raise RuntimeError(
                f"Expected a value of type '{wanted}' for {label} but instead found type '{found}'."
            ) from None
