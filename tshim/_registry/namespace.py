"""`aten`: how definitions call operators, without importing the runtime that dispatches them."""

from collections.abc import Callable
from typing import Any

from tshim._registry import table
from tshim._registry.definitions import PRIVATE


class _Operators:
    """`aten.add(x, y)` takes the arguments of `torch.add`. Private and unexported operators are here too."""

    _make_function: Callable[[str, list[table.Entry]], Callable[..., Any]]

    def __getattr__(self, name: str) -> Any:
        found = table.BY_BASE.get(name) or PRIVATE.get(name)
        if found is None:
            raise AttributeError(f"there is no operator called {name!r}")
        function = vars(self)[name] = self._make_function(name, found)
        return function


aten = _Operators()
