"""A computation that records itself on the tape. Its backward pass is another one, made by `jax.vjp`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.interpreters.partial_eval import dce_jaxpr
from numpy import ndarray

from tshim._core import dtypes
from tshim._core.buffer import HostBuffer
from tshim._core.device import device
from tshim._core.sizes import Shape
from tshim._core.spec import Spec
from tshim._core.stack import send
from tshim._core.state import ANY_STACK, Untraceable, state
from tshim._core.storage import Counter
from tshim._core.tensor import Tensor, wrap
from tshim._execute import checks, memory
from tshim._execute.computation import Computation, Compute, as_examples, owned
from tshim._execute.exact_jaxprs import on_numpy
from tshim._execute.executables import tracing_for, tracing_settings
from tshim._execute.padding.families import Choice
from tshim._execute.padding.sizing import Sizing
from tshim._execute.queue import submit
from tshim._registry import aten
from tshim._tape import anomaly, duals, history, shortcuts
from tshim._tape.node import Edge, Grads, Node, named, next_sequence, version_of


class Saves(NamedTuple):
    """What PyTorch keeps for this operator's backward pass, and so refuses to see overwritten or freed."""

    operands: Collection[int] = ()
    outputs: Collection[int] = ()
    a_number: bool = False


class _Needs(NamedTuple):
    """What a backward pass `reads`: operands, and then outputs, numbered on from those.

    The gradients of the operands in `parts` need no kernel.
    """

    reads: tuple[int, ...]
    parts: dict[int, shortcuts.Corner]


_NOTHING = Saves()
_spec_of = operator.attrgetter("_spec")


