"""The calls of a kernel that differ only in sizes, and the generic form that serves each."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

from tshim._core.sizes import Shape
from tshim._core.state import state
from tshim._execute.computation import Computation
from tshim._execute.padding import history, symbols
from tshim._execute.padding.generic import Generic
from tshim._execute.padding.history import Change

_MOST_KERNELS, _MOST_FORMS, _MOST_TRIED = 4096, 64, 3


class Recipe(NamedTuple):
    """A computation as its sizes, a `key` for all else about it, and a function that makes it for other sizes."""

    key: Hashable
    sizes: Shape
    make: Callable[[Sequence[Any]], Computation]


class Choice(NamedTuple):
    """For a call whose sizes keep changing: its generic form if it has one, and the values of the symbols."""

    generic: Generic | None
    values: Shape = ()


class _Pattern(NamedTuple):
    """The sizes of a call, with 0 for those that change. `symbols` has the positions of each of those."""

    constants: Shape
    symbols: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, sizes: Shape, positions: Sequence[int]) -> _Pattern:
        values = dict.fromkeys(sizes[n] for n in positions)
        constants = tuple([0 if n in positions else size for n, size in enumerate(sizes)])
        return cls(constants, tuple([tuple([n for n in positions if sizes[n] == value]) for value in values]))

    def filled(self, values: Sequence[Any]) -> tuple[Any, ...]:
        sizes = list(self.constants)
        for value, positions in zip(values, self.symbols, strict=True):
            for n in positions:
                sizes[n] = value
        return tuple(sizes)

    def values(self, sizes: Shape) -> Shape:
        return tuple([sizes[positions[0]] for positions in self.symbols])


class _Kernel:
    def __init__(self) -> None:
        self.history = history.History()
        self.forms: list[tuple[_Pattern, Generic]] = []
        self.refused: set[_Pattern] = set()

    def known(self, sizes: Shape) -> Choice | None:
        for pattern, generic in self.forms:
            values = pattern.values(sizes)
            if pattern.filled(values) == sizes and min(values, default=2) > 1 and generic.admits(values):
                return Choice(generic, values)
        return None

    def add(self, recipe: Recipe, change: Change, numbers: Sequence[Any], check: Callable[[], Any]) -> Choice:
        """`check` raises if the call is wrong at its true sizes."""
        pattern = _Pattern.of(recipe.sizes, change.positions)
        if pattern in self.refused:
            return Choice(None)
        values = pattern.values(recipe.sizes)
        if (generic := _traced(recipe, pattern, numbers, change.grows)) is None:
            check()
            self.refused.add(pattern)
        elif generic.admits(values):
            self.forms = [*self.forms[1 - _MOST_FORMS :], (pattern, generic)]
            return Choice(generic, values)
        return Choice(None)


def _traced(recipe: Recipe, pattern: _Pattern, numbers: Sequence[Any], grows: bool) -> Generic | None:
    """A trace that has made guards is made once more with them as constraints, which its derivatives may need."""
    values, found = pattern.values(recipe.sizes), None
    for each in symbols.attempts(values, pattern.constants):
        try:
            with each.hinted(values):
                generic = Generic(recipe.make(pattern.filled(each.sizes)), each, values, numbers, grows)
            if found or each.constraints == each.bounds:
                return generic
            found = generic
        except Exception as error:
            if found:
                break
            for observer in observers:
                observer(recipe, error)
    return found


# Each is called with a recipe and the error of an attempt to trace it with symbols.
observers: list[Callable[[Recipe, Exception], None]] = []
_kernels: dict[Hashable, _Kernel] = {}
forget = _kernels.clear


def _kernel(key: Hashable) -> _Kernel:
    if len(_kernels) > _MOST_KERNELS:
        forget()
    return _kernels.get(key) or _kernels.setdefault(key, _Kernel())


def keep_changing(key: Hashable, sizes: Shape) -> bool:
    """Note the sizes of a new computation that has no recipe, and say whether they are among many."""
    return _kernel(key).history.note(sizes, state.backward_passes, None) != [] or history.mode == "always"


def choose(
    recipe: Recipe, step: int, suspects: Collection[int] | None, numbers: Sequence[Any], check: Callable[[], Any]
) -> Choice | None:
    """None for a call that is to have a program of its own.

    It was first made after `step` backward passes. `suspects` are the sizes of its padded dimensions.
    """
    kernel, sizes = _kernel(recipe.key), recipe.sizes
    if (found := kernel.known(sizes)) is not None:
        return found
    if history.mode == "always":
        return _with_most_symbols(kernel, recipe, numbers, check)
    changes = kernel.history.note(sizes, step, suspects)[:_MOST_TRIED]
    if changing := state.changing_sizes():
        named = {size for size in suspects or () if size in changing}
        declared = history.positions_of((changing - history.WIDTHS.keys()) | (named or set(suspects or ())), sizes)
        changes = [declared] * bool(declared.positions or suspects is not None) + changes
    for change in changes:
        if (found := kernel.add(recipe, change, numbers, check)).generic is not None:
            break
    return found


def _with_most_symbols(kernel: _Kernel, recipe: Recipe, numbers: Any, check: Callable[[], Any]) -> Choice | None:
    """All the sizes are symbols, or else those that can be."""
    sizes = recipe.sizes
    values = [size for size in dict.fromkeys(sizes) if size > 1]
    found = kernel.add(recipe, history.positions_of(values, sizes), numbers, check)
    if found.generic is not None:
        return found
    kept: list[int] = []
    for value in values if len(values) > 1 else ():
        pattern = _Pattern.of(sizes, history.positions_of([*kept, value], sizes).positions)
        kept += [value] * (_traced(recipe, pattern, numbers, False) is not None)
    return kernel.add(recipe, history.positions_of(kept, sizes), numbers, check) if kept else found
