"""Branches, loops and `vmap` as single nodes. Each subgraph arrives as a function from tensors to a list of them."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tshim import _higher_order_ops as flow
from tshim._higher_order_ops.associative_scan import associative_scan
from tshim.func import vmap

Body = Callable[..., list[Any]]
Values = Sequence[Any]


def _closed(step: Callable[..., Any], body: Body, operands: Values) -> Callable[..., Any]:
    """A trace finds the tensors in a partial, and not those in a closure of tshim's own."""
    return functools.partial(step, functools.partial(_with_operands, body, list(operands)))


def _with_operands(body: Body, operands: Values, *values: Any) -> list[Any]:
    return body(*values, *operands)


def _cond(test: Any, if_true: Body, if_false: Body, operands: Values) -> Any:
    return flow.cond(test, if_true, if_false, operands)


def _while_loop(test: Body, body: Body, carried: Values, operands: Values) -> Any:
    going = _closed(lambda call, *now: call(*now)[0], test, operands)
    return flow.while_loop(going, _closed(operator.call, body, operands), carried)


def _scan_step(call: Body, now: Values, rows: Values) -> tuple[Values, Values]:
    results = call(*now, *rows)
    return results[: len(now)], results[len(now) :]


def _scan(body: Body, carried: Values, sequences: Values, operands: Values) -> Any:
    last, stacked = flow.scan(_closed(_scan_step, body, operands), carried, sequences)
    return [*last, *stacked]


def _map(body: Body, sequences: Values, operands: Values) -> Any:
    return _scan(body, [], sequences, operands)


def _associative_scan(body: Body, sequences: Values, operands: Values) -> Any:
    return associative_scan(_closed(lambda call, a, b: call(*a, *b), body, operands), sequences, 0)


def _vmap(body: Body, operands: Values, in_dims: Values, out_dims: Values, randomness: str) -> Any:
    return vmap(lambda *samples: tuple(body(*samples)), tuple(in_dims), tuple(out_dims), randomness)(*operands)


OPERATORS: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "scan": _scan,
    "map": _map,
    "associative_scan": _associative_scan,
    "vmap": _vmap,
}


def parameters(name: str) -> list[str]:
    return list(inspect.signature(OPERATORS[name]).parameters)
