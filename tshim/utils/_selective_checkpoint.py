"""Keeping the results of chosen operators from a checkpoint's first run, so that its second need not compute them."""

import collections
import dataclasses
import enum
from collections.abc import Callable
from typing import Any

from tshim._core.packages import upward
from tshim._core.state import is_transforming, state
from tshim._core.tensor import Tensor
from tshim._core.trees import map_tensors, tensors_in
from tshim._execute import memory
from tshim._tape.node import version_of


class CheckpointPolicy(enum.Enum):
    """What to do with an operator's results. A preference is always followed."""

    MUST_SAVE = 0
    PREFER_SAVE = 1
    MUST_RECOMPUTE = 2
    PREFER_RECOMPUTE = 3
    MUST_CPU_OFFLOAD = 4
    PREFER_CPU_OFFLOAD = 5


@dataclasses.dataclass(kw_only=True)
class SelectiveCheckpointContext:
    """The first argument of a policy, which is asked once the operator has given `op_output`."""

    is_recompute: bool
    op_output: Any = None


class _Run:
    """A dispatch mode for one of the two runs. Each call is known by its operator, and how many of that came before."""

    def __init__(self, saved: dict[tuple[Any, int], Any]) -> None:
        self.saved, self.counts = saved, collections.Counter[Any]()

    def __enter__(self) -> None:
        self.counts.clear()
        self._using = upward.DISPATCH.using((*state.dispatch_modes, self))
        self._using.__enter__()

    def __exit__(self, *exception: object) -> None:
        self._using.__exit__(*exception)

    def _note_copy(self, tensor: Tensor, copy: Tensor) -> None:
        pass

    def place(self, op: Any) -> tuple[Any, int]:
        self.counts[op] += 1
        return op, self.counts[op]


class _FirstRun(_Run):
    def __init__(self, saved: dict[tuple[Any, int], Any], policy: Callable[..., Any], allows_mutation: bool) -> None:
        super().__init__(saved)
        self.policy, self.allows_mutation = policy, allows_mutation

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        choice = self.policy(
            SelectiveCheckpointContext(is_recompute=False, op_output=result), op, *args, **kwargs or {}
        )
        if isinstance(choice, bool):
            choice = CheckpointPolicy.MUST_SAVE if choice else CheckpointPolicy.PREFER_RECOMPUTE
        if not isinstance(choice, CheckpointPolicy):
            raise TypeError(f"a checkpoint's policy must return a CheckpointPolicy or a bool, not {choice!r}")
        place, tensors = self.place(op), tensors_in(result)
        # A view costs nothing to make again, and a write must reach its tensor.
        if not (choice.name.endswith("RECOMPUTE") or op.is_view or op._schema.is_mutable):
            kept = map_tensors(result, memory.snapshot)
            kept = map_tensors(kept, Tensor.cpu) if choice.name.endswith("OFFLOAD") else kept
            versions = [] if self.allows_mutation else list(map(version_of, tensors))
            self.saved[place] = kept, [tensor.device for tensor in tensors], versions
        return result


class _SecondRun(_Run):
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (found := self.saved.get(self.place(op))) is None:
            return op(*args, **(kwargs or {}))
        kept, devices, versions = found
        if any(counter.version != version for counter, version, _ in versions):
            raise RuntimeError(
                f"Tensor cached during selective activation checkpoint has been mutated: it is a result of {op}. "
                "Recompute that operator, or pass allow_cache_entry_mutation=True."
            )
        places = iter(devices)
        kept = map_tensors(kept, lambda tensor: memory.snapshot(tensor.to(next(places))))
        if not (is_transforming() or any(tag.name == "nondeterministic_seeded" for tag in op.tags)):
            return kept
        # A draw must move the stream. A trace records a derivative only as its operator runs, and XLA drops that work.
        result = op(*args, **(kwargs or {}))
        for made, old in zip(tensors_in(result), tensors_in(kept), strict=True):
            if made._storage.spec is old._storage.spec:
                made._storage.buffer = old._storage.buffer
        return result


def create_selective_checkpoint_contexts(
    policy_fn_or_list: Any, allow_cache_entry_mutation: bool = False
) -> tuple[Any, Any]:
    """What the `context_fn` of `checkpoint` returns, to keep some operators' results rather than compute them again.

    It takes a list of those operators, or `policy(context, op, *args, **kwargs)`, which gives a `CheckpointPolicy`.
    """
    if isinstance(policy_fn_or_list, list):
        if wrong := [op for op in policy_fn_or_list if not hasattr(op, "overloadpacket")]:
            raise ValueError(f"Expected overloads such as aten.mm.default in the list of operators, but got {wrong[0]}")

        def policy(context: Any, op: Any, *args: Any, **kwargs: Any) -> bool:
            return op in policy_fn_or_list

    elif callable(policy_fn_or_list):
        policy = policy_fn_or_list
    else:
        raise TypeError("policy_fn_or_list must be either a function or a list of operators")
    saved: dict[tuple[Any, int], Any] = {}
    return _FirstRun(saved, policy, allow_cache_entry_mutation), _SecondRun(saved)
