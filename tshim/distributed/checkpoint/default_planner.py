"""The options of a save or a load. Planners of one's own are not implemented."""

import dataclasses

__all__ = ["DefaultLoadPlanner", "DefaultSavePlanner"]


@dataclasses.dataclass
class DefaultSavePlanner:
    """Nested containers are always flattened, and each value is written once, so these options change nothing."""

    flatten_state_dict: bool = True
    flatten_sharded_tensors: bool = True
    dedup_replicated_tensors: bool | None = None
    dedup_save_to_lowest_rank: bool = False
    enable_plan_caching: bool = False


@dataclasses.dataclass
class DefaultLoadPlanner:
    """With `allow_partial_load`, what the checkpoint lacks is left as it is."""

    flatten_state_dict: bool = True
    flatten_sharded_tensors: bool = True
    allow_partial_load: bool = False


class _EmptyStateDictLoadPlanner:
    """Has an empty state take all that the checkpoint holds."""
