"""The older path of `distributed.tensor`."""

import sys

from tshim.distributed import tensor
from tshim.distributed.tensor import *  # noqa: F403
from tshim.distributed.tensor import DeviceMesh, experimental, init_device_mesh, placement_types

__all__ = [*tensor.__all__, "DeviceMesh", "init_device_mesh"]
__path__: list[str] = []

sys.modules.update({f"{__name__}.experimental": experimental, f"{__name__}.placement_types": placement_types})
