"""Calls, loops and branches, whose bodies are evaluated on padded arrays in turn."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import lax

from tshim._core.device import target
from tshim._core.sizes import is_symbolic
from tshim._execute.padding import arrays
from tshim._execute.padding.evaluation import Equation, evaluate, rule
from tshim._ops.helpers import Array


@rule("checkpoint", "closed_call", "custom_jvp_call", "custom_vjp_call", "jit", "remat2")
def inlined(call: Equation, *operands: Array) -> Any:
    body = call.params["jaxpr" if "jaxpr" in call.params else "call_jaxpr"]
    return evaluate(body, call.sizes, operands)


@rule("cond")
def branch(call: Equation, index: Array, *operands: Array) -> Any:
    branches = [functools.partial(evaluate, body, call.sizes, operands) for body in call.params["branches"]]
    if (platforms := call.params.get("branches_platforms")) is None:
        return lax.switch(index, branches)
    pairs = zip(platforms, branches, strict=True)
    return lax.platform_dependent(**{name: each for names, each in pairs for name in names or ["default"]})


@rule("while")
def loop(call: Equation, *operands: Array) -> Any:
    params, sizes = call.params, call.sizes
    first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    (shape,) = (aval.shape for aval in params["cond_jaxpr"].out_avals)

    def goes_on(carried: list[Array]) -> Array:
        """Under `jax.vmap` there is a flag for each sample."""
        (flags,) = evaluate(params["cond_jaxpr"], sizes, [*operands[:first], *carried])
        return arrays.masked(flags, sizes.padded(shape), False)

    def step(carried: list[Array]) -> list[Array]:
        found = evaluate(params["body_jaxpr"], sizes, [*operands[first:second], *carried])
        if not shape:
            return found
        flags = goes_on(carried)
        return [jnp.where(flags.T, new.T, old.T).T for new, old in zip(found, carried, strict=True)]

    return lax.while_loop(lambda carried: goes_on(carried).any(), step, list(operands[second:]))


@rule("scan")
def scan(call: Equation, *operands: Array) -> Any:
    """The CPU takes only the true steps. An accelerator takes all, or it would ask the host after each."""
    body, sizes, length, reverse = call.params["jaxpr"], call.sizes, call.params["length"], call.params["reverse"]
    # Scanned arrays have one more axis outside the body than inside.
    scanned = sum(len(shape) > aval.ndim for shape, aval in zip(call.shapes, body.in_avals, strict=True))
    count = sum(len(shape) == aval.ndim for shape, aval in zip(call.results, body.out_avals, strict=True))
    end = len(operands) - scanned
    constants, first, rows = operands[: end - count], list(operands[end - count : end]), operands[end:]

    def step(carried: list[Array], given: tuple[Array, ...]) -> tuple[list[Array], list[Array]]:
        found = evaluate(body, sizes, [*constants, *carried, *given])
        return found[:count], found[count:]

    def step_if_true(carried: list[Array], given: Any) -> tuple[list[Array], list[Array]]:
        new, made = step(carried, given[1:])
        return [jnp.where(given[0], *pair) for pair in zip(new, carried, strict=True)], made

    def take_turn(turn: Array, state: Any) -> Any:
        place = sizes.true(length) - 1 - turn if reverse else turn
        new, made = step(state[0], tuple(each[place] for each in rows))
        return new, [lax.dynamic_update_index_in_dim(*pair, place, 0) for pair in zip(state[1], made, strict=True)]

    if not is_symbolic(length):
        last, stacked = lax.scan(step, first, rows, length, reverse)
    elif target().policy.platform != "cpu":
        is_true = jnp.arange(sizes.room(length)) < sizes.true(length)
        last, stacked = lax.scan(step_if_true, first, (is_true, *rows), reverse=reverse)
    else:
        pairs = zip(call.results[count:], body.out_avals[count:], strict=True)
        empty = [jnp.zeros(sizes.shape(shape), aval.dtype) for shape, aval in pairs]
        last, stacked = lax.fori_loop(0, sizes.true(length), take_turn, (first, empty))
    return [*last, *stacked]
