"""`Module`, assembled from the parts in `_module`."""

from typing import Any

from tshim.nn.modules._module.calling import Calling, _forward_unimplemented  # noqa: F401
from tshim.nn.modules._module.conversion import Conversion
from tshim.nn.modules._module.global_hooks import (  # noqa: F401
    _global_backward_hooks,
    _global_backward_pre_hooks,
    _global_buffer_registration_hooks,
    _global_forward_hooks,
    _global_forward_hooks_always_called,
    _global_forward_hooks_with_kwargs,
    _global_forward_pre_hooks,
    _global_module_registration_hooks,
    _global_parameter_registration_hooks,
    _has_any_global_hook,
    register_module_backward_hook,
    register_module_buffer_registration_hook,
    register_module_forward_hook,
    register_module_forward_pre_hook,
    register_module_full_backward_hook,
    register_module_full_backward_pre_hook,
    register_module_module_registration_hook,
    register_module_parameter_registration_hook,
)
from tshim.nn.modules._module.state import _EXTRA_STATE_KEY_SUFFIX, State, _IncompatibleKeys, _WrappedHook  # noqa: F401


def _addindent(s_: str, numSpaces: int) -> str:
    """Indent every line but the first."""
    return s_.replace("\n", "\n" + " " * numSpaces)


def _block(name: str, lines: list[str]) -> str:
    """Put lines, indented, between `name(` and `)`."""
    return _addindent("\n".join([f"{name}(", *lines]), 2) + "\n)"


class Module(Calling, State, Conversion):
    """The base of all layers and models: assign parameters and other modules as attributes, and define `forward`.

    Call `super().__init__()` before assigning any. What is assigned is then found by `parameters`, `state_dict`, `to`
    and `train`. A plain list or dict hides its modules: use `ModuleList` or `ModuleDict`. Call the module itself and
    not its `forward`, or hooks are skipped.

    Example:
        >>> import tshim as torch
        >>> class Residual(torch.nn.Module):
        ...     def __init__(self, width):
        ...         super().__init__()
        ...         self.inner = torch.nn.Linear(width, width)
        ...     def forward(self, x):
        ...         return x + self.inner(x)
        >>> model = Residual(3)
        >>> [name for name, _ in model.named_parameters()]
        ['inner.weight', 'inner.bias']
        >>> model(torch.ones(2, 3)).shape
        torch.Size([2, 3])
    """

    dump_patches = False

    # These two are not inherited, so that `super(Module, self).__setattr__` sets a plain attribute, as in PyTorch.
    def __setattr__(self, name: str, value: Any) -> None:
        self._set_member(name, value)

    def __delattr__(self, name: str) -> None:
        self._delete_member(name)

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """Override to show this module's settings in its repr."""
        return ""

    def __repr__(self) -> str:
        settings = self.extra_repr()
        if not self._modules and "\n" not in settings:
            return f"{self._get_name()}({settings})"
        children = [f"({name}): {child!r}" for name, child in self._modules.items()]
        return _block(self._get_name(), [settings, *children] if settings else children)
