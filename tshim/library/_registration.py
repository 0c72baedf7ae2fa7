"""`Library`, and the functions that register one thing for an operator by its name."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from tshim import ops
from tshim._compat import extensions
from tshim._core.device import device
from tshim._registry.definitions import extension
from tshim.library import _backward, _operators
from tshim.library._operators import BACKWARD, CAST, EXPLICIT, IMPLICIT, KERNELS, VMAP, Kernel, key_of
from tshim.library._schema import FunctionSchema

_BACKENDS = {"CPU", "CUDA", "Meta", "XLA", "XPU", "MPS", "HPU", "IPU", "MTIA", "Lazy", "PrivateUse1"}
_KEYS = {prefix + name for name in _BACKENDS for prefix in ("", "Autograd", "Autocast", "Sparse", "Quantized")}
_KEYS |= {"Autograd", IMPLICIT, EXPLICIT, f"{EXPLICIT}NonFunctional"}


def _undo(steps: list[Callable[[], Any]]) -> None:
    while steps:
        steps.pop()()


class Library:
    """Operators and kernels in the namespace `ns`, which last as long as this object does."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind not in ("DEF", "IMPL", "FRAGMENT"):
            raise ValueError(f"the kind of a Library is DEF, IMPL or FRAGMENT, not {kind!r}")
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key
        self._steps: list[Callable[[], Any]] = []
        weakref.finalize(self, _undo, self._steps).atexit = False

    def __repr__(self) -> str:
        return f"Library(kind={self.kind}, ns={self.ns}, dispatch_key={self.dispatch_key})"

    def define(self, schema: str, alias_analysis: str = "", *, tags: Any = ()) -> str:
        """Declare an operator, as in `"scale(Tensor x, float k=2.) -> Tensor"`, and give its name."""
        if self.kind == "IMPL":
            raise RuntimeError("an IMPL library cannot define operators: use DEF or FRAGMENT")
        if alias_analysis not in ("", "FROM_SCHEMA", "CONSERVATIVE"):
            raise RuntimeError(f"Invalid alias_analysis type {alias_analysis}")
        parsed = FunctionSchema(self.ns, schema)
        _refuse_aten(parsed.name)
        overload = _operators.add(parsed, [tags] if isinstance(tags, ops.Tag) else tags or ())
        self._steps.append(functools.partial(_operators.remove, overload))
        return parsed.name.partition("::")[2]

    def impl(
        self,
        op_name: Any,
        fn: Kernel,
        dispatch_key: str = "",
        *,
        with_keyset: bool = False,
        allow_override: bool = True,
    ) -> None:
        """Give an operator its kernel for one dispatch key. With no key, it is differentiated through."""
        if not callable(fn):
            raise TypeError(f"a kernel must be callable, not a {type(fn).__name__}")
        name = f"{self.ns}::{op_name}" if isinstance(op_name, str) and "::" not in op_name else name_of(op_name)
        key = dispatch_key or self.dispatch_key or IMPLICIT
        if with_keyset or key not in _KEYS:
            feature = "with_keyset=True" if with_keyset else f"the dispatch key {key!r}"
            raise NotImplementedError(f"a kernel for {feature} is not implemented in tshim")
        # A package's rules for shapes and autocast say what tshim's definition does already.
        if not key.startswith(("Meta", "Autocast")) and _is_defined_by_tshim(name):
            raise NotImplementedError(f"replacing the {key} kernel of {name} is not implemented in tshim")
        if KERNELS[name][key] and not allow_override:
            raise RuntimeError(f"{name} already has a kernel for the {key} dispatch key")
        self._add(name, key, fn)

    def _add(self, name: str, key: str, value: Any) -> None:
        _refuse_aten(name)
        KERNELS[name][key].append(value)
        self._steps.append(functools.partial(KERNELS[name][key].remove, value))

    def _register_fake(self, op_name: str, fn: Kernel, _stacklevel: int = 1, *, allow_override: bool = True) -> None:
        self.impl(op_name, fn, "Meta", allow_override=allow_override)

    def _destroy(self) -> None:
        """Take back all that was registered through this library."""
        _undo(self._steps)


def _refuse_aten(name: str) -> None:
    if name.startswith("aten::"):
        raise NotImplementedError(f"defining or replacing {name} is not implemented in tshim: use another namespace")


def name_of(op: Any) -> str:
    """`namespace::name`, for that string, an overload, or what `custom_op` returns."""
    name = op if isinstance(op, str) else op.name() if isinstance(op, ops.OpOverload) else getattr(op, "_qualname", "")
    if name.count("::") != 1:
        raise ValueError(f"expected an operator's overload, or a name of the form 'namespace::name', but got {op!r}")
    return name.removesuffix(".default")


