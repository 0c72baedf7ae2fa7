"""Calling a module: `forward`, with hooks around it."""

import warnings
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from tshim._core.packages import upward
from tshim.nn.modules._module import global_hooks
from tshim.nn.modules._module.backward_hooks import BackwardHooks, hook_last_operator
from tshim.nn.modules._module.global_hooks import (
    Hook,
    _global_backward_hooks,
    _global_backward_pre_hooks,
    _global_forward_hooks,
    _global_forward_hooks_always_called,
    _global_forward_hooks_with_kwargs,
    _global_forward_pre_hooks,
)
from tshim.nn.modules._module.members import Members
from tshim.utils.hooks import RemovableHandle, add_hook


def _forward_unimplemented(self: Any, *input: Any) -> Any:
    """Compute the module's output. Subclasses define this; callers call the module itself, so that hooks run."""
    raise NotImplementedError(f'Module [{type(self).__name__}] is missing the required "forward" function')


class _HookedCall:
    """One call of a module that has hooks. Keeps its progress, for the hooks that must run after a failure."""

    def __init__(self, module: "Calling", args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.module, self.args, self.kwargs = module, args, kwargs
        self.result: Any = None
        self.started: set[int] = set()

    def run(self) -> Any:
        module = self.module
        full_hooks, older_hooks = module._get_backward_hooks()
        pre_hooks = module._get_backward_pre_hooks()
        backward = BackwardHooks(module, full_hooks, pre_hooks) if full_hooks or pre_hooks else None
        try:
            for key, hook in (_global_forward_pre_hooks | module._forward_pre_hooks).items():
                self._before(key, hook)
            if backward:
                self.args = backward.mark_inputs(self.args)
            self.result = module.forward(*self.args, **self.kwargs)
            for key, hook in (_global_forward_hooks | module._forward_hooks).items():
                self._after(key, hook)
        except Exception:
            self._after_failure()
            raise
        result = backward.mark_outputs(self.result) if backward else self.result
        if older_hooks:
            hook_last_operator(module, older_hooks, result)
        return result

    def _before(self, key: int, hook: Hook) -> None:
        if key not in self.module._forward_pre_hooks_with_kwargs:
            if (args := hook(self.module, self.args)) is not None:
                self.args = args if isinstance(args, tuple) else (args,)
        elif (both := hook(self.module, self.args, self.kwargs)) is not None:
            if not isinstance(both, tuple) or len(both) != 2:
                raise RuntimeError(f"forward pre-hook must return None or a tuple of (args, kwargs), got {both}")
            self.args, self.kwargs = both

    def _after(self, key: int, hook: Hook) -> None:
        self.started.add(key)
        with_kwargs = key in self.module._forward_hooks_with_kwargs or key in _global_forward_hooks_with_kwargs
        inputs = (self.args, self.kwargs) if with_kwargs else (self.args,)
        if (result := hook(self.module, *inputs, self.result)) is not None:
            self.result = result

    def _after_failure(self) -> None:
        always = _global_forward_hooks_always_called | self.module._forward_hooks_always_called
        for key, hook in (_global_forward_hooks | self.module._forward_hooks).items():
            if key in always and key not in self.started:
                try:
                    self._after(key, hook)
                except Exception as error:
                    warnings.warn(f"An always_call hook also failed, and was silenced: {error}", stacklevel=2)


class Calling(Members):
    """Runs global hooks first, then the module's own, each in the order of registration."""

    forward: Callable[..., Any] = _forward_unimplemented
    _compiled_call_impl: Callable[..., Any] | None = None
    _forward_pre_hooks: OrderedDict[int, Hook]
    _forward_pre_hooks_with_kwargs: OrderedDict[int, bool]
    _forward_hooks: OrderedDict[int, Hook]
    _forward_hooks_with_kwargs: OrderedDict[int, bool]
    _forward_hooks_always_called: OrderedDict[int, bool]
    _backward_pre_hooks: OrderedDict[int, Hook]
    _backward_hooks: OrderedDict[int, Hook]
    _is_full_backward_hook: bool | None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._compiled_call_impl is not None:
            return self._compiled_call_impl(*args, **kwargs)
        if (
            self._forward_pre_hooks
            or self._forward_hooks
            or self._backward_pre_hooks
            or self._backward_hooks
            or _global_forward_pre_hooks
            or _global_forward_hooks
            or _global_backward_pre_hooks
            or _global_backward_hooks
        ):
            return self._call_impl(*args, **kwargs)
        return self.forward(*args, **kwargs)

    _wrapped_call_impl = __call__

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        return _HookedCall(self, args, kwargs).run()

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Make later calls of this module go through `tshim.compile`, which takes these arguments."""
        self._compiled_call_impl = upward.compile(self._call_impl, *args, **kwargs)

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args[, kwargs])` before `forward`; a result replaces the arguments."""
        return add_hook(
            self._forward_pre_hooks, hook, (self._forward_pre_hooks_with_kwargs, with_kwargs), prepend=prepend
        )

    def register_forward_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after each `forward`. Return a handle whose `remove()` ends that.

        Args:
            hook: If it returns anything but None, that replaces the output.
            prepend: Run it before this module's other forward hooks.
            with_kwargs: Call it as `hook(module, args, kwargs, output)`.
            always_call: Run it even if `forward` raises.

        Example:
            >>> import tshim as torch
            >>> layer = torch.nn.Linear(3, 4)
            >>> handle = layer.register_forward_hook(lambda module, args, output: print(output.shape))
            >>> y = layer(torch.ones(2, 3))
            torch.Size([2, 4])
            >>> handle.remove()
        """
        options = (self._forward_hooks_with_kwargs, with_kwargs), (self._forward_hooks_always_called, always_call)
        return add_hook(self._forward_hooks, hook, *options, prepend=prepend)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` when the outputs' gradients arrive; a result replaces them."""
        return add_hook(self._backward_pre_hooks, hook, prepend=prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` when the inputs' gradients are ready; a result replaces them."""
        return self._add_backward_hook(hook, full=True, prepend=prepend)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """Add a hook of the older kind, which sees the gradients of the module's last operator only."""
        return self._add_backward_hook(hook, full=False, prepend=False)

    def _add_backward_hook(self, hook: Hook, full: bool, prepend: bool) -> RemovableHandle:
        if self._is_full_backward_hook is (not full):
            raise RuntimeError("Cannot use both regular backward hooks and full backward hooks on one Module")
        self._is_full_backward_hook = full
        return add_hook(self._backward_hooks, hook, prepend=prepend)

    def _get_backward_hooks(self) -> tuple[list[Hook], list[Hook]]:
        """Return the full hooks, and those of the older kind."""
        full: list[Hook] = []
        older: list[Hook] = []
        (full if global_hooks._global_is_full_backward_hook else older).extend(_global_backward_hooks.values())
        (full if self._is_full_backward_hook else older).extend(self._backward_hooks.values())
        return full, older

    def _get_backward_pre_hooks(self) -> list[Hook]:
        return [*_global_backward_pre_hooks.values(), *self._backward_pre_hooks.values()]
