"""Policies that choose the sub-modules to shard, or to checkpoint.

A policy is asked two things about a module: with `recurse`, whether to look inside it, and without, whether to wrap it.
`nonwrapped_numel` counts its parameters that no wrapper inside it has taken.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from tshim import nn
from tshim._compat.placeholders import declare

Policy = Callable[..., Any]
Classes = Collection[type[nn.Module]]


def always_wrap_policy(*args: object, **kwargs: object) -> bool:
    """Every module."""
    return True


def lambda_auto_wrap_policy(
    module: nn.Module, recurse: bool, nonwrapped_numel: int, lambda_fn: Callable[[nn.Module], bool]
) -> bool:
    """The modules for which `lambda_fn` is true."""
    return recurse or lambda_fn(module)


def transformer_auto_wrap_policy(
    module: nn.Module, recurse: bool, nonwrapped_numel: int, transformer_layer_cls: Classes
) -> bool:
    """The modules of these classes."""
    return recurse or isinstance(module, tuple(transformer_layer_cls))


class _SizeBased:
    """Modules with at least `min_num_params`. It does not look inside a forced leaf, nor wrap an excluded class."""

    __name__ = "size_based_auto_wrap_policy"
    FORCE_LEAF_MODULES = {nn.MultiheadAttention}
    EXCLUDE_WRAP_MODULES = {nn.ModuleDict, nn.ModuleList}

    def __call__(
        self,
        module: nn.Module,
        recurse: bool,
        nonwrapped_numel: int,
        min_num_params: int = 10**8,
        force_leaf_modules: Classes | None = None,
        exclude_wrap_modules: Classes | None = None,
    ) -> bool:
        given = force_leaf_modules if recurse else exclude_wrap_modules
        usual: Classes = self.FORCE_LEAF_MODULES if recurse else self.EXCLUDE_WRAP_MODULES
        return nonwrapped_numel >= min_num_params and not isinstance(module, tuple(usual if given is None else given))


size_based_auto_wrap_policy = _SizeBased()


def _or_policy(module: nn.Module, recurse: bool, nonwrapped_numel: int, policies: Iterable[Policy]) -> bool:
    return any(policy(module=module, recurse=recurse, nonwrapped_numel=nonwrapped_numel) for policy in policies)


class CustomPolicy:
    """The modules for which `lambda_fn` gives True, or a dict of arguments for their wrapper."""

    def __init__(self, lambda_fn: Callable[[nn.Module], bool | dict[str, Any]]) -> None:
        self._lambda_fn = lambda_fn

    def __call__(self, module: nn.Module, recurse: bool, *args: object, **kwargs: object) -> bool | dict[str, Any]:
        answer = recurse or self._lambda_fn(module)
        if not isinstance(answer, (bool, dict)):
            raise ValueError(f"The lambda_fn of a CustomPolicy must return a bool or a dict, not {answer!r}")
        return answer


class ModuleWrapPolicy:
    """The modules of these classes."""

    def __init__(self, module_classes: Iterable[type[nn.Module]]) -> None:
        self._module_classes = set(module_classes)

    def __call__(self, module: nn.Module, recurse: bool, *args: object, **kwargs: object) -> bool:
        return transformer_auto_wrap_policy(module, recurse, 0, self._module_classes)


def _wrap_children(
    parent: nn.Module, policy: Policy, wrapper: Callable[..., nn.Module], made: dict[nn.Module, nn.Module]
) -> int:
    """Wrap the chosen modules below `parent`, from the leaves up. Gives the number of parameters in them."""
    taken = 0
    for name, child in list(parent._modules.items()):
        if child is None:
            continue
        if child not in made:
            made[child], size = child, sum(parameter.numel() for parameter in child.parameters())
            if policy(module=child, recurse=True, nonwrapped_numel=size):
                inside = _wrap_children(child, policy, wrapper, made)
                if answer := policy(module=child, recurse=False, nonwrapped_numel=size - inside):
                    made[child], inside = wrapper(child, **(answer if isinstance(answer, dict) else {})), size
                taken += inside
        setattr(parent, name, made[child])
    return taken


declare(__name__, "Use torch.distributed.fsdp.fully_shard.", {"": "enable_wrap wrap"})
