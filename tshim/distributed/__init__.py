"""Several processes, on JAX's coordination service and XLA's collectives. Sub-packages load on first use.

- Groups start from `env://`, `tcp://`, `file://` or a `TCPStore`, `FileStore`, `HashStore` or `PrefixStore`.
- Collectives take tensors or objects, and `async_op`. `distributed.nn` has the differentiable ones.
- `DistributedDataParallel` has `no_sync`, unused parameters, `join` and communication hooks.
- `run` and `launch` start a fixed number of machines, with static or `c10d` rendezvous and `--max-restarts`.
- `FullyShardedDataParallel` raises, but its options and wrapping policies can be built, and `checkpoint_wrapper` and
  `implicit_replication` work.
"""

from tshim._core.packages import on_first_use
from tshim.distributed import _absent  # noqa: F401
from tshim.distributed.distributed_c10d import *  # noqa: F403
from tshim.distributed.distributed_c10d import _all_gather_base, _rank_not_in_group, _reduce_scatter_base  # noqa: F401

__getattr__ = on_first_use(__name__, device_mesh="DeviceMesh init_device_mesh", _reducer="GradBucket Reducer")