class Plan(Computation):
    """One operator call, specialised to its tensors' specs and its constant arguments."""

    node_name = "Backward"
    # None where PyTorch's choice is not known: nothing then counts as overwritten.
    saves: Saves | None = None
    # Positions of the operands that take no part in autograd.
    constant: Collection[int] = ()
    # False, True, or a flag for each result.
    differentiable: bool | tuple[bool, ...] = True
    # Positions of the operands that are recorded, but that backward gives None.
    inert: Collection[int] = ()
    # Set for a function that is linear in all its operands, to skip finding out that backward reads none.
    linear = False
    is_region = False
    recomputes = False
    # Gives the plan that stands in for this one when it is recorded, and that also returns by-products.
    keeping: Callable[[], Plan] | None = None
    # Takes the call's tensors and numbers, checks them, and gives the numbers that `compute` reads.
    prepare: Callable[[Sequence[Tensor], Sequence[Any]], Sequence[Any]] | None = None

    def __init__(self, name: str, compute: Compute, specs: Sequence[Spec], place: device) -> None:
        super().__init__(name, compute, specs, place)
        # By whether it may keep outputs and which operands want a gradient: the node's class, needs and outputs.
        self._nodes: dict[tuple[bool, ...], tuple[Any, ...]] = {}
        self._gradable: tuple[int, ...] | None = None
        self.prepare = self.keeping = None  # on the instance, where Python finds them fastest

    def run(self, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> Any:
        """The operator's result."""
        if self.prepare is not None:
            numbers = self.prepare(tensors, numbers)
        if ANY_STACK and ("plan" in (stack := state.stack) or "kernel" in stack):
            return self.package(send("plan", self, self._outputs, tensors, numbers))
        for tensor in tensors:
            if tensor._edge is not None or (tensor._view is not None and tensor._view[0]._edge is not None):
                if state.grad_enabled and self.differentiable:
                    plan = self if self.keeping is None or state.saved_hooks else self.keeping()
                    outputs = plan._record(tensors, numbers, not state.saved_hooks)
                    return plan.package(outputs) if plan.single is None else outputs[0]
                break
        spec = self.single
        if spec is None:
            return self.package(self.execute(tensors, numbers))
        arrays = []
        if self.host is True:  # the fast path for small tensors
            for tensor in tensors:
                buffer, held = tensor._storage.buffer, tensor._storage.spec
                if tensor._spec is held and buffer.on_host and held.order is None:
                    arrays.append(buffer.array)
                elif buffer.is_plain and not buffer.is_queued:
                    arrays.append(tensor._host())
                else:
                    break
            else:
                array = self.call_on_host(arrays, numbers)
                is_owned = (
                    type(array) is ndarray and array.base is None and (spec.ndim == 1 or array.flags.c_contiguous)
                )
                return wrap(array if is_owned else owned(array), spec, HostBuffer)
        elif self.only_queues and not state.resting and (buffers := submit(self, tensors, numbers, False)) is not None:
            return wrap(buffers[0], spec)
        return self.execute(tensors, numbers)[0]

    def _outputs(self, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> list[Tensor]:
        return (self._record if state.grad_enabled and self.differentiable else self.execute)(tensors, numbers)

    def tangents(self, dual: duals.Dual, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> dict[int, Tensor]:
        tangents = {n: dual.get(tensor) for n, tensor in enumerate(tensors) if n not in self.constant}
        given = {n: tangent for n, tangent in tangents.items() if tangent is not None and n not in self.inert}
        if not given or not self.gradable(numbers):
            return {}
        with dual.beneath():
            # What the tangents save for a backward pass must not be about to be overwritten.
            operands = [*(t.clone() if n in self.targets else t for n, t in enumerate(tensors)), *given.values()]
            found = self._tangent_plan(tuple(given), tuple(t._spec for t in operands)).run(operands, numbers)
        return dict(zip(self.gradable(numbers), found, strict=True))

    def _tangent_plan(self, given: tuple[int, ...], specs: tuple[Spec, ...]) -> Plan:
        """The plan from all the operands, and the tangents of the `given` ones, to the tangents of the outputs."""

        def compute(xp: Any, arrays: Sequence[jax.Array], numbers: Sequence[Any]) -> list[jax.Array]:
            primals = arrays[: len(self.specs)]
            forward = self._partial(primals, self.gradable(numbers), numbers)
            tangents = dict(zip(given, arrays[len(primals) :], strict=True))
            return list(jax.jvp(forward, [{n: primals[n] for n in given}], [tangents], has_aux=True)[1].values())

        if (given, specs) not in self.derived:
            plan = _Derivative(f"{self.name}_jvp", compute, specs, self.device)
            plan.precision = self.precision
            plan.like = [self.learn(())[n] for n in self.gradable(())]
            self.derived[given, specs] = plan
        return self.derived[given, specs]  # type: ignore[no-any-return]

    def _partial(
        self, primals: Sequence[jax.Array], results: Collection[int], numbers: Any, others: Collection[int] = ()
    ) -> Callable[..., Any]:
        """Two sets of the outputs as a function of some of the operands, all by position."""

        def forward(varied: dict[int, jax.Array]) -> tuple[dict[int, jax.Array], dict[int, jax.Array]]:
            with checks.collecting():
                outputs = self.evaluate([varied.get(n, primal) for n, primal in enumerate(primals)], numbers)
            return {n: outputs[n] for n in results}, {n: outputs[n] for n in others}

        return forward

    def package(self, outputs: list[Tensor]) -> Any:
        return self.tree.unflatten(outputs[: len(outputs) - len(self.targets)])

    def by_products(self) -> range:
        """The positions of the outputs that are only for the backward pass, once the outputs are known."""
        return range(0)

    def gradable(self, numbers: Sequence[Any]) -> tuple[int, ...]:
        """The positions of the outputs that have a gradient."""
        if self._gradable is None:
            specs = self.learn(numbers)
            count = len(specs) - len(self.targets)
            flags = self.differentiable if isinstance(self.differentiable, tuple) else [True] * count
            flags = [n not in self.by_products() and flags[n] for n in range(count)]
            flags += [position not in self.constant for position in self.targets]
            self._gradable = tuple(n for n, spec in enumerate(specs) if flags[n] and spec.dtype.kind >= dtypes.FLOATING)
        return self._gradable

    def _record(self, tensors: Sequence[Tensor], numbers: Sequence[Any], keeps_outputs: bool = False) -> list[Tensor]:
        """Outputs are not kept under an interpreter, which may have more to add to them, such as their tangents."""
        edges = []
        for tensor in tensors:
            edges.append(tensor._edge if tensor._view is None else history.edge_of(tensor))
        for position in self.constant:
            edges[position] = None
        if self._gradable is None and self.sizing is not None and any(edges):
            self.sizing.decide(self, tensors, numbers)
        if not any(edges) or not (gradable := self._gradable or self.gradable(numbers)):
            return self.execute(tensors, numbers)
        overwritten = []
        for position in self.targets:
            overwritten.append(tensors[position]._storage)
            if position not in self.constant:
                history.check_writable(tensors[position])

        node, saves = self.node(edges, numbers, keeps_outputs), self.saves or _NOTHING
        versions, saved = node.versions, node.saved
        for position in node.reads:
            if position >= len(tensors):
                break
            tensor = tensors[position]
            if position in saves.operands and tensor._storage not in overwritten:
                versions.append((tensor._counter, tensor._counter.version, tensor._spec))
            else:
                tensor = (
                    duals.carry(tensor, memory.snapshot(tensor), aten.clone) if ANY_STACK else memory.snapshot(tensor)
                )
            saved.append(tensor)
        if state.saved_hooks:
            node.pack()
            saves = saves._replace(outputs=())

        outputs = self.execute(tensors, numbers, not saved)
        fresh = len(outputs) - len(overwritten)
        if keeps_outputs and len(saved) < len(node.reads):
            saved += [memory.snapshot(outputs[n - len(tensors)]) for n in node.reads[len(saved) :]]
        for number in gradable:
            if number < fresh:
                outputs[number]._edge = (node, number)
            else:
                history.rebase(outputs[number], (node, number))
        for number in saves.outputs:
            if number < len(outputs):
                node.versions.append(version_of(outputs[number]))
        if node.versions or saves.a_number or (saved and (self.saves is None or saves.operands)):
            node.frees = True
        return outputs

    def node(self, edges: Sequence[Edge | None], numbers: Sequence[Any], keeps_outputs: bool = False) -> PlanNode:
        key = keeps_outputs, *map(bool, edges)
        if (found := self._nodes.get(key)) is None:
            needs = _Needs((), {}) if self.linear else self._needs(key, numbers)
            shown = self.learn(numbers)[: self.by_products().start or None]
            found = self._nodes[key] = named(PlanNode, self.node_name), *needs, shown
        node: PlanNode = found[0]()
        node.plan, node.edges, node.numbers = self, edges, numbers
        _, node.reads, node.parts, node.outputs = found
        node.saved, node.versions, node.sequence, state.has_recorded = [], [], next_sequence(), True
        if anomaly.enabled:
            node.origin = anomaly.origin()
        return node

    def _pull_back(
        self, wanted: Sequence[bool], cotangents: dict[int, jax.Array], known: dict[int, jax.Array], numbers: Any
    ) -> list[jax.Array]:
        results = {n - len(self.specs): array for n, array in known.items() if n >= len(self.specs)}

        def backward() -> tuple[list[jax.Array], dict[int, jax.Array]]:
            # Zeros stand in for the operands that backward does not read. XLA drops the work that uses them.
            primals = [known[n] if n in known else jnp.zeros(s.shape, s.numpy) for n, s in enumerate(self.specs)]
            forward = self._partial(primals, cotangents, numbers, results)
            _, pull, again = jax.vjp(forward, {n: each for n, each in enumerate(primals) if wanted[n]}, has_aux=True)
            # PyTorch's complex gradients are the conjugates of JAX's.
            (grads,) = pull({n: cotangent.conj() for n, cotangent in cotangents.items()})
            return [grad.conj() for grad in grads.values()], again

        return shortcuts.given_results(backward, results) if results else backward()[0]

    def _needs(self, key: tuple[bool, ...], numbers: Sequence[Any]) -> _Needs:
        """For changing sizes they are found once, with symbols."""
        generic: Any = self.sizing and self.sizing.decide(self, (), numbers)
        if generic is None:
            return self._find_needs(key[0], key[1:], numbers)
        if key not in generic.derived:
            with generic.symbols.hinted(generic.hints):
                generic.derived[key] = generic.computation._find_needs(key[0], key[1:], numbers)
        return generic.derived[key]  # type: ignore[no-any-return]

    def _find_needs(self, keeps_outputs: bool, wanted: tuple[bool, ...], numbers: Sequence[Any]) -> _Needs:
        """Of the outputs it may read those that PyTorch keeps, and the by-products."""

        def backward(known: dict[int, jax.Array], cotangents: dict[int, jax.Array]) -> list[jax.Array]:
            return self._pull_back(wanted, cotangents, known, as_examples(numbers))

        def abstract(specs: Sequence[Spec], positions: Sequence[int]) -> dict[int, Any]:
            return {n: jax.ShapeDtypeStruct(specs[n].shape, specs[n].numpy) for n in positions}

        count, outputs, gradable = len(self.specs), self.learn(numbers), self.gradable(numbers)
        kept = sorted(n for n in (self.saves or _NOTHING).outputs if keeps_outputs and n < len(outputs))
        everything = [*range(count), *(count + n for n in (*kept, *self.by_products()))]
        try:
            with tracing_settings(), tracing_for(self.device):
                jaxpr = jax.make_jaxpr(backward)(
                    abstract([*self.specs, *outputs], everything), abstract(outputs, gradable)
                ).jaxpr
                live = dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[1]
        except Exception:
            # PyTorch reports a missing derivative at backward, and so does running this.
            return _Needs(tuple(range(count)), {})
        positions = [n for n in range(count) if wanted[n]]
        parts = (
            shortcuts.parts_of(jaxpr.invars[-1], jaxpr, positions) if gradable == (0,) == (len(outputs) - 1,) else {}
        )
        parts = {
            n: corner for n, corner in parts.items() if self.specs[n].device is self.device and self.specs[n].numel != 0
        }
        return _Needs(tuple(n for n, is_read in zip(everything, live, strict=False) if is_read), parts)

    def derivative(
        self, wanted: tuple[bool, ...], given: tuple[int, ...], reads: Sequence[int], specs: Any, numbers: Sequence[Any]
    ) -> _Derivative:
        """The plan from the gradients of the `given` outputs, and the operands in `reads`, to the wanted gradients."""
        key = wanted, given, reads, specs
        plan: _Derivative | None = self.derived.get(key)
        if plan is None:

            def compute(xp: Any, arrays: Sequence[jax.Array], numbers: Sequence[Any]) -> list[jax.Array]:
                cotangents = dict(zip(given, arrays, strict=False))
                return self._pull_back(wanted, cotangents, dict(zip(reads, arrays[len(given) :], strict=True)), numbers)

            plan = _Derivative(f"{self.name}_backward", compute, specs, self.device)
            plan.hides_operands, plan.precision = self.recomputes, self.precision
            plan.queues = False if self.queues is False and self.host is False else None
            plan.like = [spec for spec, flag in zip(self.specs, wanted, strict=True) if flag]
            plan.moves = any(spec.device is not self.device for spec in plan.like)
            plan.node_name = self.node_name.rstrip("0123456789") + "Backward0"
            if self.sizing is not None:
                plan.sizing = Sizing(functools.partial(self._choose_derivative, key[:-1]))
            elif self.host is True and state.trace is None and not (plan.moves or self.keeps_changing):
                plan.take_host_lane(numbers)
            plan = self.derived.setdefault(key, plan)  # only now that it is complete may another thread find it
        return plan

    def _choose_derivative(self, key: Any, suspects: Any, numbers: Sequence[Any], check: Any) -> Choice | None:
        """A derivative is padded as its plan is."""
        wanted, given, reads = key

        def make(own: Plan) -> Plan:
            specs = *(own.learn(numbers)[n] for n in given), *((*own.specs, *own.learn(numbers))[n] for n in reads)
            return own.derivative(wanted, given, reads, specs, numbers)

        if (sizing := self.sizing) is None or (generic := sizing.decide(self, (), numbers)) is None:
            return Choice(None) if self.keeps_changing else None
        return Choice(generic.derive(key, make, sizing.values, numbers), sizing.values)


def linear(name: str, compute: Compute, *specs: Spec) -> Plan:
    plan = Plan(name, compute, specs, specs[0].device)
    plan.linear, plan.node_name = True, name
    return plan


class _Derivative(Plan):
    like: list[Spec]
    repeats = True
    # Whether some gradient belongs on another device than it is computed on.
    moves = False

    def take_host_lane(self, numbers: Sequence[Any]) -> None:
        """Run on NumPy, as the forward pass did, if that is exact."""
        types, traced = [jax.ShapeDtypeStruct(spec.shape, spec.numpy) for spec in self.specs], self.compute
        try:
            with tracing_settings(), tracing_for(self.device):
                closed = jax.make_jaxpr(functools.partial(traced, jnp))(types, [type(number)() for number in numbers])
        except Exception:
            return  # running it raises
        jaxpr, _ = dce_jaxpr(closed.jaxpr, [True] * len(closed.out_avals), instantiate=True)
        if (function := on_numpy(jaxpr, closed.consts)) is None:
            return

        def compute(xp: Any, arrays: Sequence[Any], numbers: Sequence[Any]) -> Any:
            return traced(xp, arrays, numbers) if xp is jnp else [x.copy() for x in function([*arrays, *numbers])]

        self.compute, self.host = compute, True

    def package(self, outputs: list[Tensor]) -> Any:
        return outputs

    def strides(self, shape: Shape, position: int) -> Shape | None:
        # A gradient laid out as its tensor is passes back through views, and into `.grad`, with no copy.
        return self.like[position].packed().strides


class PlanNode(Node):
    plan: Plan
    numbers: Sequence[Any]
    reads: tuple[int, ...]
    parts: dict[int, shortcuts.Corner]
    # The tensors in `reads`: the operand itself where PyTorch keeps it, so that `.data` writes show, else a snapshot.
    saved: list[Tensor]
    versions: list[tuple[Counter, int, Spec]]
    frees = False
    unpack: Callable[[Any], Tensor] | None = None

    @property
    def is_region(self) -> bool:  # type: ignore[override]
        return self.plan.is_region

    def pack(self) -> None:
        """Hand what is saved to the innermost saved-tensor hook."""
        hooks, state.saved_hooks = state.saved_hooks, ()
        try:
            shown = self.saved if state.trace is None else map(state.trace.original, self.saved)
            self.saved, self.versions, self.unpack = list(map(hooks[-1][0], shown)), [], hooks[-1][1]
        finally:
            state.saved_hooks = hooks

    def apply(self, grads: Grads, needed: tuple[bool, ...]) -> Grads:
        self.check_saved()
        if self.plan.inert:
            needed = tuple(flag and n not in self.plan.inert for n, flag in enumerate(needed))
        grad: Any = grads[0]
        if not self.parts or state.grad_enabled or grad._brings or grad._spec.kind or (ANY_STACK and state.stack):
            return self._computed(grads, needed)
        parts, specs = self.parts, self.plan.specs
        found = self._computed(grads, tuple([flag and n not in parts for n, flag in enumerate(needed)]))
        for n, corner in parts.items():
            found[n] = shortcuts.part(grad, corner, specs[n].shape) if needed[n] else None
        return found

    def _computed(self, grads: Grads, needed: tuple[bool, ...]) -> list[Tensor | None]:
        if True not in needed:
            return [None] * len(needed)
        given = (0,) if len(grads) == 1 else tuple([number for number, grad in enumerate(grads) if grad is not None])
        saved = self.saved if self.unpack is None else list(map(self.unpack, self.saved))
        if state.grad_enabled:
            saved = [history.twin(tensor, recorded=False) for tensor in saved]
            for tensor, position in zip(saved, self.reads, strict=True):
                if (number := position - len(self.edges)) < 0:
                    tensor._edge = self.edges[position]
                elif number in self.plan.gradable(self.numbers):
                    tensor._edge = self, number
        operands: list[Any] = [*map(grads.__getitem__, given), *saved]
        plan = self.plan.derivative(needed, given, self.reads, tuple(map(_spec_of, operands)), self.numbers)
        results = plan.run(operands, self.numbers)
        if plan.moves:
            results = [grad.to(spec.device) for grad, spec in zip(results, plan.like, strict=True)]
        if len(results) < len(needed):
            rest = iter(results)
            return [next(rest) if flag else None for flag in needed]
        return results  # type: ignore[no-any-return]

    def release(self) -> None:
        if self.frees:
            self.saved, self.versions, self.freed = [], [], True

    def freeze(self) -> list[Tensor]:
        if self.unpack is not None:
            raise Untraceable("it uses saved-tensor hooks")
        try:
            self.check_saved()
        except RuntimeError:
            raise Untraceable("a tensor that its backward pass needs is overwritten or freed") from None
        self.saved, self.versions = [memory.snapshot(tensor) for tensor in self.saved], []
        self.numbers = [float(number) if hasattr(number, "traced") else number for number in self.numbers]
        return self.saved
