"""Classes that go by PyTorch's name for them."""

import sys
from collections.abc import Iterable
from typing import Any

# The layers, each with its true module.
_LAYERS: dict[type, str] = {}


class TorchNamed(type):
    """Programs print `type(x)` and match on it, so these classes give their `torch` path.

    `__module__` stays truthful, which keeps pickles loadable without the import alias.
    """

    def __repr__(cls) -> str:
        if cls.__module__.startswith("tshim._"):
            return f"<class 'torch.{cls.__qualname__}'>"
        return super().__repr__().replace("<class 'tshim.", "<class 'torch.")


def name_layers(layers: Iterable[type] = ()) -> None:
    """Note these layers. Once `torch` means tshim, give all of them a `__module__` under `torch`.

    Libraries tell PyTorch's layers by it, and write it into their configurations.
    """
    _LAYERS.update({layer: layer.__module__ for layer in layers})
    for layer, home in _LAYERS.items() if sys.modules.get("torch") is sys.modules["tshim"] else ():
        line = vars(layer).get("__firstlineno__")
        layer.__module__ = "torch" + home.removeprefix("tshim")
        sys.modules[layer.__module__] = sys.modules[home]
        if line is not None:  # Python 3.13 drops it with the old name, and `inspect` needs it
            layer.__firstlineno__ = line  # type: ignore[attr-defined]


def true_module(value: Any) -> Any:
    """`value.__module__` or None, but under `tshim` for a layer."""
    return (type(value) is type and _LAYERS.get(value)) or getattr(value, "__module__", None)
