"""What a backward pass need not compute: results that the forward pass has made, and parts of the gradient itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import jax
from jax.extend.core import Literal

from tshim._core.sizes import Shape
from tshim._core.spec import spec_of
from tshim._core.tensor import Tensor
from tshim._execute import memory
from tshim._execute.equations import bind

# Where a part starts along each axis. None stands for the whole.
Corner = Shape | None


def given_results(function: Callable[[], Any], results: dict[int, jax.Array]) -> list[jax.Array]:
    """`function` gives gradients, and these `results` as it computes them again. The gradients read the given ones."""
    closed = jax.make_jaxpr(function)()
    jaxpr, count = closed.jaxpr, len(closed.jaxpr.outvars) - len(results)
    pairs = zip(jaxpr.outvars[count:], map(results.get, sorted(results)), strict=True)
    known = {atom: array for atom, array in pairs if not isinstance(atom, Literal)}
    known.update(zip(jaxpr.constvars, closed.consts, strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, Literal) else known[atom]

    for equation in jaxpr.eqns:
        for atom, array in zip(equation.outvars, bind(equation, list(map(read, equation.invars))), strict=True):
            known.setdefault(atom, array)
    return list(map(read, jaxpr.outvars[:count]))


def parts_of(cotangent: Any, jaxpr: Any, positions: Sequence[int]) -> dict[int, Corner]:
    """The gradients that are the cotangent or a block of it, as in a sum or a concatenation, by their operands."""
    corners: dict[Any, Corner] = {cotangent: None}
    is_fixed = all(type(size) is int for size in cotangent.aval.shape)
    for equation in jaxpr.eqns:
        name, source = equation.primitive.name, equation.invars[0] if equation.invars else None
        if name not in ("copy", "split") or isinstance(source, Literal) or source not in corners:
            continue
        if name == "copy":
            corners[equation.outvars[0]] = corners[source]
        elif is_fixed:
            corner, axis = corners[source] or (0,) * cotangent.aval.ndim, equation.params["axis"]
            for atom, start in zip(equation.outvars, accumulate(equation.params["sizes"], initial=0), strict=False):
                corners[atom] = (*corner[:axis], corner[axis] + int(start), *corner[axis + 1 :])
    pairs = zip(positions, jaxpr.outvars, strict=True)
    return {n: corners[atom] for n, atom in pairs if not isinstance(atom, Literal) and atom in corners}


def part(grad: Tensor, corner: Corner, shape: Shape) -> Tensor:
    """A tensor of its own, which shares the gradient's buffer until either is written."""
    found = memory.snapshot(grad)
    if corner is not None:
        spec = found._spec
        found._offset += sum(start * stride for start, stride in zip(corner, spec.strides, strict=True))
        found._spec = spec_of(spec.dtype, spec.device, shape, spec.strides, spec.conj, spec.neg)
    return found
