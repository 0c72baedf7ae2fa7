"""Neural network layers, and the tools around them."""

from typing import Any

from tshim._core.naming import name_layers as _name_layers
from tshim._core.packages import on_first_use
from tshim.nn import attention, functional, grad, init, modules, parallel, parameter, utils
from tshim.nn.modules import *  # noqa: F403
from tshim.nn.parallel import DataParallel
from tshim.nn.parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter

__all__ = [
    "Buffer",
    "DataParallel",
    "Parameter",
    "UninitializedBuffer",
    "UninitializedParameter",
    "attention",
    "factory_kwargs",
    "functional",
    "grad",
    "init",
    "modules",
    "parallel",
    "parameter",
    "utils",
]
__all__ += modules.__all__
__getattr__ = on_first_use(__name__)
_name_layers(getattr(modules, name) for name in modules.__all__)


def factory_kwargs(kwargs: dict[str, Any] | None) -> dict[str, Any]:
    """Merge device, dtype and memory_format with those nested under the key "factory_kwargs"."""
    direct = dict(kwargs or {})
    nested = direct.pop("factory_kwargs", {})
    if unknown := direct.keys() - {"device", "dtype", "memory_format"}:
        raise TypeError(f"unexpected kwargs {unknown}")
    if twice := direct.keys() & nested.keys():
        raise TypeError(f"{twice} specified twice, in **kwargs and in factory_kwargs")
    return nested | direct
