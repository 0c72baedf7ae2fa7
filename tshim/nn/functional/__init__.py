"""The layers of `nn` as functions."""

from typing import TYPE_CHECKING, Any

from tshim._core.packages import gather
from tshim._runtime.overrides import publish

__all__ = gather(globals())
publish(globals(), __all__)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
