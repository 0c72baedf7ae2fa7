"""A function of tensors as a pure function of JAX arrays, for JAX's own transforms and control flow."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from tshim._capture.tracing.inputs import Input, evaluate
from tshim._capture.tracing.reached import ReachedState
from tshim._capture.tracing.regions import Region, array_of
from tshim._capture.tracing.scope import Scope
from tshim._capture.tracing.trace import Restart, Trace
from tshim._core import dtypes
from tshim._core.device import CPU
from tshim._core.spec import Spec, spec_of
from tshim._core.state import Untraceable, state
from tshim._core.tensor import Tensor, wrap
from tshim._core.window import to_physical, window_of
from tshim._execute import memory
from tshim._execute.executables import is_wide, tracing_settings
from tshim._tape import engine, history


class Kept:
    """A place for a traced function to leave something in. It is tshim's own, so the trace does not roll it back."""

    value: Any


class _ReadOnly(Trace):
    def __init__(self, reached: ReachedState) -> None:
        super().__init__(reached, set())
        self.numbers.open = False
        self.exports, self.keys.follows_philox = self.outer is None, False

    def unguarded(self, reason: str, varies: bool = False) -> None:
        """Like any function that JAX traces, this one runs its Python once. Only the trace around it may object."""
        if self.outer is not None:
            self.outer.unguarded(reason)
        elif varies:
            raise Untraceable(f"{reason}, and so would not do the same each time")

    def write(self, tensor: Tensor) -> Tensor:
        if type(self.stand_in(tensor)._storage) is Region:
            raise Untraceable("it writes to a tensor from outside it")
        return super().write(tensor)


@contextlib.contextmanager
def _settings() -> Iterator[None]:
    """Those of kernels, but in the caller's width: a 32-bit transform lowers long after any context has ended."""
    wide = is_wide()
    with tracing_settings(), jax.enable_x64(wide), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Explicitly requested dtype")
        yield


class Pure:
    """`function` traced once on tensors of `specs`. It must return a list of tensors.

    JAX cannot see the tape, so the derivative is the tape's own backward pass, traced too and given to JAX as a custom
    rule. That way `detach`, `no_grad`, hooks and custom functions mean what they do eagerly.
    """

    def __init__(
        self, function: Callable[..., Sequence[Tensor]], specs: Sequence[Spec], scope: Scope, grad: bool
    ) -> None:
        trace = _ReadOnly(ReachedState(scope, grows=True).start([function]))
        self._failure: Exception | None = None
        try:
            with _settings():
                self._jaxpr = jax.make_jaxpr(lambda: self._trace(trace, function, specs, grad))()
        except Restart:
            raise Untraceable("it uses the storage offset of a view from outside it, or keeps a tensor") from None
        finally:
            trace.roll_back()
            trace.discard()

    def _trace(self, trace: Trace, function: Callable[..., Any], specs: Sequence[Spec], grad: bool) -> Any:
        with trace.active():
            state.grad_enabled = grad
            self._arguments = [Input(spec.shape, spec.numpy) for spec in specs]
            tensors = [_on(source, spec) for source, spec in zip(self._arguments, specs, strict=True)]
            edges = [t.requires_grad_()._edge if grad and t.dtype.kind >= dtypes.FLOATING else None for t in tensors]
            outputs = trace.watch(lambda: function(*tensors))
            if any(tensor._version for tensor in tensors):
                raise Untraceable("it writes to one of its arguments")
            self.outputs = [output._spec for output in outputs]
            values = list(map(memory.traced_value, outputs))
            ok = functools.reduce(jnp.logical_and, [check.ok for check in trace.checks], jnp.asarray(True))
            self.checked = bool(trace.checks)
            self._cotangents = [Input(spec.shape, spec.numpy) for spec in self.outputs]
            found = self._backward(outputs, [*edges, *(each.inner_edge for each in trace.captured.values())])

            # The tensors from outside that it read. They are operands too, after its arguments.
            free = [each for each in trace.captured.values() if each.region.source is not None]
            self.free, self.generators = [each.tensor for each in free], list(trace.keys.inputs)
            self._regions = [(each.region.source, each.region.initial, each.spec) for each in free]
            self._keys = list(trace.keys.inputs.values())
            grads = [found.get(edge) for edge in (*edges, *(each.inner_edge for each in free))]
            self._reached = [each is not None for each in grads]
            return values, ok, [memory.traced_value(each) for each in grads if each is not None]

    def _backward(self, outputs: Sequence[Tensor], sinks: list[Any]) -> dict[Any, Tensor]:
        pairs = zip(outputs, self._cotangents, strict=True)
        # PyTorch's complex gradients are the conjugates of JAX's.
        roots: Any = [(history.edge_of(y), _on(source, y._spec).conj()) for y, source in pairs if y.requires_grad]
        sinks = [edge for edge in sinks if edge is not None]
        try:
            found = engine.gradients(roots, sinks, {node for node, _ in sinks if not node.is_leaf})
        except Exception as error:
            self._failure = error  # an error only if someone asks for a gradient
            return {}
        return {edge: grad.conj() for edge, grad in found.items()}

    def _evaluate(self, operands: Sequence[Any], keys: Sequence[Any], cotangents: Sequence[Any] | None) -> Any:
        values = list(operands[: len(self._arguments)])
        for array, (_, held, spec) in zip(operands[len(values) :], self._regions, strict=True):
            window = window_of(held, spec)
            blank = None if window.direct else jnp.zeros(held.physical, array.dtype)
            values.append(to_physical(array, spec) if blank is None else window.at(0).write(blank, array, 0))
        given = zip(self._cotangents, cotangents or [None] * len(self._cotangents), strict=True)
        filled = [
            c if c is not None and c.dtype == s.aval.dtype else jnp.zeros(s.aval.shape, s.aval.dtype) for s, c in given
        ]
        sources: Any = [*self._arguments, *(source for source, _, _ in self._regions), *self._keys, *self._cotangents]
        place = self.outputs[0].device if self.outputs else CPU
        return evaluate(self._jaxpr, sources, *values, *keys, *filled, place=place, keeps_barriers=False)

    @functools.cached_property
    def call(self) -> Callable[[list[Any], list[Any]], tuple[list[Any], Any]]:
        """From the arguments followed by `free`, and a key for each of `generators`, to the results and a flag.

        The flag is false if a check on values failed, such as an index out of range.
        """
        count = len(self.outputs)

        @jax.custom_vjp
        def call(operands: list[Any], keys: list[Any]) -> tuple[list[Any], Any]:
            found = self._evaluate(operands, keys, None)
            return found[:count], found[count]

        def backward(saved: Any, cotangents: Any) -> Any:
            if self._failure is not None:
                raise self._failure
            grads = iter(self._evaluate(saved[0], saved[1], cotangents[0])[count + 1 :])
            return [next(grads) if flag else None for flag in self._reached], None

        call.defvjp(lambda operands, keys: (call(operands, keys), (operands, keys)), backward)
        return call


