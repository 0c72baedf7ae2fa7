"""The tensors that a module registers: parameters, buffers, and the placeholders of lazy modules."""

import copy
from typing import Any

import tshim
from tshim._core.naming import TorchNamed
from tshim._core.tensor import Tensor
from tshim._dispatch.overrides import disabled, switched_off
from tshim._execute.padding.history import note_widths
from tshim._registry.leaves import PLAIN_TENSORS
from tshim._utils import reduce_parameter


class _ParameterMeta(TorchNamed):
    def __instancecheck__(cls, instance: Any) -> bool:
        marked = cls is Parameter and isinstance(instance, Tensor) and getattr(instance, "_is_param", False)
        return marked or super().__instancecheck__(instance)


class Parameter(Tensor, metaclass=_ParameterMeta):
    """A leaf tensor that a module registers when it is assigned to one of its attributes.

    Optimizers then get it from `parameters()`, and it is saved in `state_dict()`. A plain tensor attribute is neither.

    Args:
        data: The values, whose memory it shares. None gives an empty tensor.
        requires_grad: False freezes it.

    Example:
        >>> import tshim as torch
        >>> layer = torch.nn.Module()
        >>> layer.gain = torch.nn.Parameter(torch.ones(2))
        >>> list(layer.state_dict()), layer.gain.requires_grad
        (['gain'], True)
    """

    __slots__ = ()
    _prints_as_tensor = True
    __torch_function__ = staticmethod(disabled)

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Any:
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"a Parameter is made from a Tensor, not {type(data).__name__}")
        if data is not None and type(data) not in (Tensor, Parameter):
            if type(kept := data.detach()) is type(data):
                kept._is_param = True  # it keeps its class, and `isinstance` counts it as a Parameter
                return note_widths(kept.requires_grad_(requires_grad))
            if not issubclass(type(data), Parameter):
                raise RuntimeError(
                    f"a Parameter can be made from a {type(data).__name__} only if its detach() gives one too, "
                    f"but that gave a {type(kept).__name__}"
                )
        return note_widths(Tensor._make_subclass(cls, Tensor() if data is None else data, requires_grad))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        twin = memo[id(self)] = note_widths(
            Tensor._make_subclass(type(self), self.detach().clone(), self.requires_grad)
        )
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        return reduce_parameter(self)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


PLAIN_TENSORS.add(Parameter)


class _BufferMeta(TorchNamed):
    def __instancecheck__(cls, instance: Any) -> bool:
        marked = cls is Buffer and isinstance(instance, Tensor) and getattr(instance, "_is_buffer", False)
        return marked or super().__instancecheck__(instance)


class Buffer(Tensor, metaclass=_BufferMeta):
    """Returns a marked plain tensor on the same memory, which `isinstance` counts as a Buffer."""

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        source = tshim.empty(0) if data is None else data
        buffer = source.detach().requires_grad_(source.requires_grad)
        buffer.persistent, buffer._is_buffer = persistent, True
        return buffer


# What can be asked of a tensor, or done to it, without knowing its shape.
_SHAPELESS = {"__get__", "__set__", "__hash__", "size", "is_complex", "is_floating_point", "get_device", "copy_"}
_SHAPELESS |= {"to", "cpu", "cuda", "half", "float", "double", "char", "short", "int", "long"}


class UninitializedTensorMixin:
    """Refuses to compute until `materialize` turns the object, in place, into an ordinary tensor."""

    __slots__ = ()
    cls_to_become: Any

    def materialize(self: Any, shape: Any, device: Any = None, dtype: Any = None) -> None:
        """Allocate memory of this shape, keeping the placeholder's device and dtype unless given others."""
        device, dtype = self.device if device is None else device, self.dtype if dtype is None else dtype
        self.__class__ = self.cls_to_become
        self.data = tshim.empty(shape, device=device, dtype=dtype)
        note_widths(self)

    @property
    def shape(self) -> Any:
        raise RuntimeError("Can't access the shape of an uninitialized parameter or buffer: call the module first")

    def share_memory_(self) -> Any:
        raise RuntimeError("Can't share memory on an uninitialized parameter or buffer: call the module first")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        return type(self), (self.requires_grad, self.device, self.dtype)

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        return memo.setdefault(id(self), type(self)(self.requires_grad, self.device, self.dtype))

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", None) not in _SHAPELESS:
            raise ValueError(
                f"Attempted to use an uninitialized parameter in {func}. "
                "Call the lazy module on a sample batch first, so that it can infer its shapes."
            )
        with switched_off():
            return func(*args, **(kwargs or {}))


def _placeholder(cls: type[Tensor], requires_grad: bool, device: Any, dtype: Any) -> Any:
    with switched_off():
        return Tensor._make_subclass(cls, tshim.empty(0, device=device, dtype=dtype), requires_grad)


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter whose shape is not known yet."""

    __slots__ = ()
    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> Any:
        return _placeholder(cls, requires_grad, device, dtype)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """`__new__` has done everything."""


class UninitializedBuffer(UninitializedTensorMixin, Tensor):
    """A buffer whose shape is not known yet."""

    __slots__ = ()
    cls_to_become = Tensor

    def __new__(
        cls, requires_grad: bool = False, device: Any = None, dtype: Any = None, persistent: bool = True
    ) -> Any:
        buffer = _placeholder(cls, requires_grad, device, dtype)
        buffer.persistent, buffer._is_buffer = persistent, True
        return buffer

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """`__new__` has done everything."""


def is_lazy(param: Any) -> bool:
    """Whether this is a placeholder."""
    return isinstance(param, UninitializedTensorMixin)
