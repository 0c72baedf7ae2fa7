"""Saving a module's tensors into a flat dict, and loading them back."""

import warnings
import weakref
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import tshim
from tshim import Tensor, __future__
from tshim.nn.modules._module.global_hooks import Hook
from tshim.nn.modules._module.members import Members
from tshim.nn.parameter import Parameter, is_lazy
from tshim.utils import swap_tensors
from tshim.utils.hooks import RemovableHandle, add_hook

_EXTRA_STATE_KEY_SUFFIX = "_extra_state"


class IncompatibleKeys(NamedTuple):
    """The keys that only the module has, and those that only the state dict has."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class _IncompatibleKeys(IncompatibleKeys):
    __slots__ = ()

    def __repr__(self) -> str:
        return super().__repr__() if any(self) else "<All keys matched successfully>"


class _WrappedHook:
    """Passes a hook its module first, without making a reference cycle."""

    def __init__(self, hook: Hook, module: Any = None) -> None:
        self.__setstate__({"hook": hook, "with_module": module is not None, "module": module})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.hook(self.module(), *args, **kwargs) if self.with_module else self.hook(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"module": self.module()} if self.with_module else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.hook: Hook = state["hook"]
        self.with_module: bool = state["with_module"]
        if self.with_module:
            self.module: weakref.ref[Any] = weakref.ref(state["module"])


def _own_tensors(module: Members) -> dict[str, Tensor]:
    """The tensors that a module saves itself: its parameters and persistent buffers."""
    buffers = {name: value for name, value in module._buffers.items() if name not in module._non_persistent_buffers_set}
    return {name: tensor for name, tensor in (module._parameters | buffers).items() if tensor is not None}


def _load_tensor(module: Members, name: str, key: str, current: Tensor, saved: Any, assign: bool) -> str | None:
    """Load one tensor, or return what is wrong with it."""
    if not isinstance(saved, Tensor):
        return f'While copying the parameter named "{key}", expected torch.Tensor but received {type(saved)}'
    if not is_lazy(current):
        if current.dim() == 0 and tuple(saved.shape) == (1,):  # early checkpoints had no 0-d tensors
            saved = saved[0]
        if saved.shape != current.shape:
            return (
                f"size mismatch for {key}: copying a param with shape {saved.shape} from checkpoint, "
                f"the shape in current model is {current.shape}."
            )
    if current.device.type == "meta" and saved.device.type != "meta" and not assign:
        warnings.warn(
            f"for {key}: copying from a non-meta parameter to meta is a no-op; pass assign=True", stacklevel=2
        )
    try:
        with tshim.no_grad():
            if __future__.get_swap_module_params_on_conversion():
                loaded = current.module_load(saved, assign=assign)
                swap_tensors(
                    current, Parameter(loaded, current.requires_grad) if isinstance(current, Parameter) else loaded
                )
            elif not assign:
                current.copy_(saved)
            elif isinstance(current, Parameter):
                parameter = saved if isinstance(saved, Parameter) else Parameter(saved, current.requires_grad)
                setattr(module, name, parameter.requires_grad_(current.requires_grad))
            else:
                setattr(module, name, saved)
    except Exception as error:
        return f'While copying the parameter named "{key}", an exception occurred: {error}'
    return None


class State(Members):
    """Each module saves and loads only its own entries, through methods that subclasses may extend."""

    _version = 1
    _state_dict_hooks: OrderedDict[int, Hook]
    _state_dict_pre_hooks: OrderedDict[int, Hook]
    _load_state_dict_pre_hooks: OrderedDict[int, Hook]
    _load_state_dict_post_hooks: OrderedDict[int, Hook]

    def get_extra_state(self) -> Any:
        """Override, together with `set_extra_state`, to save an object that is not a tensor."""
        raise RuntimeError(f"{type(self).__name__} does not define get_extra_state()")

    def set_extra_state(self, state: Any) -> None:
        """Override to restore what `get_extra_state` saved."""
        raise RuntimeError(f"{type(self).__name__} does not define set_extra_state()")

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before saving."""
        return add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Any) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)` after saving. It edits in place."""
        hook._from_public_api = True
        return add_hook(self._state_dict_hooks, hook)

    def _register_state_dict_hook(self, hook: Hook) -> RemovableHandle:
        """As `register_state_dict_post_hook`, but the hook may return a replacement."""
        if getattr(hook, "_from_public_api", False):
            raise RuntimeError("This hook was previously registered via register_state_dict_post_hook")
        return add_hook(self._state_dict_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call the hook before loading, with the module and the arguments of `_load_from_state_dict`."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(self, hook: Hook, with_module: bool = False) -> RemovableHandle:
        return add_hook(self._load_state_dict_pre_hooks, _WrappedHook(hook, self if with_module else None))

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, incompatible_keys)` after loading. It may edit the two lists."""
        return add_hook(self._load_state_dict_post_hooks, hook)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name, tensor in _own_tensors(self).items():
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
        if type(self).get_extra_state is not State.get_extra_state:
            destination[prefix + _EXTRA_STATE_KEY_SUFFIX] = self.get_extra_state()

    def state_dict(self, *args: Any, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> Any:
        """Map the path of each parameter and persistent buffer to a tensor that shares its memory.

        This is what to `torch.save`. Further training changes those tensors, so `copy.deepcopy` the dict to keep a
        snapshot.

        Args:
            destination: A dict to add to, in place of a new one.
            prefix: Text to put before each key.
            keep_vars: Give the parameters themselves, not detached tensors.

        Example:
            >>> import tshim as torch
            >>> list(torch.nn.Sequential(torch.nn.Linear(3, 4)).state_dict())
            ['0.weight', '0.bias']
        """
        if args:
            warnings.warn("Positional args are being deprecated: pass state_dict keywords", FutureWarning, stacklevel=2)
            destination, prefix, keep_vars = args + (destination, prefix, keep_vars)[len(args) :]
        if destination is None:
            destination = OrderedDict()
            destination._metadata = OrderedDict()
        metadata = {"version": self._version}
        getattr(destination, "_metadata", {})[prefix[:-1]] = metadata
        for hook in self._state_dict_pre_hooks.values():
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in self._state_dict_hooks.values():
            if (replacement := hook(self, destination, prefix, metadata)) is not None:
                if getattr(hook, "_from_public_api", False):
                    raise RuntimeError("state_dict post-hook must return None")
                destination = replacement
        return destination

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        for hook in self._load_state_dict_pre_hooks.values():
            hook(state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        assign = local_metadata.get("assign_to_params_buffers", False)
        expected: dict[str, Any] = _own_tensors(self)
        if type(self).set_extra_state is not State.set_extra_state:
            expected[_EXTRA_STATE_KEY_SUFFIX] = None
        for name, current in expected.items():
            key = prefix + name
            if key not in state_dict:
                missing_keys += [key] if strict else []
            elif current is None:
                self.set_extra_state(state_dict[key])
            elif problem := _load_tensor(self, name, key, current, state_dict[key], assign):
                error_msgs.append(problem)
        for key in state_dict if strict else ():
            name, dot, _ = key.removeprefix(prefix).partition(".")
            if key.startswith(prefix) and name not in (self._modules if dot else expected):
                unexpected_keys.append(key)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Copy saved tensors into this module and those below it. Return `missing_keys` and `unexpected_keys`.

        A tensor of the wrong shape raises, whatever `strict` says.

        Args:
            state_dict: What `state_dict()` gave.
            strict: Raise if a key is missing or unexpected.
            assign: Adopt the tensors, with their dtype and device, and do not copy. Make the optimizer afterwards.

        Example:
            >>> import tshim as torch
            >>> layer = torch.nn.Linear(3, 4)
            >>> layer.load_state_dict({"bias": torch.zeros(4)}, strict=False).missing_keys
            ['weight']
            >>> layer.bias.tolist()
            [0.0, 0.0, 0.0, 0.0]
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"Expected state_dict to be dict-like, got {type(state_dict)}.")
        keys = _IncompatibleKeys([], [])
        errors: list[str] = []
        # Hooks and subclasses edit what they are given, so they get a copy.
        entries: Any = OrderedDict(state_dict)
        if (metadata := getattr(state_dict, "_metadata", None)) is not None:
            entries._metadata = metadata
        _load_tree(self, entries, "", metadata or {}, assign, keys, errors)
        for label, names in (("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)):
            if strict and names:
                quoted = ", ".join(f'"{name}"' for name in names)
                errors.insert(0, f"{label} key(s) in state_dict: {quoted}. ")
        if errors:
            raise RuntimeError("\n\t".join([f"Error(s) in loading state_dict for {type(self).__name__}:", *errors]))
        return keys


def _load_tree(
    module: State,
    entries: dict[str, Any],
    prefix: str,
    metadata: Mapping[str, Any],
    assign: bool,
    keys: _IncompatibleKeys,
    errors: list[str],
) -> None:
    own_metadata = metadata.get(prefix[:-1], {}) | ({"assign_to_params_buffers": True} if assign else {})
    module._load_from_state_dict(entries, prefix, own_metadata, True, *keys, errors)
    for name, child in module._modules.items():
        if child is not None:
            path = f"{prefix}{name}."
            below = {key: value for key, value in entries.items() if key.startswith(path)}
            _load_tree(child, below, path, metadata, assign, keys, errors)
    for hook in module._load_state_dict_post_hooks.values():
        if hook(module, keys) is not None:
            raise AssertionError("A load_state_dict post-hook edits incompatible_keys in place and returns None")
