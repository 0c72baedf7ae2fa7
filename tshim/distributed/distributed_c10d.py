"""Process groups and their collectives, gathered under PyTorch's path for them."""

from tshim._parallel.groups.waiting import DistBackendError, DistError, DistNetworkError, DistStoreError
from tshim.distributed import _groups
from tshim.distributed._collectives import (
    all_gather,
    all_gather_into_tensor,
    all_gather_single,
    all_reduce,
    all_reduce_coalesced,
    all_to_all,
    all_to_all_single,
    barrier,
    broadcast,
    gather,
    reduce,
    reduce_scatter,
    reduce_scatter_single,
    reduce_scatter_tensor,
    scatter,
)
from tshim.distributed._groups import (
    GroupMember,
    get_backend,
    get_backend_config,
    get_global_rank,
    get_group_rank,
    get_pg_count,
    get_process_group_ranks,
    get_rank,
    get_world_size,
    group,
    is_initialized,
)
from tshim.distributed._objects import (
    all_gather_object,
    broadcast_object_list,
    gather_object,
    recv_object_list,
    scatter_object_list,
    send_object_list,
)
from tshim.distributed._options import (
    Backend,
    ReduceOp,
    get_default_backend_for_device,
    get_node_local_rank,
    is_available,
    is_backend_available,
    is_gloo_available,
    is_mpi_available,
    is_nccl_available,
    is_torchelastic_launched,
    is_ucc_available,
    is_xccl_available,
    reduce_op,
    supports_complex,
)
from tshim.distributed._point_to_point import P2POp, batch_isend_irecv, irecv, isend, monitored_barrier, recv, send
from tshim.distributed._process_group import ProcessGroup
from tshim.distributed._startup import (
    destroy_process_group,
    init_process_group,
    new_group,
    new_subgroups,
    new_subgroups_by_enumeration,
)
from tshim.distributed._stores import FileStore, HashStore, PrefixStore, Store, TCPStore
from tshim.distributed._work import Work
from tshim.distributed.constants import default_pg_timeout

__all__ = [
    "Backend",
    "DistBackendError",
    "DistError",
    "DistNetworkError",
    "DistStoreError",
    "FileStore",
    "GroupMember",
    "HashStore",
    "P2POp",
    "PrefixStore",
    "ProcessGroup",
    "ReduceOp",
    "Store",
    "TCPStore",
    "Work",
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_object",
    "all_gather_single",
    "all_reduce",
    "all_reduce_coalesced",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "batch_isend_irecv",
    "broadcast",
    "broadcast_object_list",
    "default_pg_timeout",
    "destroy_process_group",
    "gather",
    "gather_object",
    "get_backend",
    "get_backend_config",
    "get_default_backend_for_device",
    "get_global_rank",
    "get_group_rank",
    "get_node_local_rank",
    "get_pg_count",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "irecv",
    "is_available",
    "is_backend_available",
    "is_gloo_available",
    "is_initialized",
    "is_mpi_available",
    "is_nccl_available",
    "is_torchelastic_launched",
    "is_ucc_available",
    "is_xccl_available",
    "isend",
    "monitored_barrier",
    "new_group",
    "new_subgroups",
    "new_subgroups_by_enumeration",
    "recv",
    "recv_object_list",
    "reduce",
    "reduce_op",
    "reduce_scatter",
    "reduce_scatter_single",
    "reduce_scatter_tensor",
    "scatter",
    "scatter_object_list",
    "send",
    "send_object_list",
    "supports_complex",
]


def _get_default_group() -> _groups.BaseGroup:
    return _groups.required(None)


def _get_default_store() -> Store:
    return _groups.world().store


def _rank_not_in_group(group: _groups.BaseGroup | int | None) -> bool:
    return type(group) is int and group == GroupMember.NON_GROUP_MEMBER


_get_global_rank = get_global_rank
_all_gather_base, _reduce_scatter_base = all_gather_into_tensor, reduce_scatter_tensor


def __getattr__(name: str) -> dict[_groups.BaseGroup, tuple[str, Store]]:
    if name != "_pg_map":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    world = _groups.World.current
    return {} if world is None else {each: (each.name(), world.store) for each in world.groups}
