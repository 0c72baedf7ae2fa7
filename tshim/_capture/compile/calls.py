"""One call of a compiled function: its tensors, floats and objects in a fixed order, and the key of its program."""

from __future__ import annotations

import functools
import gc
import weakref
from collections.abc import Sequence
from typing import Any

from tshim._capture.tracing import modes
from tshim._capture.tracing.guard import IdentityGuard, Weak
from tshim._capture.tracing.numbers import floats_in
from tshim._capture.tracing.reached import Place, ReachedState
from tshim._capture.tracing.scope import Scope
from tshim._core.tensor import Tensor, brought_by
from tshim._tape import history

_GUARDED: weakref.WeakSet[GuardedState] = weakref.WeakSet()


class GuardedState:
    """Reached state that outlasts a call, so that it is walked once and then only guarded.

    The first level is the function with the modules and optimizers among its arguments, and the second is the other
    instances among those, such as a cache. It is dropped when one of its instances is freed, and before a full
    collection of garbage, so that it keeps nothing alive.
    """

    def __init__(self, scope: Scope, roots: list[Any], base: ReachedState | None = None) -> None:
        reached = ReachedState(scope, base)
        reached.start(roots) if base is None else reached.walk(roots)
        self.scope, self._roots, self.key = scope, list(map(id, roots)), _Hashed(reached.key)
        self.inner: GuardedState | None = None
        self._last_inner: list[int] = []
        self.guard: IdentityGuard | None = IdentityGuard(reached, functools.partial(_drop, weakref.ref(self)))
        _GUARDED.add(self)

    def drop(self) -> None:
        self.guard = self.inner = None

    def check(self, roots: list[Any]) -> ReachedState | None:
        """The state, if it is still that of these roots."""
        guard = self.guard
        if guard is None or self._roots != list(map(id, roots)) or not guard.holds():
            return None
        if guard.has_swapped:
            self.inner = None
        return guard.reached

    def second_level(self, first: ReachedState, roots: list[Any]) -> tuple[ReachedState, _Hashed]:
        """It is guarded once the same instances come twice."""
        if not roots:
            return ReachedState(self.scope, first), _NOTHING
        inner, identities = self.inner, list(map(id, roots))
        if inner is not None and (found := inner.check(roots)) is not None:
            return found, inner.key
        is_known, self._last_inner = identities == self._last_inner and inner is None, identities
        self.inner = inner = GuardedState(self.scope, roots, first) if is_known else None
        if inner is not None and (guard := inner.guard) is not None:
            return guard.reached, inner.key
        reached = ReachedState(self.scope, first)
        reached.walk(roots)
        return reached, _Hashed(reached.key)


def _drop(state: weakref.ref[GuardedState], freed: Any) -> None:
    if (found := state()) is not None:
        found.drop()


def _drop_all(phase: str, details: dict[str, int]) -> None:
    for each in list(_GUARDED) if phase == "start" and details["generation"] == 2 else ():
        each.drop()


gc.callbacks.append(_drop_all)


class _Hashed:
    """A long key that is hashed once."""

    def __init__(self, parts: list[Any]) -> None:
        self.parts, self.hash = parts, hash(tuple(parts))

    def __hash__(self) -> int:
        return self.hash

    def __eq__(self, other: Any) -> bool:
        if self.parts is not other.parts and self.parts == other.parts:
            self.parts = other.parts  # so that the next comparison is by identity
        return self.parts is other.parts


_NOTHING = _Hashed([])


class Arguments:
    """A call's function and arguments, sorted by how long each is likely to last."""

    def __init__(self, function: Any, watched: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs, self.given = function, args, kwargs, [*args, *kwargs.values()]
        instances = [each for each in self.given if type(each).__dictoffset__ and not isinstance(each, Tensor)]
        self.lasting = [function, watched, *(each for each in instances if hasattr(type(each), "state_dict"))]
        self.instances = [each for each in instances if not hasattr(type(each), "state_dict")]


class Invocation:
    def __init__(self, state: GuardedState, first: ReachedState, arguments: Arguments, grads: bool) -> None:
        given = self.given = arguments.given
        second, second_key = state.second_level(first, arguments.instances)
        third = ReachedState(first.scope, second)
        # The objects behind the open modes are the user's too, and the runtime calls them.
        settings = modes.current()
        third.walk([*(... if type(value) is float else value for value in given), *modes.objects()])
        self.levels = first, second, third
        self.tensors = tensors = first.tensors + second.tensors + third.tensors
        self.floats = [value for value in given if type(value) is float]
        layout = tuple([type(value) is float for value in given])
        for group, name in first.hyperparameters + second.hyperparameters + third.hyperparameters:
            self.floats += map(float, floats_in(group[name]))
        self.grads = [getattr(tensor, "_grad", None) for tensor in tensors] if grads else []
        gradients = self._add_grads() if grads else None
        specs = tuple([tensor._spec for tensor in tensors])
        edges: list[Any] = [tensor._edge if tensor._view is None else history.edge_of(tensor) for tensor in tensors]
        kinds = tuple([edge and edge[0].is_leaf for edge in edges])
        reached = state.key, second_key, tuple(third.key)
        self.key: Any = reached, tuple(arguments.kwargs), layout, settings, specs, kinds, gradients
        self.on_mesh = brought_by(tensors) != 0
        if self.on_mesh:
            shardings = tuple([tensor._storage.sharding for tensor in tensors])
            self.key += (shardings,) if any(shardings) else ()
        self.edges = edges

    def _add_grads(self) -> tuple[Any, ...]:
        """List the gradients after the other tensors, and say where each tensor's is."""
        tensors = self.tensors
        found: list[int] = []
        positions = {id(tensor): position for position, tensor in enumerate(tensors)}
        for owner, grad in enumerate(self.grads):
            if grad is not None:
                position = positions.setdefault(id(grad), len(tensors))
                found += owner, position
                if position == len(tensors):
                    tensors.append(grad)
        return tuple(found)

    def float_names(self) -> list[Any]:
        """What a trace calls each of `floats`."""
        names: list[Any] = [position for position, value in enumerate(self.given) if type(value) is float]
        for reached in self.levels:
            for group, name in reached.hyperparameters:
                names += [(id(group), name, n) for n in range(len(floats_in(group[name])))]
        return names

    def place_of(self, value: Any) -> Place | None:
        return self.levels[-1].place_of(value)

    def find(self, place: Place) -> Any:
        reached = self.levels[place.level]
        found = reached.tensors[place.position] if place.is_tensor else reached.objects[place.position]
        return found() if type(found) is Weak else found

    def owner(self, level: int, position: int) -> Any:
        return self.levels[level].owners[position]
