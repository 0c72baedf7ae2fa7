"""Running a module or function on proxies, to get its graph."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import itertools
import math
import threading
import warnings
from collections.abc import Callable, Iterator
from types import FunctionType as FunctionType
from types import ModuleType
from typing import Any

import tshim
from tshim import Tensor
from tshim._compat.symbolic import _assert
from tshim._core.naming import true_module
from tshim.classes import ScriptObject as ScriptObject
from tshim.fx._codegen import _PyTreeCodeGen, _PyTreeInfo
from tshim.fx._compatibility import compatibility as compatibility
from tshim.fx._leaves import (  # noqa: F401
    Leaves,
    _autowrap_check,
    _patch_wrapped_functions,
    _Patcher,
    _wrapped_fns_to_patch,
    wrap,
)
from tshim.fx._patches import Patch, Patches
from tshim.fx.graph import Graph
from tshim.fx.graph_module import GraphModule
from tshim.fx.proxy import ParameterProxy, Proxy, Scope, TracerBase, find_proxies
from tshim.nn import Module, Parameter, Sequential
from tshim.utils import _pytree as pytree

__all__ = ["PH", "PHBase", "ProxyableClassMeta", "Tracer", "is_fx_tracing", "symbolic_trace", "wrap"]


class _Local(threading.local):
    tracer: Tracer | None = None


_local = _Local()


def is_fx_tracing() -> bool:
    """Whether this thread is inside `Tracer.trace`."""
    return _local.tracer is not None


is_fx_symbolic_tracing = is_fx_tracing


class PHBase:
    """In `concrete_args`, marks a leaf that stays an input."""

    def __repr__(self) -> str:
        return "PH"


PH = PHBase()


class ProxyableClassMeta(type):
    """The construction of such a class from proxies is recorded, and gives a proxy."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        for proxy in find_proxies((args, kwargs)):
            return proxy.tracer.create_proxy("call_function", cls, args, kwargs)
        return super().__call__(*args, **kwargs)


def _assert_is_none(value: Any, msg: str) -> None:
    _assert(value == None if isinstance(value, Proxy) else value is None, msg)  # noqa: E711


@contextlib.contextmanager
def _running(tracer: Tracer | None) -> Iterator[None]:
    outer, _local.tracer = _local.tracer, tracer
    try:
        yield
    finally:
        _local.tracer = outer


def _calling(original: Any) -> Any:
    def call(module: Module, /, *args: Any, **kwargs: Any) -> Any:
        tracer = _local.tracer
        if tracer is None:
            return original(module, *args, **kwargs)
        tracer._leaves.search(getattr(module.forward, "__globals__", {}))
        return tracer.call_module(module, module._call_impl, args, kwargs)

    return call


def _reading(original: Any) -> Any:
    def read(module: Module, name: str) -> Any:
        value, tracer = original(module, name), _local.tracer
        return value if tracer is None else tracer.getattr(name, value, tracer._attribute_proxies)

    return read


def _subscripting(original: Any) -> Any:
    """`__torch_function__` does not look inside slices, as in `table[: x.size(1)]`."""

    def subscript(tensor: Tensor, index: Any) -> Any:
        for proxy in find_proxies(index) if _local.tracer is not None else ():
            return proxy.tracer.create_proxy("call_method", "__getitem__", (tensor, index), {})
        return original(tensor, index)

    return subscript


def _patches() -> list[Patch]:
    return [(Module, "__call__", _calling), (Module, "__getattr__", _reading), (Tensor, "__getitem__", _subscripting)]


_PATCHES = Patches(_patches)
_orig_module_call, _orig_module_getattr = Module.__call__, Module.__getattr__