def _on(source: Input, spec: Spec) -> Tensor:
    return wrap(source.tracer, spec_of(spec.dtype, spec.device, spec.shape))


def logical_array(tensor: Tensor) -> Any:
    """The tensor's values in its own shape, as an array that no later write will change."""
    dense = tensor.detach().resolve_conj().resolve_neg().contiguous()
    return array_of(dense).reshape(dense._spec.shape)


def poisoned(values: Sequence[Any], ok: Any) -> list[Any]:
    """Pure code cannot raise. Where a check failed, floating-point results are NaN and integers their lowest value."""
    marks = (
        jnp.nan if jnp.issubdtype(v.dtype, jnp.inexact) else v.dtype != bool and jnp.iinfo(v.dtype).min for v in values
    )
    return [jnp.where(ok, value, jnp.asarray(mark, value.dtype)) for value, mark in zip(values, marks, strict=True)]


def as_pure(function: Callable[..., Any]) -> Callable[..., Any]:
    """The tensors that `function` reaches become constants, and it has no derivative. Sizes may be symbolic."""

    def pure(*arrays: jax.Array) -> Any:
        structures: list[Any] = []

        def flat(*tensors: Tensor) -> list[Tensor]:
            leaves, structure = jax.tree.flatten(function(*tensors))
            structures.append(structure)
            return leaves

        specs = [spec_of(dtypes.from_numpy(array.dtype), CPU, array.shape) for array in arrays]
        try:
            traced = Pure(flat, specs, Scope(), grad=False)
            if traced.generators:
                raise Untraceable("it draws random numbers")
        except Untraceable as reason:
            raise RuntimeError(f"the function is not pure: {reason}") from None
        with jax.ensure_compile_time_eval():
            constants = list(map(logical_array, traced.free))
        values, ok = traced.call([*arrays, *constants], [])
        return structures[0].unflatten(poisoned(values, ok) if traced.checked else values)

    return pure