def _is_compiled(name: str) -> bool:
    """Whether the operator is a compiled extension's. It raises, or tshim defines it along with its derivative."""
    namespace, _, rest = name.partition("::")
    found = getattr(getattr(ops, namespace), rest.partition(".")[0], None)
    return isinstance(found, extensions.CompiledOperator) or _is_defined_by_tshim(name)


def _is_defined_by_tshim(name: str) -> bool:
    namespace, _, base = name.partition("::")
    return namespace in extensions.served and extension(namespace, base) is not None


# The operators made by `custom_op`, which take their registrations themselves.
CUSTOM_OPS: dict[str, Any] = {}


@functools.cache
def _lasting(namespace: str) -> Library:
    return Library(namespace, "FRAGMENT")


def _library(name: str, lib: Library | None) -> Library:
    if name in CUSTOM_OPS:
        return CUSTOM_OPS[name]._lib  # type: ignore[no-any-return]
    return lib or _lasting(name.partition("::")[0])


def now_or_later(register: Callable[[Kernel], Any], func: Kernel | None) -> Any:
    """Register `func`, or without one give a decorator that does."""

    def decorate(function: Kernel) -> Kernel:
        register(function)
        return function

    return decorate if func is None else decorate(func)


def define(qualname: Any, schema: str, *, lib: Library | None = None, tags: Any = ()) -> Any:
    """Declare `namespace::name`, with a schema that starts at its opening bracket."""
    if isinstance(qualname, Library):
        return lambda func: impl(qualname, qualname.define(schema, tags=tags))(func)
    if not schema.lstrip().startswith("("):
        raise ValueError(f"the schema must look like '(Tensor x) -> Tensor', without a name, but it is {schema!r}")
    _library(name_of(qualname), lib).define(qualname + schema, tags=tags)
    return None


def impl(qualname: Any, types: Any, func: Any = None, *, lib: Library | None = None) -> Any:
    """Give an operator its kernel for some types of device or dispatch keys. "default" stands for every device."""
    if isinstance(qualname, Library):
        return now_or_later(lambda kernel: qualname.impl(types, kernel, func or ""), None)
    name, types = name_of(qualname), [types] if isinstance(types, str) else types
    keys = [EXPLICIT if each == "default" else each if each in _KEYS else key_of(device(each).type) for each in types]

    def register(kernel: Kernel) -> None:
        for key in keys:
            _library(name, lib).impl(name, kernel, key)

    return now_or_later(register, func)


def register_kernel(
    op: Any, device_types: str | Sequence[str] | None, func: Kernel | None = None, /, *, lib: Library | None = None
) -> Any:
    """`impl` for any kind of custom operator. None stands for every device."""
    if name_of(op) in CUSTOM_OPS:
        return CUSTOM_OPS[name_of(op)].register_kernel(device_types, func)
    return impl(op, device_types or "default", func, lib=lib)


def register_fake(
    op: Any,
    func: Kernel | None = None,
    /,
    *,
    lib: Library | None = None,
    _stacklevel: int = 1,
    allow_override: bool = True,
) -> Any:
    """Give an operator the function that makes its results on the `meta` device."""
    name = name_of(op)
    return now_or_later(lambda fake: _library(name, lib).impl(name, fake, "Meta", allow_override=allow_override), func)


def register_autograd(
    op: Any, backward: Kernel, /, *, setup_context: Kernel | None = None, lib: Library | None = None
) -> None:
    """`setup_context(ctx, inputs, output)` runs after the operator, and `backward(ctx, *grads)` is its derivative."""
    name = name_of(op)
    if _is_compiled(name):
        return
    schema = _operators.find(name)._schema
    if schema.is_mutable or not schema.returns:
        raise RuntimeError(f"Cannot register autograd formula for non-functional operator {schema}")
    if any(each.keyword_only and each.type == "Tensor" for each in schema.arguments):
        raise NotImplementedError(f"a backward function cannot serve keyword-only tensors: {schema}")
    _library(name, lib)._add(name, BACKWARD, _backward.recorder(name, backward, setup_context))


def register_vmap(op: Any, func: Kernel | None = None, /, *, lib: Library | None = None) -> Any:
    """Under `vmap`, `func(info, in_dims, *args)` gets whole batches, and returns the results and their `out_dims`."""
    name = name_of(op)
    return now_or_later(lambda rule: _library(name, lib)._add(name, VMAP, rule), func)


def register_autocast(op: Any, device_type: str, cast_inputs: Any, /, *, lib: Library | None = None) -> None:
    """Under autocast, the operator's floating-point tensors become `cast_inputs`, and it runs outside the region."""
    name = name_of(op)
    _library(name, lib)._add(name, f"{CAST} for {device(device_type).type}", cast_inputs)
