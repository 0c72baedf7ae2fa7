"""PyTorch's private paths for the transforms of `func`."""

import sys

from tshim._core.packages import on_first_use
from tshim.func import _vmap as vmap

sys.modules[f"{__name__}.vmap"] = vmap

__getattr__ = on_first_use(__name__)
