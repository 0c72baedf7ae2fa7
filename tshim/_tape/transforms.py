"""The function transforms that a thread is inside, for libraries that ask."""

import enum

from tshim._core.state import state


class TransformType(enum.Enum):
    Torch = 0
    Vmap = 1
    Grad = 2
    Jvp = 3
    Functionalize = 4


class Transform:
    """A context for one call of a transformed function."""

    def __init__(self, kind: TransformType) -> None:
        self._kind, self._outer = kind, state.transforms

    def key(self) -> TransformType:
        return self._kind

    def level(self) -> int:
        """Its depth. The outermost has 1."""
        return len(self._outer) + 1

    def __enter__(self) -> None:
        state.transforms = (*self._outer, self)

    def __exit__(self, *exception: object) -> None:
        state.transforms = self._outer
