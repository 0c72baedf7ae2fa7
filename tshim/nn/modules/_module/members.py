"""A module's own parameters, buffers and children, and the attribute syntax that reaches them."""

from __future__ import annotations

from collections import OrderedDict
from typing import TYPE_CHECKING, Any, ClassVar

from tshim import Tensor
from tshim.nn.modules._module import global_hooks
from tshim.nn.parameter import Parameter

if TYPE_CHECKING:
    from tshim.nn.modules.module import Module

_HOOK_TABLES = (
    "_backward_pre_hooks",
    "_backward_hooks",
    "_forward_hooks",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
    "_forward_pre_hooks",
    "_forward_pre_hooks_with_kwargs",
    "_state_dict_hooks",
    "_state_dict_pre_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)


def _fresh_state() -> dict[str, Any]:
    """The instance attributes of an empty module. Pickles and libraries depend on these names."""
    return {
        "training": True,
        "_parameters": {},
        "_buffers": {},
        "_non_persistent_buffers_set": set(),
        "_is_full_backward_hook": None,
        **{name: OrderedDict() for name in _HOOK_TABLES},
        "_modules": {},
    }


def _table(module: Members, table: str, kind: str) -> dict[str, Any]:
    if table not in module.__dict__:
        raise AttributeError(f"cannot assign {kind} before Module.__init__() call: call super().__init__() first")
    return module.__dict__[table]


def _check_name(module: Members, table: dict[str, Any], kind: str, name: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f"{kind} name should be a string, not {type(name).__name__}")
    if "." in name:
        raise KeyError(f'{kind} name can\'t contain ".", got: {name}')
    if not name:
        raise KeyError(f'{kind} name can\'t be empty string ""')
    if name not in table and hasattr(module, name):
        raise KeyError(f"attribute '{name}' already exists")


def _check_value(value: object, expected: type, kind: str, name: str) -> None:
    if value is not None and not isinstance(value, expected):
        raise TypeError(f"cannot assign '{type(value).__name__}' as {kind} '{name}': it takes a {kind} or None")


def _through_hooks(hooks: dict[int, Any], module: Members, name: str, value: Any) -> Any:
    for hook in hooks.values():
        if (replacement := hook(module, name, value)) is not None:
            value = replacement
    return value


def _forget(module: Members, name: str, *, keep: str) -> None:
    """Free a name that is changing kind. Within its own table it stays, so that it keeps its position."""
    state = module.__dict__
    state.pop(name, None)
    for table in ("_parameters", "_buffers", "_modules"):
        if table != keep:
            state[table].pop(name, None)
    state["_non_persistent_buffers_set"].discard(name)


class Members:
    """Keeps parameters, buffers and children in three dicts, and lets attribute access see through them."""

    call_super_init = False
    # Attributes that the pickles of old PyTorch releases lack, with the values that those releases acted on.
    _added_later: ClassVar[dict[str, Any]] = {}
    training: bool
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if not self.call_super_init and (args or kwargs):
            problem = f"got an unexpected keyword argument '{next(iter(kwargs))}'" if kwargs else "takes no arguments"
            raise TypeError(f"{type(self).__name__}.__init__() {problem}")
        self.__dict__.update(_fresh_state())
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None reserves the name and stays out of `parameters()` and the state dict."""
        table = _table(self, "_parameters", "parameter")
        _check_name(self, table, "parameter", name)
        _check_value(param, Parameter, "parameter", name)
        if param is not None:
            if param.grad_fn is not None:
                raise ValueError(f"Cannot assign non-leaf Tensor to parameter '{name}': compute it in forward()")
            param = _through_hooks(global_hooks._global_parameter_registration_hooks, self, name, param)
        table[name] = param

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that moves with the module but is not trained, such as a mask or a running mean.

        Args:
            name: The attribute that it becomes.
            tensor: Its value. None reserves the name.
            persistent: Whether `state_dict()` includes it.

        Example:
            >>> import tshim as torch
            >>> layer = torch.nn.Module()
            >>> layer.register_buffer("mask", torch.ones(2))
            >>> list(layer.state_dict()), list(layer.parameters())
            (['mask'], [])
        """
        table = _table(self, "_buffers", "buffer")
        _check_name(self, table, "buffer", name)
        _check_value(tensor, Tensor, "buffer", name)
        table[name] = _through_hooks(global_hooks._global_buffer_registration_hooks, self, name, tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child."""
        if module is not None and not isinstance(module, Members):
            raise TypeError(f"{type(module).__name__} is not a Module subclass")
        table = _table(self, "_modules", "module")
        _check_name(self, table, "module", name)
        table[name] = _through_hooks(global_hooks._global_module_registration_hooks, self, name, module)

    def register_module(self, name: str, module: Module | None) -> None:
        """Add a child, as `add_module` does."""
        self.add_module(name, module)

    def __getattr__(self, name: str) -> Any:
        state = self.__dict__
        try:
            if name in state["_parameters"]:
                return state["_parameters"][name]
            if name in state["_modules"]:
                return state["_modules"][name]
            return state["_buffers"][name]
        except KeyError:
            pass
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    def _set_member(self, name: str, value: Any) -> None:
        state = self.__dict__
        if isinstance(value, Parameter):
            _table(self, "_parameters", "parameters")
            _forget(self, name, keep="_parameters")
            self.register_parameter(name, value)
        elif name in state.get("_parameters", ()):
            self.register_parameter(name, value)
        elif isinstance(value, Members) or name in state.get("_modules", ()):
            table = _table(self, "_modules", "module")
            _check_value(value, Members, "child module", name)
            _forget(self, name, keep="_modules")
            table[name] = _through_hooks(global_hooks._global_module_registration_hooks, self, name, value)
        elif isinstance(value, Tensor) and getattr(value, "_is_buffer", False):
            self.register_buffer(name, value, value.persistent)  # type: ignore[attr-defined]
        elif name in state.get("_buffers", ()):
            if name in self._non_persistent_buffers_set:
                self.register_buffer(name, value, False)
            else:  # some subclasses override register_buffer with only two arguments
                self.register_buffer(name, value)
        else:
            super().__setattr__(name, value)

    def _delete_member(self, name: str) -> None:
        for table in (self._parameters, self._buffers, self._modules):
            if name in table:
                del table[name]
                self._non_persistent_buffers_set.discard(name)
                return
        super().__delattr__(name)

    def __dir__(self) -> list[str]:
        names = [*dir(type(self)), *self.__dict__, *self._parameters, *self._buffers, *self._modules]
        return sorted(name for name in names if not name[0].isdigit())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_compiled_call_impl"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = self.__dict__
        own.update(_fresh_state() | own | state)  # old pickles lack some of the hook dicts
        for name, value in self._added_later.items():
            if not any(name in table for table in (own, self._parameters, self._buffers, self._modules)):
                own[name] = value
