"""The base of all optimizers: parameter groups, state and hooks."""

import copy
import functools
import warnings
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import tshim
from tshim import Tensor
from tshim._execute import queue
from tshim._parallel.sharding import moves
from tshim.autograd.profiler import _range_if_profiling
from tshim.optim._helpers import *  # noqa: F403
from tshim.utils._foreach_utils import _group_tensors_by_device_and_dtype
from tshim.utils.hooks import RemovableHandle, add_hook

__all__ = ["Optimizer", "register_optimizer_step_post_hook", "register_optimizer_step_pre_hook"]

Group: TypeAlias = dict[str, Any]
StateDict: TypeAlias = dict[str, Any]
ParamsT: TypeAlias = Iterable[Tensor] | Iterable[Group] | Iterable[tuple[str, Tensor]]
Hook: TypeAlias = Callable[..., Any]

_global_optimizer_pre_hooks: OrderedDict[int, Hook] = OrderedDict()
_global_optimizer_post_hooks: OrderedDict[int, Hook] = OrderedDict()
# For the schedulers' warning. As an attribute, this would be state that makes a compiled step trace twice.
not_stepped: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_HOOK_TABLES = [
    f"_optimizer_{event}_{when}_hooks"
    for event in ("step", "state_dict", "load_state_dict")
    for when in ("pre", "post")
]


class _RequiredParameter:
    def __repr__(self) -> str:
        return "<required parameter>"


# As a default: each parameter group must give this option itself.
required = _RequiredParameter()


def register_optimizer_step_pre_hook(hook: Hook) -> RemovableHandle:
    """Like `Optimizer.register_step_pre_hook`, for every optimizer."""
    return add_hook(_global_optimizer_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: Hook) -> RemovableHandle:
    """Like `Optimizer.register_step_post_hook`, for every optimizer."""
    return add_hook(_global_optimizer_post_hooks, hook)


def place_of_counters(param: Tensor, group: Group) -> tshim.device:
    """Where `step` is kept: on the CPU, as in PyTorch, unless the group is fused or capturable."""
    return param.device if group.get("fused") or group.get("capturable") or param.is_meta else tshim.device("cpu")


