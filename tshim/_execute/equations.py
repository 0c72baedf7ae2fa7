"""What the interpreters of jaxprs share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from jax.extend.core import jaxprs_in_params

ELEMENTWISE = frozenset(
    "abs add add_any and bitcast_convert_type clamp convert_element_type copy div eq erf erfc exp expm1 ge gt "
    "integer_pow is_finite le log log1p logistic lt max min mul ne neg not or pow rsqrt select_n sign sqrt square "
    "stop_gradient sub tanh xor".split()
)


def nested(jaxpr: Any) -> Iterator[Any]:
    """Its equations, and those of the jaxprs inside them."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from nested(inner)


def bind(equation: Any, arrays: Sequence[Any], **changes: Any) -> list[Any]:
    """Apply an equation's primitive to other operands, with these changes to its parameters."""
    primitive = equation.primitive
    with equation.ctx.manager:
        found = primitive.bind(*arrays, **primitive.get_bind_params(equation.params | changes))
    return list(found) if primitive.multiple_results else [found]
