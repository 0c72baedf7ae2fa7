"""What a traced function returned and changed, as a description that any later call can act out."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp

from tshim._capture.compile.backward import SpentBackward, Tape
from tshim._capture.compile.calls import Invocation
from tshim._capture.compile.recipes import Memo, Recipes
from tshim._capture.tracing.holders import Holder
from tshim._capture.tracing.regions import Region
from tshim._capture.tracing.trace import Trace
from tshim._core.device import CPU, META
from tshim._core.spec import Spec
from tshim._core.state import Unguarded, Untraceable, state
from tshim._core.storage import Storage
from tshim._core.tensor import Tensor, alias, point_at, wrap
from tshim._tape import history
from tshim._tape.node import DEAD_END, Edge, Node, reachable

LEAF, SPENT, NO_PATH = "leaf", "spent", "no path"


class Made(NamedTuple):
    """A tensor made in the trace. It lies in the program's output number `storage`, or in the memory of `owner`."""

    identity: int
    cls: type[Tensor]
    spec: Spec
    offset: int
    storage: int | None
    owner: int | None
    # None, LEAF, SPENT, NO_PATH, or its number among the outputs of the tape.
    history: Any
    base: int | None


class Outcome:
    """Tensors and objects are known by their `id` in the trace. `relate` learns where a call lists each."""

    def __init__(self, trace: Trace, result: Any) -> None:
        captured = trace.captured
        changes, self.grad_enabled = trace.effects.changes(), state.grad_enabled
        self.rebound = [name for change in changes for name in _names(*change)]
        grads, moved, rewritten = [], [], []
        for each in captured.values():
            tensor, own = each.tensor, each.stand_in
            if (grad := own._grad) is not each.grad or id(tensor) in trace.grads_set:
                grads.append((tensor, grad))
            if (own._storage, own._spec, own._offset) != (each.region, each.spec, each.inner_offset):
                moved.append((tensor, alias(own, own._spec, own._offset)))
            if own._edge is not each.inner_edge:
                if history.is_leaf(tensor) or any(captured[id(t)].is_view for t in each.region.members):
                    raise Untraceable(
                        "it changes whether an outside tensor requires grad, or records a write to a view"
                    )
                rewritten.append(tensor)

        recipes = Recipes(trace.reached)
        self._result = recipes.of(result)
        self._changes: list[Any] = [
            (id(holder.owner), type(holder), holder.name, list(map(recipes.of, now))) for holder, _, now in changes
        ]
        self.grads = [(id(tensor), recipes.of(grad)) for tensor, grad in grads]
        self._moved = [(id(tensor), recipes.of(twin)) for tensor, twin in moved]
        self.moves = bool(moved)
        self._formulas, self._objects = list(recipes.formulas.items()), list[Any](recipes.objects.items())

        self.storages: list[Storage] = []
        self._roots: list[tuple[Edge, Spec]] = []
        self._sources = {
            each.inner_edge[0]: each for each in captured.values() if each.inner_edge not in (None, DEAD_END)
        }
        made = self.tensors = [tensor for tensor in recipes.tensors.values() if id(tensor) not in captured]
        known = captured.keys() | map(id, made)
        self._made = [self._describe(trace, tensor, known) for tensor in made]
        self._rewritten = [(id(tensor), self._history(tensor)) for tensor in rewritten]
        used = [region for region in trace.regions.values() if region.used]
        places = [storage.spec.device for storage in (*trace.made, *used)]
        if any(storage.spec.device is META for storage in (*self.storages, *used)):
            raise Untraceable("it computes with meta tensors")
        self.place = next((place for place in places if place not in (CPU, META)), CPU)
        trace.numbers.takes_inputs = False
        self.tape = Tape(self._roots, self._sources, self.place) if self._roots else None
        if [list(map(id, now)) for *_, now in trace.effects.changes()] != [list(map(id, now)) for *_, now in changes]:
            raise Untraceable("its backward pass has side effects")
        leaves = {tensor._edge[0] for tensor, each in zip(made, self._made, strict=True) if each.history is LEAF}
        if leaves and not leaves.isdisjoint(reachable([edge for edge, _ in self._roots], self._sources)):
            raise Untraceable("it makes a tensor that requires grad, and a result that depends on it")
        self.arrays = [jnp.asarray(storage.buffer.array) for storage in self.storages]
        self._specs = [storage.spec for storage in self.storages]
        self._shardings = {
            n: storage.sharding for n, storage in enumerate(self.storages) if storage.sharding is not None
        }
        for number, sharding in self._shardings.items():
            self.arrays[number] = sharding.hold(self.arrays[number])

        mentioned = [*recipes.tensors, *map(id, rewritten)]
        mentioned += [owner for owner, _ in (*self.grads, *self._moved)]
        mentioned += [other for each in self._made for other in (each.owner, each.base) if other]
        self._outside: list[Any] = [identity for identity in dict.fromkeys(mentioned) if identity in captured]

    def _describe(self, trace: Trace, tensor: Tensor, known: set[int]) -> Made:
        trace.touch(tensor)
        if vars(tensor) or getattr(tensor, "_grad", None) is not None:
            raise Untraceable("it returns or keeps a new tensor that has attributes or a gradient")
        storage, offset, number, owner = tensor._storage, tensor._offset, None, None
        if type(storage) is Region:
            storage.aliased, owner = True, id(storage.members[0])
            offset -= trace.captured[owner].inner_offset
        else:
            if storage not in self.storages:
                self.storages.append(storage)
            number = self.storages.index(storage)
        base = id(tensor._base) if id(tensor._base) in known else None
        return Made(id(tensor), type(tensor), tensor._spec, offset, number, owner, self._history(tensor), base)

    def _history(self, tensor: Tensor) -> Any:
        edge = history.edge_of(tensor)
        if edge is None or edge is DEAD_END:
            return edge and NO_PATH
        if edge[0].is_leaf and edge[0] not in self._sources:
            return LEAF
        if any(node.freed for node in reachable([edge], self._sources)):
            return SPENT
        self._roots.append((edge, tensor._spec))
        return len(self._roots) - 1

    def relate(self, call: Invocation, positions: dict[int, int]) -> None:
        """Swap the trace's own objects for their places in a call, so that none is kept alive."""
        places = [call.place_of(value) for _, value in self._objects]
        owners = {identity: call.levels[-1].owner_place(identity) for identity, *_ in self._changes}
        if None in places or None in owners.values() or not positions.keys() >= set(self._outside):
            raise Unguarded("it changes an object that it cannot be seen to reach")
        self._objects = [(identity, place) for (identity, _), place in zip(self._objects, places, strict=True)]
        self._changes = [(owners[identity], *rest) for identity, *rest in self._changes]
        self._outside = [(identity, positions[identity]) for identity in self._outside]
        del self._sources, self.arrays, self.storages, self.tensors

    def memo(self, call: Invocation) -> Memo:
        memo = {identity: call.tensors[position] for identity, position in self._outside}
        memo.update([(identity, call.find(place)) for identity, place in self._objects])
        memo.update([(identity, formula(call.floats)) for identity, formula in self._formulas])
        return memo

    def act(self, call: Invocation, arrays: list[Any], node: Node | None) -> Any:
        """Make this call's tensors from the program's outputs, change what the trace changed, and give the result."""
        memo = self.memo(call)
        fresh = list(map(wrap, arrays, self._specs))
        for number, sharding in self._shardings.items():
            sharding.settle(fresh[number]._storage)
        for made in self._made:
            source = memo[made.owner or 0] if made.storage is None else fresh[made.storage]
            tensor = memo[made.identity] = alias(source, made.spec, source._offset + made.offset, made.cls)
            if made.history is not None:
                tensor._edge = _edge(tensor, made.history, node)
        for identity, kind in self._rewritten:
            history.rebase(memo[identity], _edge(memo[identity], kind, node))
        for made in self._made:
            if made.base is not None:
                base = memo[made.base] if memo[made.base]._view is None else memo[made.base]._view[0]
                origin = history.MADE_WITHOUT_GRAD if made.history is NO_PATH else None
                memo[made.identity]._view = base, base._edge, origin
        return self.finish(call, memo)

    def finish(self, call: Invocation, memo: Memo) -> Any:
        """`act`, once `memo` has the new tensors."""
        for identity, recipe in self._moved:
            twin = recipe(memo)
            point_at(memo[identity], twin._storage, twin._spec, twin._offset)
        for identity, recipe in self.grads:
            memo[identity]._grad = recipe(memo)
        for place, kind, name, recipes in self._changes:
            kind(call.owner(*place), name).assign([recipe(memo) for recipe in recipes])
        state.grad_enabled = self.grad_enabled
        return self._result(memo)


def _edge(tensor: Tensor, kind: Any, node: Any) -> Edge:
    if type(kind) is int:
        return node, kind
    return history.leaf_edge(tensor) if kind is LEAF else DEAD_END if kind is NO_PATH else (SpentBackward(), 0)


def _names(holder: Holder, old: list[Any], now: list[Any]) -> list[str]:
    before = {name: id(value) for name, value in holder.named(old)}
    changed = [f"`{name}`" for name, value in holder.named(now) if before.get(name) != id(value)]
    return changed or [f"a {type(holder.owner).__name__}"]
