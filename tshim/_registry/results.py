"""Named result tuples, such as `torch.return_types.max`."""

import functools
import operator
from typing import Any

from tshim._registry.table import BY_BASE, Entry


class NamedResult(tuple[Any, ...]):
    __slots__ = ()
    __match_args__: tuple[str, ...] = ()

    def __repr__(self) -> str:
        fields = ",\n".join(f"{name}={value!r}" for name, value in zip(self.__match_args__, self, strict=True))
        return f"torch.return_types.{type(self).__name__}(\n{fields})"


@functools.cache
def named(base: str) -> type[NamedResult] | None:
    for entry in BY_BASE.get(base, ()):
        fields = tuple(result.name for result in entry.schema.returns)
        if len(fields) > 1 and all(fields) and not entry.is_out:
            members = {name: property(operator.itemgetter(n)) for n, name in enumerate(fields)}
            facts = {"__slots__": (), "__module__": "tshim.return_types", "n_fields": len(fields)}
            return type(base, (NamedResult,), {**members, **facts, "__match_args__": fields})
    return None


def tuple_type(entry: Entry) -> type | None:
    """The class that holds the entry's results, or None if it has just one."""
    returns = entry.schema.returns
    if len(returns) > 1:
        return (named(entry.base) if returns[0].name else None) or tuple
    return tuple if returns and returns[0].is_list else None
