"""Dividing a stream between workers and ranks."""

import enum
from collections.abc import Iterator
from typing import Any

from tshim.utils.data.datapipes._decorator import functional_datapipe
from tshim.utils.data.datapipes.datapipe import IterDataPipe
from tshim.utils.data.datapipes.utils.common import length_of


class SHARDING_PRIORITIES(enum.IntEnum):
    DEFAULT = 1
    DISTRIBUTED = 2
    MULTIPROCESSING = 3


@functional_datapipe("sharding_filter")
class ShardingFilterIterDataPipe(IterDataPipe[Any]):
    """Every n-th item. A DataLoader tells each worker's copy which. Put it after `shuffle`, and before costly steps."""

    def __init__(self, source_datapipe: Any, sharding_group_filter: Any = None) -> None:
        self.source_datapipe, self.sharding_group_filter = source_datapipe, sharding_group_filter
        self.groups: dict[SHARDING_PRIORITIES, tuple[int, int]] = {}
        self.num_of_instances, self.instance_id = 1, 0

    def apply_sharding(
        self, num_of_instances: int, instance_id: int, sharding_group: SHARDING_PRIORITIES = SHARDING_PRIORITIES.DEFAULT
    ) -> None:
        if instance_id >= num_of_instances:
            raise ValueError(f"there is no shard {instance_id} among {num_of_instances}")
        groups = {**self.groups, sharding_group: (num_of_instances, instance_id)}
        if SHARDING_PRIORITIES.DEFAULT in groups and len(groups) > 1:
            raise Exception("the DEFAULT sharding group cannot be mixed with others")
        self.groups, self.num_of_instances, self.instance_id = groups, 1, 0
        for group, (count, index) in sorted(groups.items(), reverse=True):
            if self.sharding_group_filter in (None, group):
                self.instance_id += self.num_of_instances * index
                self.num_of_instances *= count

    def __iter__(self) -> Iterator[Any]:
        for position, item in enumerate(self.source_datapipe):
            if position % self.num_of_instances == self.instance_id:
                yield item

    def __len__(self) -> int:
        return len(range(self.instance_id, length_of(self, self.source_datapipe), self.num_of_instances))
