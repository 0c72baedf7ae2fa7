"""Reading an `einsum` equation."""

import functools
import string
from typing import NamedTuple

from tshim._core.sizes import Shape

_ELLIPSIS = "."


class Subscripts(NamedTuple):
    """An equation with numbers for labels. The result's dimensions are the first `kept` labels, in order."""

    terms: tuple[tuple[int, ...], ...]  # the label of each dimension of each operand
    sizes: Shape  # by label, after broadcasting
    kept: int


def _checked(term: str) -> str:
    """The term with one character for its ellipsis."""
    before, ellipsis, after = term.partition("...")
    for character in (before + after).replace(" ", ""):
        if character == ".":
            raise RuntimeError(f"einsum(): found '.' in {term!r} that is not part of its one ellipsis")
        if character not in string.ascii_letters:
            raise RuntimeError(f"einsum(): invalid subscript {character!r}: subscripts must be in [a-zA-Z]")
    return (before + ellipsis[:1] + after).replace(" ", "")


def _spelled_out(term: str, ndim: int) -> list[str | int]:
    """A name for each dimension: its letter, or its place in the ellipsis counted from the right."""
    before, ellipsis, after = term.partition(_ELLIPSIS)
    covered = ndim - len(before + after)
    if covered < 0 or (covered and not ellipsis):
        raise RuntimeError(
            f"einsum(): the number of subscripts in {term.replace(_ELLIPSIS, '...')!r} does not match "
            f"the number of dimensions ({ndim}) of its operand"
        )
    return [*before, *range(-covered, 0), *after]


def _output(term: str, letters: list[str], covered: int) -> list[str | int]:
    for letter in term.replace(_ELLIPSIS, ""):
        if letter not in letters:
            raise RuntimeError(f"einsum(): output subscript {letter} does not appear in any input")
        if term.count(letter) > 1:
            raise RuntimeError(f"einsum(): output subscript {letter} appears more than once in the output")
    return _spelled_out(term, len(term) + (covered - 1 if _ELLIPSIS in term else 0))


def _sizes(named: list[list[str | int]], shapes: tuple[Shape, ...]) -> dict[str | int, int]:
    found: dict[str | int, int] = {}
    for operand, (names, shape) in enumerate(zip(named, shapes, strict=True)):
        for name, size in zip(names, shape, strict=True):
            what = f"subscript {name}" if isinstance(name, str) else "a dimension of the ellipsis"
            if size != shape[names.index(name)]:
                raise RuntimeError(f"einsum(): {what} is repeated for operand {operand}, whose sizes are {list(shape)}")
            if found.get(name, 1) == 1:
                found[name] = size
            elif size not in (1, found[name]):
                raise RuntimeError(
                    f"einsum(): {what} has size {size} for operand {operand}, "
                    f"which does not broadcast with the size {found[name]} seen before"
                )
    return found


@functools.lru_cache(maxsize=1024)
def parse(equation: str, shapes: tuple[Shape, ...]) -> Subscripts:
    """What `equation` means for operands of these shapes. Raises if it does not fit them."""
    inputs, arrow, output = equation.partition("->")
    terms = [_checked(term) for term in inputs.split(",")]
    if len(terms) != len(shapes):
        amount = "more" if len(shapes) > len(terms) else "fewer"
        raise RuntimeError(f"einsum(): {amount} operands were provided than the {len(terms)} in {equation!r}")
    named = [_spelled_out(term, len(shape)) for term, shape in zip(terms, shapes, strict=True)]
    letters = sorted("".join(terms).replace(_ELLIPSIS, ""))
    covered = max(sum(isinstance(name, int) for name in names) for names in named)
    implied = _ELLIPSIS + "".join(letter for letter in letters if letters.count(letter) == 1)
    kept = _output(_checked(output) if arrow else implied, letters, covered)
    order = list(dict.fromkeys([*kept, *range(-covered, 0), *letters]))
    sizes = _sizes(named, shapes)
    labelled = tuple(tuple(map(order.index, names)) for names in named)
    return Subscripts(labelled, tuple(sizes[name] for name in order), len(kept))
