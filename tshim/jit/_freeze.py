"""`freeze`: a model whose parameters and buffers have become constants."""

from typing import Any

from tshim._core.tensor import Tensor
from tshim.jit._examples import Examples
from tshim.jit._script import ScriptModule, twin_of


def freeze(mod: Any, preserved_attrs: list[str] | None = None, optimize_numerics: bool = True) -> Any:
    """A copy for inference, with only the preserved names in its state dict. No numerics are changed."""
    if not isinstance(mod, ScriptModule):
        raise RuntimeError("Freezing expects a ScriptModule as input: use torch.jit.script or torch.jit.trace first")
    if mod.training:
        raise RuntimeError("Freezing is currently only implemented for modules in eval mode: call .eval() first")
    preserved = preserved_attrs or []
    frozen = twin_of(mod, {})
    vars(frozen)["_examples"] = vars(mod).get("_examples", Examples()).__deepcopy__({})
    for name in preserved:
        owner, _, last = name.rpartition(".")
        if not hasattr(frozen.get_submodule(owner), last):
            raise RuntimeError(f"Attribute or method '{name}' not found on module")
    constants: dict[int, Tensor] = {}
    for prefix, module in frozen.named_modules():
        for name, tensor in (module._parameters | module._buffers).items():
            path = f"{prefix}.{name}." if prefix else f"{name}."
            if tensor is not None and not any(path.startswith(f"{each}.") for each in preserved):
                module._parameters.pop(name, None)
                module._buffers[name] = constants.setdefault(id(tensor), tensor.detach())
                module._non_persistent_buffers_set.add(name)
    return frozen


def optimize_for_inference(mod: Any, other_methods: list[str] | None = None) -> Any:
    """`freeze` in eval mode. To fuse the result's operators, pass it to `compile`."""
    if not isinstance(mod, ScriptModule):
        raise RuntimeError(
            "optimize_for_inference expects a ScriptModule: use torch.jit.script or torch.jit.trace first"
        )
    return freeze(mod.eval(), other_methods)
