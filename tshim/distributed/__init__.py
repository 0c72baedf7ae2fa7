"""Several processes, on JAX's coordination service and XLA's collectives. Sub-packages load on first use."""

from tshim._core.packages import on_first_use
from tshim.distributed import _absent  # noqa: F401
from tshim.distributed.distributed_c10d import *  # noqa: F403
from tshim.distributed.distributed_c10d import _all_gather_base, _rank_not_in_group, _reduce_scatter_base  # noqa: F401

__getattr__ = on_first_use(__name__, device_mesh="DeviceMesh init_device_mesh", _reducer="GradBucket Reducer")