class Optimizer:
    """Holds groups of parameters with their options, and `state` for each parameter. A subclass defines `step`."""

    OptimizerPreHook = OptimizerPostHook = Hook
    _group_tensors_by_device_and_dtype = staticmethod(_group_tensors_by_device_and_dtype)

    _optimizer_step_pre_hooks: OrderedDict[int, Hook]
    _optimizer_step_post_hooks: OrderedDict[int, Hook]
    _optimizer_state_dict_pre_hooks: OrderedDict[int, Hook]
    _optimizer_state_dict_post_hooks: OrderedDict[int, Hook]
    _optimizer_load_state_dict_pre_hooks: OrderedDict[int, Hook]
    _optimizer_load_state_dict_post_hooks: OrderedDict[int, Hook]

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("params should be an iterable of Tensors or dicts, but got a Tensor: put it in a list")
        self.defaults = defaults
        self.state: defaultdict[Any, Any] = defaultdict(dict)
        self.param_groups: list[Group] = []
        self._install_hooks()
        not_stepped[id(self)] = self
        given: list[Any] = list(params)
        if not given:
            raise ValueError("optimizer got an empty parameter list")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def _install_hooks(self) -> None:
        for name in _HOOK_TABLES:
            vars(self).setdefault(name, OrderedDict())
        self._patch_step_function()

    def _patch_step_function(self) -> None:
        cls: Any = type(self)
        if not getattr(cls.step, "hooked", False):
            cls.step = self.profile_hook_step(cls.step)
            cls.step.hooked = True

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("defaults", "state", "param_groups")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._install_hooks()

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for index, group in enumerate(self.param_groups):
            lines += [""] * bool(index) + [f"Parameter Group {index}"]
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])

    def add_param_group(self, param_group: Group) -> None:
        """Add a dict of "params" and options. The options that it leaves out are filled in from the defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(f"param_group must be a dict, but got {type(param_group)}")
        params, names = _named_parameters(param_group["params"])
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"optimizer can only optimize Tensors, but one of the params is {type(param).__name__}")
            if not (param.is_leaf or param.retains_grad or self.defaults.get("differentiable")):
                raise ValueError("can't optimize a non-leaf Tensor: call .detach().requires_grad_() on it first")
        for name, default in self.defaults.items():
            if default is required and name not in param_group:
                raise ValueError(f"this parameter group lacks the required optimization parameter {name}")
        if self.param_groups and bool(names or "param_names" in param_group) != ("param_names" in self.param_groups[0]):
            raise ValueError("all optimizer param groups should be with/without names, but these are mixed")
        identities = set(map(id, params))
        if len(identities) < len(params):
            warnings.warn("optimizer contains a parameter group with duplicate parameters", stacklevel=3)
        if any(id(param) in identities for group in self.param_groups for param in group["params"]):
            raise ValueError("some parameters appear in more than one parameter group")
        param_group.update({"params": params, "param_names": names} if names else {"params": params})
        param_group.update({name: value for name, value in self.defaults.items() if name not in param_group})
        self.param_groups.append(param_group)

    def _accelerator_graph_capture_health_check(self) -> None:
        """Subclasses call this before a step. There are no CUDA graphs, so no capture can be under way."""

    _cuda_graph_capture_health_check = _accelerator_graph_capture_health_check

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradients of this optimizer's parameters. Otherwise the next `backward()` adds to them.

        Args:
            set_to_none: If True, each `.grad` becomes None, and `step` passes over a parameter that gets no new one. If
                False, they are filled with zeros.

        Example:
            >>> import tshim as torch
            >>> weight = torch.nn.Parameter(torch.ones(2))
            >>> weight.sum().backward()
            >>> torch.optim.SGD([weight]).zero_grad()
            >>> print(weight.grad)
            None
        """
        params = [param for group in self.param_groups for param in group["params"]]
        with _range_if_profiling(f"Optimizer.zero_grad#{type(self).__name__}.zero_grad"):
            if set_to_none:
                for param in params:
                    param.grad = None
            elif grads := [grad for param in params if (grad := param.grad) is not None]:
                for grad in grads:
                    if grad.requires_grad:
                        grad.requires_grad_(False) if grad.is_leaf else grad.detach_()
                tshim._foreach_zero_(grads)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter from its `.grad`, in place. Those with no gradient are passed over.

        It leaves the gradients as they are, for `zero_grad` to clear.

        Args:
            closure: Computes the gradients again and returns the loss, which `step` passes on. `LBFGS` needs one.

        Example:
            >>> import tshim as torch
            >>> weight = torch.nn.Parameter(torch.ones(2))
            >>> weight.sum().backward()
            >>> torch.optim.SGD([weight], lr=0.1).step()
            >>> weight.detach()
            tensor([0.9000, 0.9000])
        """
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    @staticmethod
    def profile_hook_step(func: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a `step` method so that it calls the step hooks."""

        @functools.wraps(func)
        def step(*args: Any, **kwargs: Any) -> Any:
            self = args[0]
            for hook in (*_global_optimizer_pre_hooks.values(), *self._optimizer_step_pre_hooks.values()):
                if (changed := hook(self, args, kwargs)) is not None:
                    if not isinstance(changed, tuple) or len(changed) != 2:
                        raise RuntimeError(f"{hook} must return None or a tuple of (new_args, new_kwargs)")
                    args, kwargs = changed
            not_stepped.pop(id(self), None)
            with _range_if_profiling(f"Optimizer.step#{type(self).__name__}.step"):
                loss = func(*args, **kwargs)
                queue.cut("an optimizer's step ends")
            for hook in (*self._optimizer_step_post_hooks.values(), *_global_optimizer_post_hooks.values()):
                hook(self, args, kwargs)
            return loss

        return step

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return other `(args, kwargs)`."""
        return add_hook(self._optimizer_step_pre_hooks, hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return add_hook(self._optimizer_step_post_hooks, hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` at the start of `state_dict`."""
        return add_hook(self._optimizer_state_dict_pre_hooks, hook, prepend=prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` at the end of `state_dict`. It may return another dict."""
        return add_hook(self._optimizer_state_dict_post_hooks, hook, prepend=prepend)

    def register_load_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` at the start of `load_state_dict`. It may return another dict."""
        return add_hook(self._optimizer_load_state_dict_pre_hooks, hook, prepend=prepend)

    def register_load_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` at the end of `load_state_dict`."""
        return add_hook(self._optimizer_load_state_dict_post_hooks, hook, prepend=prepend)

    def _filtered(self, hooks: OrderedDict[int, Hook], state_dict: StateDict) -> StateDict:
        for hook in hooks.values():
            changed = hook(self, state_dict)
            state_dict = state_dict if changed is None else changed
        return state_dict

    def state_dict(self) -> StateDict:
        """Return the state and the groups, with each parameter replaced by its number. No tensor is copied."""
        for hook in self._optimizer_state_dict_pre_hooks.values():
            hook(self)
        numbers: dict[int, int] = {}
        groups, start = [], 0
        for group in self.param_groups:
            numbers |= {id(param): n for n, param in enumerate(group["params"], start) if id(param) not in numbers}
            start += len(group["params"])
            options = {name: value for name, value in group.items() if name != "params"}
            groups.append(options | {"params": [numbers[id(param)] for param in group["params"]]})
        state = {numbers[id(key)] if isinstance(key, Tensor) else key: value for key, value in self.state.items()}
        return self._filtered(self._optimizer_state_dict_post_hooks, {"state": state, "param_groups": groups})

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Take over what `state_dict` returned. State moves to the dtype and device of its parameter."""
        state_dict = self._filtered(self._optimizer_load_state_dict_pre_hooks, copy.copy(state_dict))
        groups = copy.deepcopy(state_dict["param_groups"])
        if len(groups) != len(self.param_groups):
            raise ValueError(f"loaded state dict has a different number of parameter groups: {len(groups)}")
        params: dict[Any, Tensor] = {}
        for loaded, own in zip(groups, self.param_groups, strict=True):
            if len(loaded["params"]) != len(own["params"]):
                raise ValueError(
                    f"a loaded group of {len(loaded['params'])} parameters "
                    f"doesn't match the size of optimizer's group, {len(own['params'])}"
                )
            params.update(zip(loaded["params"], own["params"], strict=True))
            loaded["params"] = own["params"]
            if "param_names" in own:
                loaded.setdefault("param_names", own["param_names"])
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, value in state_dict["state"].items():
            state[params.get(key, key)] = self._placed(value, params[key], None) if key in params else value
        for group in groups:
            for param in group["params"]:
                held = state.get(param)
                if isinstance(held, dict) and isinstance(step := held.get("step"), Tensor) and step.is_cpu:
                    held["step"] = step.to(place_of_counters(param, group))
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in self._optimizer_load_state_dict_post_hooks.values():
            hook(self)

    def _placed(self, value: Any, param: Tensor, name: Any) -> Any:
        """A piece of loaded state, as this parameter should hold it."""
        if isinstance(value, Tensor):
            if name == "step" and value.is_cpu:
                return value
            follows = param.is_floating_point() and name != "step"
            value = value.to(device=param.device, dtype=param.dtype if follows else value.dtype)
            return moves.like(value, param) if name != "step" else value
        if isinstance(value, dict):
            return {key: self._placed(item, param, key) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self._placed(item, param, None) for item in value)
        return value


def _named_parameters(given: Any) -> tuple[list[Any], list[str]]:
    if isinstance(given, set):
        raise TypeError("optimizer parameters need to be organized in ordered collections: use a list, not a set")
    items = [given] if isinstance(given, Tensor) else list(given)
    names = [item[0] for item in items if isinstance(item, tuple)]
    if names and len(names) < len(items):
        raise ValueError("all optimizer params should be with/without names, but only some have one")
    return [item[1] for item in items] if names else items, names
