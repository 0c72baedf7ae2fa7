"""What saving and loading share: flattening nested state, choosing the folder, and failing on all ranks together."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tshim import Tensor, distributed
from tshim._compat.placeholders import refuse
from tshim.distributed.checkpoint.api import CheckpointException
from tshim.distributed.checkpoint.metadata import Route
from tshim.distributed.checkpoint.stateful import Stateful


def _has_parts(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, (Tensor, Mapping)) or _has_parts(item) for item in value)
    return isinstance(value, Mapping)


def leaves(container: Any, route: Route = ()) -> Iterator[tuple[Route, Any]]:
    """The route to each value, and the container that holds it. A list of plain values is one value."""
    for key, value in list(container.items() if isinstance(container, Mapping) else enumerate(container)):
        step = key if isinstance(container, list) else str(key)
        if _has_parts(value):
            yield from leaves(value, (*route, step))
        else:
            yield (*route, step), (container, key)


def expanded(state_dict: Mapping[str, Any]) -> dict[str, Any]:
    """With each stateful object replaced by its state."""
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"the state of a checkpoint is a dict, not {type(state_dict).__name__}")
    return {key: value.state_dict() if isinstance(value, Stateful) else value for key, value in state_dict.items()}


def storage_for(kind: Any, given: Any, checkpoint_id: Any) -> Any:
    if given is None and checkpoint_id is None:
        raise RuntimeError(f"`checkpoint_id` must be specified if no {kind.__name__} is")
    require_exactly(kind, given)
    if given is None:
        return kind(checkpoint_id)
    if checkpoint_id is not None:
        given.path = kind(checkpoint_id).path
    return given


def require_exactly(kind: type, given: Any) -> None:
    """A subclass's methods would never be called."""
    if given is not None and type(given) is not kind:
        refuse(f"A checkpoint with a {type(given).__name__}", f"Use a {kind.__name__}.")


class Ranks:
    """The processes that save or load together."""

    def __init__(self, group: Any, alone: bool) -> None:
        self.group = group
        self.count = distributed.get_world_size(group) if distributed.is_initialized() and not alone else 1
        self.own = distributed.get_rank(group) if self.count > 1 else 0

    def exchange(self, value: Any) -> list[Any]:
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value, self.group)
        return values

    def attempt(self, action: str, work: Callable[[], Any]) -> Any:
        """Run `work`. If it fails anywhere it fails everywhere, so that no rank is left waiting."""
        result = error = None
        try:
            result = work()
        except Exception as raised:
            error = raised
        failures = {rank: (each, None) for rank, each in enumerate(self.exchange(error)) if each is not None}
        if failures:
            raise CheckpointException(f"{action} the checkpoint failed", failures) from error
        return result
