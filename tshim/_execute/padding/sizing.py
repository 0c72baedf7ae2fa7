"""Whether a computation is padded, and its calls if it is. Nothing above this module sees the padding."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tshim._core import writing
from tshim._core.buffer import Buffer
from tshim._core.device import CPU, META, device
from tshim._core.sizes import Shape
from tshim._core.spec import Spec, spec_of
from tshim._core.state import ANY_STACK, is_transforming, state
from tshim._core.tensor import Tensor, wrap
from tshim._execute.computation import Computation
from tshim._execute.padding import buffers, families, geometry, history, operands
from tshim._execute.padding.buffers import PaddedBuffer, Padding
from tshim._execute.padding.families import Choice, Recipe
from tshim._execute.padding.generic import Generic, Program
from tshim._execute.queue import has_queued

# Interpreters at these stages would see the padded tensors.
_WATCHED = frozenset({"access", "kernel", "new_storage", "write"})
# Sizes have come to stay, and get a program of their own, after so many training steps, if that is one in three of
# the steps since. Or after so many calls, if that is one in eight of their kernel's.
_STEPS, _CALLS = (12, 3), (1024, 8)
_MOST_ROUTES = 16


class _Route(NamedTuple):
    """A call on operands that lie in their storages in one way."""

    program: Program
    accesses: Sequence[operands.Access]
    paddings: Sequence[Padding | None]


class Sizing:
    """A computation has one until it is clear that its sizes deserve a program of their own.

    `choose` takes the sizes of the operands' padded dimensions, the numbers, and a check of the call.
    """

    __slots__ = ("_calls", "_choose", "_routes", "_step", "_steps", "generic", "values")

    def __init__(self, choose: Callable[..., Choice | None]) -> None:
        self._choose: Callable[..., Choice | None] | None = choose
        self.generic: Generic | None = None

    @classmethod
    def by(cls, recipe: Callable[[], Recipe]) -> Sizing:
        step = state.backward_passes
        return cls(lambda *facts: families.choose(recipe(), step, *facts))

    @staticmethod
    def is_possible(place: device) -> bool:
        """Whether a call that is made now on this device can be padded."""
        return history.mode != "off" and place is not META and not is_watched()

    def decide(self, own: Computation, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> Generic | None:
        """The generic form, from which `own` then learns its outputs. None if it has none, or none for now."""
        if is_watched():
            return None
        if (choose := self._choose) is None:
            return self.generic
        choice = None
        if history.mode != "off" or own.sizing is not self:
            padded = [(padding, tensor._spec) for tensor in tensors if (padding := tensor._storage.buffer.padding)]
            suspects = {size for pair in padded for size in geometry.sizes_along_padding(*pair)} if padded else None
            choice = choose(suspects, numbers, functools.partial(own.trace_shapes, numbers))
        with writing.lock:  # threads may choose differently, and the first to have done so decides
            if self._choose is not None:
                self._adopt(own, choice)
        return self.generic

    def _adopt(self, own: Computation, choice: Choice | None) -> None:
        if choice is None:
            own.sizing = None
        elif (generic := choice.generic) is not None:
            self.values, self._routes, self._step = choice.values, dict[Any, _Route | None](), -1
            self._steps, self._calls = history.Share(*_STEPS), history.Share(*_CALLS)
            sizes, model = generic.sizes(*choice.values), generic.computation
            fresh = generic.outputs[: len(generic.outputs) - len(model.targets)]
            pairs = zip(fresh, generic.result_places, strict=False)
            own.expect(model.tree, [(spec.dtype, _shape(spec, places, sizes)) for spec, places in pairs], model.targets)
            self.generic = generic
            if changing := state.changing_sizes():
                changing.update(sizes[n] for places in generic.result_places for n in places if n is not None)
        own.keeps_changing, self._choose = own.keeps_changing or own.sizing is self, None

    def run(
        self, own: Computation, tensors: Sequence[Tensor], numbers: Sequence[Any], donate: bool, on_host: bool
    ) -> list[Tensor] | None:
        """What `execute` gives. None if the call is to go on at its true sizes."""
        if on_host and not (own.host is True and own.queues is not False and has_queued(tensors)):
            return None
        generic = self.decide(own, tensors, numbers) if ANY_STACK or self._choose else self.generic
        if own.is_exact_on_host and own.keeps_changing and not is_watched():
            if generic is None or generic.obstacle or _suits_host(generic, tensors, on_host):
                return own.on_host(tensors, numbers)
        if generic is None or self._has_settled(own, generic):
            return None
        return self.call(own, generic, tensors, numbers, donate)

    def call(
        self, own: Computation, generic: Generic, tensors: Sequence[Tensor], numbers: Sequence[Any], donate: bool
    ) -> list[Tensor] | None:
        if generic.obstacle:
            return None
        if not own.targets:
            return self._call(own, generic, tensors, numbers, donate)
        storages = {tensors[position]._storage: position for position in own.targets}
        with writing.atomic:
            for storage, position in storages.items():
                is_unsent = storage.buffer.on_host and storage.spec.device is not CPU
                if is_unsent and not operands.is_whole(tensors[position]):
                    pairs = zip(own.specs[position].shape, generic.operand_places[position], strict=True)
                    operands.pad_on_host(storage, [size for size, place in pairs if place is None])
            claimed = [storage for storage in storages if storage.buffer.padding]
            try:
                for storage in claimed:
                    buffers.claim(storage)
                return self._call(own, generic, tensors, numbers, donate)
            finally:
                for storage in claimed:
                    buffers.release(storage)

    def _has_settled(self, own: Computation, generic: Generic) -> bool:
        generic.calls += 1
        has_settled = self._calls.add(generic.calls)
        if self._step != (step := state.backward_passes):
            self._step, has_settled = step, self._steps.add(step) or has_settled
        if has_settled and history.mode != "always" and not state.changing_sizes():
            own.sizing, own.keeps_changing = None, False
        return own.sizing is None

    def _call(
        self, own: Computation, generic: Generic, tensors: Sequence[Tensor], numbers: Sequence[Any], donate: bool
    ) -> list[Tensor] | None:
        held: list[Buffer] = []
        key: list[Any] = [state.compiling]
        buffer: Any
        for tensor in tensors:
            storage = tensor._storage
            buffer = storage.buffer
            if not buffer.is_plain or storage.sharding is not None:
                return None
            held.append(buffer)
            key += storage.spec, buffer.padding or buffer.on_host, tensor._offset
        numbers = [*numbers, *self.values]
        if (route := self._routes.get(way := tuple(key))) is None:
            if len(self._routes) >= _MOST_ROUTES:
                self._routes.clear()
            if (route := self._route(own, generic, tensors, held, numbers)) is None:
                return None
            self._routes[way] = route
        given = [access.read(t, b) for access, t, b in zip(route.accesses, tensors, held, strict=True)]
        del held, key
        buffer = None  # a stray reference would keep an array from being donated
        results = route.program.execute(given, numbers, donate)
        outputs = [
            wrap(result._storage.buffer if padding is None else PaddedBuffer(result, padding), spec)
            for result, padding, spec in zip(results, route.paddings, own.outputs or (), strict=False)
        ]
        for position in own.targets:
            route.accesses[position].write(tensors[position], given[position])
            outputs.append(tensors[position])
        return outputs

    def _route(
        self, own: Computation, generic: Generic, tensors: Sequence[Tensor], held: Sequence[Buffer], numbers: Any
    ) -> _Route | None:
        sizes, offered = generic.sizes(*self.values), [list[int]() for _ in self.values]
        for tensor, buffer, places in zip(tensors, held, generic.operand_places, strict=True):
            if buffer.padding and tensor._spec.numel and tensor._spec.dtype is tensor._storage.spec.dtype:
                for dim, room in geometry.inherited_rooms(buffer.padding, tensor._spec).items():
                    if (place := places[dim]) is not None and place < len(offered):
                        offered[place].append(room)
        rooms, accesses = generic.rooms(sizes, offered), list[operands.Access]()
        for n, (tensor, buffer, places) in enumerate(zip(tensors, held, generic.operand_places, strict=True)):
            shape, changes = _shape(tensor._spec, places, rooms), [place is not None for place in places]
            if tensor._spec.numel == 0:
                accesses.append(operands.Empty(spec_of(tensor._spec.dtype, tensor._spec.device, shape)))
            elif (access := operands.access_to(tensor, buffer, shape, changes, n in own.targets)) is not None:
                accesses.append(access)
            else:
                return None
        fresh = (own.outputs or ())[: len(generic.outputs) - len(own.targets)]
        overhanging = tuple([n for n in own.targets if accesses[n].overhangs])
        key = rooms, tuple([access.spec for access in accesses]), tuple([spec.order for spec in fresh]), overhanging
        if (program := _program(own, generic, key, numbers)) is None:
            return None
        paddings = []
        for spec, places in zip(fresh, generic.result_places, strict=False):
            changes = [place is not None and size > 1 for place, size in zip(places, spec.shape, strict=True)]
            paddings.append(Padding.of(spec, _shape(spec, places, rooms), changes) if any(changes) else None)
        return _Route(program, accesses, paddings)


def _program(own: Computation, generic: Generic, key: tuple[Any, ...], numbers: Sequence[Any]) -> Program | None:
    # Each bucket of a size that grows is soon left behind, so its kernels stay out of the runs around them.
    is_passing = generic.grows and not state.compiling
    if (program := generic.programs.get((key, is_passing))) is None:
        program = Program(generic, *key)
        try:
            program.learn(numbers)
        except RuntimeError as error:
            generic.obstacle = str(error)
            return None
        program.is_passing = is_passing
        program.queues = False if own.queues is False and own.host is False else None
        program = generic.programs.setdefault((key, is_passing), program)
    return program


def _shape(spec: Spec, places: Sequence[int | None], sizes: Shape) -> Shape:
    return tuple([size if place is None else sizes[place] for size, place in zip(spec.shape, places, strict=True)])


def _suits_host(generic: Generic, tensors: Sequence[Tensor], is_small: bool) -> bool:
    """A small exact kernel goes to XLA only so as not to cut a run of padded ones."""
    if is_small:
        return generic.grows or not any(tensor._storage.buffer.padding for tensor in tensors)
    return generic.computation.device is CPU and all(tensor._storage.buffer.on_host for tensor in tensors)


def is_watched() -> bool:
    return bool(ANY_STACK) and (is_transforming() or not _WATCHED.isdisjoint(state.stack))
