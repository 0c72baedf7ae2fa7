"""The layers of `nn` as functions."""

from typing import TYPE_CHECKING, Any

from tshim._core.packages import gather

__all__ = gather(globals())

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
