"""Functions that are recorded as one call, rather than traced through."""

import builtins
import contextlib
import functools
import sys
from collections.abc import Callable, Container
from typing import Any

from tshim.fx._patches import Patches
from tshim.fx.proxy import find_proxies

# By the identity of a file's globals and a name: those globals.
_wrapped_fns_to_patch: dict[tuple[int, str], dict[str, Any]] = {}


def wrap(fn_or_name: Any) -> Any:
    """Record this file's calls of a global function as single nodes. Call it, or decorate, at the file's top level."""
    if not isinstance(fn_or_name, str) and not hasattr(fn_or_name, "__name__"):
        raise RuntimeError("Unsupported type for global function! Must be either a callable or string name")
    caller = sys._getframe(1)
    if caller.f_code.co_name != "<module>":
        raise NotImplementedError("wrap must be called at the top level of a module")
    _wrapped_fns_to_patch[id(caller.f_globals), getattr(fn_or_name, "__name__", fn_or_name)] = caller.f_globals
    return fn_or_name


def _as_leaf(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def leaf(*args: Any, **kwargs: Any) -> Any:
        for proxy in find_proxies((args, kwargs)):
            result = proxy.tracer.create_proxy("call_function", function, args, kwargs)
            result.node.meta["is_wrapped"] = True
            return result
        return function(*args, **kwargs)

    vars(leaf)["_is_fx_leaf"] = True
    return leaf


class Leaves(contextlib.ExitStack):
    """Replaces the marked functions, and those that `search` finds, until the block ends."""

    def __init__(self, wanted: Container[int]) -> None:
        super().__init__()
        self._wanted = wanted
        self._searched: set[int] = set()

    def replace_marked(self) -> None:
        for (_, name), namespace in list(_wrapped_fns_to_patch.items()):
            self._replace(namespace, name)

    def search(self, namespace: dict[str, Any]) -> None:
        """Replace the wanted functions, under whatever names they have here."""
        if id(namespace) not in self._searched:
            self._searched.add(id(namespace))
            for name, value in list(namespace.items()):
                if id(value) in self._wanted and not name.startswith("__") and not isinstance(value, type):
                    self._replace(namespace, name)

    def _replace(self, namespace: dict[str, Any], name: str) -> None:
        function = namespace.get(name, vars(builtins).get(name))
        if not callable(function) or hasattr(function, "_is_fx_leaf"):
            return
        if name in namespace:
            self.callback(namespace.__setitem__, name, function)
        else:
            self.callback(namespace.pop, name)
        namespace[name] = _as_leaf(function)


class _Patcher(Leaves):
    """For libraries whose tracers write out `trace` for themselves, with the two functions that follow."""

    def __init__(self) -> None:
        super().__init__(())

    def patch_method(self, cls: type, name: str, new_fn: Callable[..., Any], deduplicate: bool = True) -> None:
        """Replace a method until the block ends. With `deduplicate`, an earlier replacement stays."""
        if deduplicate and hasattr(getattr(cls, name), "_is_fx_patch"):
            return
        vars(new_fn)["_is_fx_patch"] = True
        self.enter_context(Patches(lambda: [(cls, name, lambda _: new_fn)]).applied())


def _patch_wrapped_functions(patcher: _Patcher) -> None:
    patcher.replace_marked()


def _autowrap_check(patcher: _Patcher, frame_dict: dict[str, Any], function_ids: Container[int]) -> None:
    patcher._wanted = function_ids
    patcher.search(frame_dict)