class Tracer(TracerBase):
    """The functions of `autowrap_modules`, and `autowrap_functions`, are recorded as if given to `wrap`."""

    root: Module

    def __init__(
        self,
        autowrap_modules: tuple[ModuleType, ...] = (math,),
        autowrap_functions: tuple[Callable[..., Any], ...] = (),
        param_shapes_constant: bool = False,
    ) -> None:
        super().__init__()
        public = (value for each in autowrap_modules for name, value in vars(each).items() if name[0] != "_")
        self._autowrap_function_ids = set(map(id, (*filter(callable, public), *autowrap_functions)))
        self._autowrap_search, self.param_shapes_constant = list(autowrap_modules), param_shapes_constant
        self.submodule_paths: dict[Module, str] | None = None
        self.tensor_attrs: dict[Tensor, str] = {}
        self.num_calls: collections.Counter[str] = collections.Counter()

    def is_leaf_module(self, m: Module, module_qualified_name: str) -> bool:
        """Whether calls of `m` are single nodes. Those of the built-in layers are."""
        return true_module(type(m)).startswith(("tshim.nn", "tshim.ao.nn")) and not isinstance(m, Sequential)

    def path_of_module(self, mod: Module) -> str:
        path = (self.submodule_paths or {module: name for name, module in self.root.named_modules()}).get(mod)
        if path is None:
            raise NameError("module is not installed as a submodule")
        return path

    def call_module(self, m: Module, forward: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Record a leaf, and trace through any other module."""
        path, outer = self.path_of_module(m), self.scope
        key = f"{path}@{self.num_calls[path]}" if self.num_calls[path] else path
        self.num_calls[path] += 1
        self.scope, self.module_stack[key] = Scope(path, type(m)), (path, type(m))
        try:
            if self.is_leaf_module(m, path):
                return self.create_proxy("call_module", path, args, kwargs)
            return forward(*args, **kwargs)
        finally:
            self.scope = outer
            del self.module_stack[key]

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: dict[str, Any]) -> Any:
        """What code gets for a module's parameter, buffer or child: for a parameter, a proxy."""
        is_parameter = isinstance(attr_val, Parameter)
        if not (is_parameter or (self.proxy_buffer_attributes and isinstance(attr_val, Tensor))):
            return attr_val
        if (path := self._registered_path(attr_val)) is None:
            return attr_val
        if path not in parameter_proxy_cache:
            options: dict[str, Any] = {}
            if self.param_shapes_constant:
                options["proxy_factory_fn"] = lambda node: ParameterProxy(self, node, path, attr_val)
            parameter_proxy_cache[path] = self.create_proxy("get_attr", path, (), {}, **options)
        return parameter_proxy_cache[path]

    def _registered_path(self, tensor: Tensor) -> str | None:
        members = itertools.chain(self.root.named_parameters(), self.root.named_buffers())
        return next((path for path, member in members if member is tensor), None)

    def get_fresh_qualname(self, prefix: str) -> str:
        """A name that the root has no attribute of."""
        return next(name for n in itertools.count() if not hasattr(self.root, name := f"{prefix}{n}"))

    def create_arg(self, a: Any) -> Any:
        """Tensors and modules become reads of attributes. A tensor that the root lacks is given to it."""
        if isinstance(a, Module):
            return self.create_node("get_attr", self.path_of_module(a), (), {})
        if isinstance(a, Tensor):
            path = self._registered_path(a) or self.tensor_attrs.get(a)
            if path is None and isinstance(a, Parameter):
                raise NameError("parameter is not a member of this module")
            if path is None:
                path = self.tensor_attrs[a] = self.get_fresh_qualname("_tensor_constant")
                setattr(self.root, path, a)
            return self.create_node("get_attr", path, (), {})
        if isinstance(a, tuple) and hasattr(a, "_fields"):
            return self.create_node("call_function", type(a), self.create_arg(tuple(a)), {})
        if isinstance(type(a), ProxyableClassMeta):
            setattr(self.root, path := self.get_fresh_qualname(f"_{type(a).__name__}_constant_"), a)
            return self.create_node("get_attr", path, (), {})
        return super().create_arg(a)

    def create_args_for_root(
        self, root_fn: Callable[..., Any], is_module: bool, concrete_args: Any = None
    ) -> tuple[Callable[..., Any], list[Any]]:
        """Add the placeholders. Gives a function to trace, and its arguments, all by position."""
        parameters = list(inspect.signature(root_fn).parameters.values())[is_module:]
        parameters.sort(key=lambda each: each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
        if isinstance(concrete_args, tuple):
            if len(concrete_args) != len(parameters):
                raise RuntimeError(f"Tracing expected {len(parameters)} arguments but got {len(concrete_args)}")
            concrete_args = {each.name: value for each, value in zip(parameters, concrete_args, strict=True)}
        values = [self._input(each, concrete_args or {}) for each in parameters]
        spec = pytree.tree_structure(tuple(values))
        nested = any(not child.is_leaf() for child in spec.children())
        names = [each.name for each in parameters]

        def call(*args: Any) -> Any:
            result = _call_by_name(root_fn, args[:is_module], parameters, args[is_module:])
            if not nested:
                return result
            leaves, out_spec = pytree.tree_flatten(result)
            self.graph.set_codegen(_PyTreeCodeGen(_PyTreeInfo(names, spec, out_spec)))
            return leaves

        return call, [self.root] * is_module + values

    def _input(self, parameter: inspect.Parameter, concrete: dict[str, Any]) -> Any:
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")  # type: ignore[call-overload]
        name, default = parameter.name, () if parameter.default is parameter.empty else (parameter.default,)
        if stars + name not in concrete and name not in concrete:
            hint = None if parameter.annotation in (parameter.empty, Any) or stars else parameter.annotation
            return self.create_proxy("placeholder", stars + name, default, {}, type_expr=hint)
        numbers = itertools.count(1)

        def fix(value: Any) -> Any:
            proxy = self.create_proxy("placeholder", f"{name}_{next(numbers)}", default, {})
            complaint = f"{name} has been specialized to have value {value} but got another value"
            if isinstance(value, PHBase):
                return proxy
            if value is None:
                self.create_proxy("call_function", _assert_is_none, (proxy, complaint), {}).node.meta["is_wrapped"] = (
                    True
                )
            elif type(value) in (bool, int, float, complex, str, tshim.dtype, tshim.device):
                _assert(proxy == value, complaint)
            else:
                warnings.warn(f"The traced module will not check that `{name}` keeps its value.", stacklevel=2)
            return value

        return pytree.tree_map(fix, concrete.get(name, concrete.get(stars + name)))

    def trace(self, root: Module | Callable[..., Any], concrete_args: Any = None) -> Graph:
        """The graph of a module or function. `concrete_args` gives the arguments whose values are fixed."""
        is_module = isinstance(root, Module)
        self.root = root if isinstance(root, Module) else Module()
        function = getattr(type(root), self.traced_func_name) if is_module else root
        if isinstance(function, property):
            function = _as_method(getattr(root, self.traced_func_name))
        self.graph = Graph(tracer_cls=type(self))
        self.submodule_paths = {module: path for path, module in self.root.named_modules()}
        self.tensor_attrs = {
            value: f"{path}.{name}".lstrip(".")
            for module, path in self.submodule_paths.items()
            for name, value in vars(module).items()
            if isinstance(value, Tensor)
        }
        self._attribute_proxies: dict[str, Any] = {}
        self._leaves = Leaves(self._autowrap_function_ids)
        call, args = self.create_args_for_root(function, is_module, concrete_args)
        with _PATCHES.applied(), _running(self), self._leaves as leaves:
            leaves.replace_marked()
            for namespace in (getattr(function, "__globals__", {}), *map(vars, self._autowrap_search)):
                leaves.search(namespace)
            result = self.create_arg(call(*args))
        returns = getattr(function, "__annotations__", {}).get("return")
        self.create_node("output", "output", (result,), {}, type_expr=None if returns is Any else returns)
        self.submodule_paths = None
        return self.graph


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    method: Any = functools.partial(lambda module, *args, **kwargs: function(*args, **kwargs))
    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    method.__signature__ = inspect.Signature([first, *inspect.signature(function).parameters.values()])
    return method


def _call_by_name(function: Any, head: Any, parameters: list[inspect.Parameter], values: Any) -> Any:
    """Call `function` with one value for each parameter. That of `*args` or `**kwargs` may be a single proxy."""
    pairs = list(zip(parameters, values, strict=True))
    variadic = [value for each, value in pairs if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    if variadic and inspect.isfunction(function) and not hasattr(function, "__wrapped__"):
        # No call can bind a proxy to `*args`, so run the same code with plain parameters in their place.
        code = function.__code__
        flags = code.co_flags & ~(inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        code = code.replace(co_argcount=len(head) + len(pairs), co_kwonlyargcount=0, co_flags=flags)
        return type(function)(code, function.__globals__, closure=function.__closure__)(*head, *values)
    positional = [value for each, value in pairs if each.kind <= each.POSITIONAL_OR_KEYWORD]
    keywords = {each.name: value for each, value in pairs if each.kind is each.KEYWORD_ONLY}
    return function(*head, *positional, **keywords)


def symbolic_trace(root: Module | Callable[..., Any], concrete_args: dict[str, Any] | None = None) -> GraphModule:
    """A module that does what `root` does, with its graph. `concrete_args` fixes arguments that code branches on."""
    tracer = Tracer()
    graph = tracer.trace(root, concrete_args)
    name = type(root).__name__ if isinstance(root, Module) else getattr(root, "__name__", type(root).__name__)
    return GraphModule(tracer.root, graph, name)
