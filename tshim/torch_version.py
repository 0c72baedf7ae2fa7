"""The version of PyTorch that tshim follows."""

import re
from typing import Any


def _numbers(version: Any) -> tuple[int, ...]:
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    release = re.match(r"[\d.]*", text)
    return (*(int(part) for part in (release[0] if release else "").split(".") if part), 0, 0, 0)[:3]


class TorchVersion(str):
    """A string that orders as a version, against strings and tuples: "2.13" comes after "2.9"."""

    __slots__ = ()

    def __lt__(self, other: Any) -> bool:
        return _numbers(self) < _numbers(other)

    def __le__(self, other: Any) -> bool:
        return _numbers(self) <= _numbers(other)

    def __gt__(self, other: Any) -> bool:
        return _numbers(self) > _numbers(other)

    def __ge__(self, other: Any) -> bool:
        return _numbers(self) >= _numbers(other)


__version__ = TorchVersion("2.13.0+tshim")
