"""cuDNN's switches. XLA always calls cuDNN on a GPU, and always tunes its convolutions."""

import contextlib
import sys
from collections.abc import Iterator
from types import ModuleType

from tshim._core import cards, numerics
from tshim._core import precision as _precision
from tshim._core.device import available
from tshim.backends._flags import overridden

enabled = True
benchmark = False
benchmark_limit: int | None = None
# These are properties of `_Switches`.
allow_tf32: bool
deterministic: bool
fp32_precision: str


class _Convolutions:
    fp32_precision = _precision.setting("conv")


class _RecurrentLayers:
    fp32_precision = _precision.setting("rnn")


conv, rnn = _Convolutions(), _RecurrentLayers()


def is_available() -> bool:
    """Whether JAX has a GPU."""
    return bool(available("cuda"))


def version() -> int | None:
    """The version that XLA calls, such as 91200 for 9.12.0. None if there is no NVIDIA GPU."""
    return cards.cudnn_version()


@contextlib.contextmanager
def flags(
    enabled: bool = False,
    benchmark: bool = False,
    benchmark_limit: int = 10,
    deterministic: bool = False,
    allow_tf32: bool = True,
    fp32_precision: str = "none",
) -> Iterator[None]:
    """Set the switches for a block."""
    switches = dict(locals())
    with _precision.restored("cuda", "conv", "rnn"), overridden(__name__, **switches):
        yield


class _Switches(ModuleType):
    fp32_precision = _precision.setting("cuda")

    @property
    def deterministic(self) -> bool:
        return numerics.current.cudnn_deterministic

    @deterministic.setter
    def deterministic(self, wanted: bool) -> None:
        numerics.change(cudnn_deterministic=bool(wanted))

    @property
    def allow_tf32(self) -> bool:
        return _precision.read("conv") == "tf32"

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        for level in ("conv", "rnn"):
            _precision.write(level, "tf32" if allowed else "none")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), "allow_tf32", "deterministic", "fp32_precision"]


sys.modules[__name__].__class__ = _Switches
