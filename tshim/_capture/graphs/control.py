"""Branches and loops as single nodes. Each subgraph arrives as a function from tensors to a list of them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from tshim import _higher_order_ops as flow
from tshim._higher_order_ops.associative_scan import associative_scan

Body = Callable[..., list[Any]]
Values = Sequence[Any]


def _cond(test: Any, if_true: Body, if_false: Body, operands: Values) -> Any:
    return flow.cond(test, lambda: if_true(*operands), lambda: if_false(*operands))


def _while_loop(test: Body, body: Body, carried: Values, operands: Values) -> Any:
    return flow.while_loop(lambda *now: test(*now, *operands)[0], lambda *now: body(*now, *operands), carried)


def _scan(body: Body, carried: Values, sequences: Values, operands: Values) -> Any:
    def step(now: Values, rows: Values) -> tuple[Values, Values]:
        results = body(*now, *rows, *operands)
        return results[: len(carried)], results[len(carried) :]

    last, stacked = flow.scan(step, carried, sequences)
    return [*last, *stacked]


def _map(body: Body, sequences: Values, operands: Values) -> Any:
    return _scan(body, [], sequences, operands)


def _associative_scan(body: Body, sequences: Values, operands: Values) -> Any:
    return associative_scan(lambda a, b: body(*a, *b, *operands), sequences, 0)


OPERATORS: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "scan": _scan,
    "map": _map,
    "associative_scan": _associative_scan,
}


def parameters(name: str) -> list[str]:
    return list(inspect.signature(OPERATORS[name]).parameters)
