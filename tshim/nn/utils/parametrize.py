"""Computing a module's tensor from other, unconstrained tensors each time that it is read."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any

import tshim
from tshim import Tensor
from tshim.nn.modules.container import ModuleDict, ModuleList
from tshim.nn.modules.module import Module
from tshim.nn.parameter import Parameter

_cache_enabled = 0
_cache: dict[tuple[int, str], Tensor] = {}


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Compute each parametrized tensor at most once within the block."""
    global _cache_enabled
    _cache_enabled += 1
    try:
        yield
    finally:
        _cache_enabled -= 1
        if not _cache_enabled:
            _cache.clear()


def _register(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _preimage(parametrization: Module, value: Any) -> Any:
    """Apply `right_inverse`, taking it as the identity where it is missing or not implemented."""
    if hasattr(parametrization, "right_inverse"):
        with contextlib.suppress(NotImplementedError), tshim.no_grad():
            return parametrization.right_inverse(value)
    return value


def _check_like(value: Any, reference: Tensor, source: str, shape: bool = True) -> None:
    if not isinstance(value, Tensor):
        raise ValueError(f"{source} must return a tensor. Got {type(value).__name__}.")
    for quality in ("dtype", "shape") if shape else ("dtype",):
        if (got := getattr(value, quality)) != (wanted := getattr(reference, quality)):
            raise ValueError(f"{source} may not change the {quality} of the tensor: it gave {got} for {wanted}")


def _rebind(tensor: Tensor, value: Tensor) -> None:
    """Give a tensor another's memory, keeping the object that optimizers know."""
    tensor.data = value.detach()


class ParametrizationList(ModuleList):
    """The parametrizations of one tensor, with their input: `original`, or `original0`, `original1` and so on."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("ParametrizationList requires one or more modules.")
        super().__init__(modules)
        before = value = original.detach()
        for parametrization in reversed(list(self)):
            value = _preimage(parametrization, value)
        if not isinstance(value, Tensor | Sequence):
            raise ValueError(f"'right_inverse' must return a Tensor or a Sequence of tensors, not {type(value)}")
        self.unsafe, self.is_tensor = unsafe, isinstance(value, Tensor)
        self.ntensors = 1 if self.is_tensor else len(value)
        if self.is_tensor:
            _check_like(value, before, "right_inverse", shape=False)
            _rebind(original, value)
            _register(self, "original", original)
        else:
            for name, part in zip(self._original_names(), value, strict=True):
                if not isinstance(part, Tensor):
                    raise ValueError(f"'right_inverse' must return only tensors, but {name} is a {type(part)}")
                part = Parameter(part) if isinstance(original, Parameter) else part
                _register(self, name, part.requires_grad_(original.requires_grad))
        if not unsafe:
            _check_like(self(), before, "A parametrization without unsafe=True")

    def _original_names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{index}" for index in range(self.ntensors)]

    def right_inverse(self, value: Any) -> None:
        """Set the originals so that the parametrized tensor becomes `value`."""
        for parametrization in reversed(list(self)):
            if not hasattr(parametrization, "right_inverse"):
                raise RuntimeError(
                    f"parametrization {type(parametrization).__name__} does not implement right_inverse."
                )
            with tshim.no_grad():
                value = parametrization.right_inverse(value)
        parts = [value] if self.is_tensor else value
        if not isinstance(parts, Sequence) or len(parts) != self.ntensors:
            raise ValueError(f"'right_inverse' must return a sequence of tensors of length {self.ntensors}")
        for name, part in zip(self._original_names(), parts, strict=True):
            _check_like(part, getattr(self, name), "right_inverse", shape=False)
            _rebind(getattr(self, name), part)

    def forward(self) -> Tensor:
        first, *rest = self
        value = first(*(getattr(self, name) for name in self._original_names()))
        for parametrization in rest:
            value = parametrization(value)
        return value


def _give_own_class(module: Module) -> None:
    """Properties live on classes, so a parametrized module needs a class to itself."""

    def refuse_pickling(self: Module) -> Any:
        raise RuntimeError("Serialization of parametrized modules is only supported through state_dict().")

    def deep_copy(self: Module, memo: dict[int, Any]) -> Module:
        kind = type(self)
        # The copy's class is separate too, or removing a parametrization from one would strip both.
        twin: Any = object.__new__(type(kind.__name__, kind.__bases__, dict(vars(kind))))
        memo[id(self)] = twin
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    members: dict[str, Any] = {"__getstate__": refuse_pickling}
    if not hasattr(module, "__deepcopy__"):
        members["__deepcopy__"] = deep_copy
    module.__class__ = type(f"Parametrized{type(module).__name__}", (type(module),), members)


def _property(name: str) -> property:
    def get(module: Module) -> Tensor:
        if not _cache_enabled:
            return module.parametrizations[name]()
        if (id(module), name) not in _cache:
            _cache[id(module), name] = module.parametrizations[name]()
        return _cache[id(module), name]

    return property(get, lambda module, value: module.parametrizations[name].right_inverse(value))


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether this tensor, or by default any of the module's, is parametrized."""
    table = getattr(module, "parametrizations", None)
    return isinstance(table, ModuleDict) and (len(table) > 0 if tensor_name is None else tensor_name in table)


def register_parametrization(
    module: Module, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> Module:
    """Make `module.tensor_name` return `parametrization` of what it returned before."""
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            current, source = getattr(module, tensor_name), "A parametrization without unsafe=True"
            value = parametrization(current)
            _check_like(value, current, source)
            _check_like(_preimage(parametrization, value), current, "right_inverse")
        module.parametrizations[tensor_name].append(parametrization).unsafe |= unsafe
        return module
    if tensor_name not in module._parameters and tensor_name not in module._buffers:
        raise ValueError(f"Module '{module}' does not have a parameter or buffer with name '{tensor_name}'")
    chain = ParametrizationList([parametrization], getattr(module, tensor_name), unsafe)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        _give_own_class(module)
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = chain
    setattr(type(module), tensor_name, _property(tensor_name))
    return module


def remove_parametrizations(module: Module, tensor_name: str, leave_parametrized: bool = True) -> Module:
    """Make the tensor an ordinary one again, holding its parametrized value or else its original."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"Module {module} does not have a parametrization on {tensor_name}")
    chain = module.parametrizations[tensor_name]
    if chain.is_tensor:
        tensor = chain.original
        if leave_parametrized:
            with tshim.no_grad():
                _rebind(tensor, getattr(module, tensor_name))
    elif leave_parametrized:
        tensor = getattr(module, tensor_name)
        tensor = Parameter(tensor) if tensor.requires_grad else tensor
    else:
        raise ValueError("Cannot leave unparametrized a tensor that is made from several originals")
    delattr(type(module), tensor_name)
    del module.parametrizations[tensor_name]
    _register(module, tensor_name, tensor)
    if not is_parametrized(module):
        del module.parametrizations
        module.__class__ = type(module).__bases__[0]
    return module


def type_before_parametrizations(module: Module) -> type:
    """Return the class that the module was built as."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def transfer_parametrizations_and_params(
    from_module: Module, to_module: Module, tensor_name: str | None = None
) -> Module:
    """Make one module share another's parametrizations and originals."""
    if not is_parametrized(from_module):
        return to_module
    for name in from_module.parametrizations if tensor_name is None else [tensor_name]:
        chain = from_module.parametrizations[name]
        if not hasattr(to_module, name):
            setattr(to_module, name, Parameter(getattr(from_module, name)))
        for parametrization in chain:
            register_parametrization(to_module, name, parametrization)
        for original in chain._original_names():
            setattr(to_module.parametrizations[name], original, getattr(chain, original))
    return to_module
