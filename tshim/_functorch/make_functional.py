"""functorch's way to call a module as a function of a tuple of parameters."""

import copy
from collections.abc import Sequence
from typing import Any

from tshim._core.tensor import Tensor
from tshim.func import functional_call, stack_module_state
from tshim.nn import Module, Parameter

Tensors = tuple[Tensor, ...]


class _Stateless(Module):
    """A copy of a module whose tensors are on `meta`, and the names under which a call supplies them."""

    def __init__(self, model: Module) -> None:
        super().__init__()
        self.param_names = tuple(dict(model.named_parameters()))
        self.buffer_names = tuple(dict(model.named_buffers()))
        empty: dict[int, Tensor] = {id(each): each.to("meta") for each in model.buffers()}
        empty |= {id(each): Parameter(each.detach().to("meta"), each.requires_grad) for each in model.parameters()}
        self.stateless_model = copy.deepcopy(model, empty)

    def _call(self, params: Sequence[Tensor], buffers: Sequence[Tensor], args: Any, kwargs: dict[str, Any]) -> Any:
        given = [dict(zip(*pair, strict=True)) for pair in ((self.param_names, params), (self.buffer_names, buffers))]
        return functional_call(self.stateless_model, given, args, kwargs)


class FunctionalModule(_Stateless):
    """What `make_functional` gives."""

    def forward(self, params: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        return self._call(params, (), args, kwargs)


class FunctionalModuleWithBuffers(_Stateless):
    """What `make_functional_with_buffers` gives."""

    def forward(self, params: Sequence[Tensor], buffers: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        return self._call(params, buffers, args, kwargs)


def _copied_parameters(model: Module, frozen: bool) -> Tensors:
    return tuple(copy.deepcopy(each).requires_grad_(each.requires_grad and not frozen) for each in model.parameters())


def make_functional(model: Module, disable_autograd_tracking: bool = False) -> tuple[FunctionalModule, Tensors]:
    """`call(params, *args)`, and a copy of the parameters."""
    if list(model.buffers()):
        raise RuntimeError("make_functional: the model has buffers. Use make_functional_with_buffers.")
    return FunctionalModule(model), _copied_parameters(model, disable_autograd_tracking)


def make_functional_with_buffers(
    model: Module, disable_autograd_tracking: bool = False
) -> tuple[FunctionalModuleWithBuffers, Tensors, Tensors]:
    """`call(params, buffers, *args)`, and copies of the parameters and of the buffers."""
    buffers = copy.deepcopy(tuple(model.buffers()))
    return FunctionalModuleWithBuffers(model), _copied_parameters(model, disable_autograd_tracking), buffers


def combine_state_for_ensemble(models: Sequence[Module]) -> tuple[FunctionalModuleWithBuffers, Tensors, Tensors]:
    """`make_functional_with_buffers` for like modules, whose tensors are stacked for `vmap`."""
    params, buffers = stack_module_state(models)
    return FunctionalModuleWithBuffers(models[0]), tuple(params.values()), tuple(buffers.values())
