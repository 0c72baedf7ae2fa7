"""Tensors that are divided over the devices of a mesh."""

from tshim._compat.placeholders import declare
from tshim.distributed.device_mesh import DeviceMesh as DeviceMesh
from tshim.distributed.device_mesh import init_device_mesh as init_device_mesh
from tshim.distributed.tensor import experimental as experimental
from tshim.distributed.tensor._api import DTensor, distribute_tensor
from tshim.distributed.tensor._factories import empty, full, ones, rand, randn, zeros
from tshim.distributed.tensor._modules import distribute_module
from tshim.distributed.tensor.placement_types import Partial, Placement, Replicate, Shard

__all__ = [
    "DTensor",
    "Partial",
    "Placement",
    "Replicate",
    "Shard",
    "distribute_module",
    "distribute_tensor",
    "empty",
    "full",
    "ones",
    "rand",
    "randn",
    "zeros",
]

DTensor.__module__ = __name__
declare(__name__, "", {"debug": "CommDebugMode visualize_sharding"})
