"""Custom operators as `torch.ops` holds them, and how a call chooses among what was registered for one."""

import collections
import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from tshim import ops
from tshim._core.device import device, get_default_device
from tshim._core.stack import send
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._core.trees import map_tensors, tensors_in
from tshim._dispatch import autocast, overrides, vmap
from tshim._tape import batches
from tshim._tape.batches import levels_of
from tshim.library import _opaque
from tshim.library._schema import FunctionSchema

Kernel = Callable[..., Any]

EXPLICIT, IMPLICIT = "CompositeExplicitAutograd", "CompositeImplicitAutograd"
# What `register_autograd`, `register_vmap` and `register_autocast` add. Each is given the operator and the bound call.
BACKWARD, VMAP, CAST = "a backward function", "a vmap rule", "an autocast dtype"

# By operator and dispatch key, with the one in force last. They may come before the operator is defined.
KERNELS: dict[str, dict[str, list[Any]]] = collections.defaultdict(lambda: collections.defaultdict(list))


def key_of(device_type: str) -> str:
    return "Meta" if device_type == "meta" else "XLA" if device_type == "tpu" else device_type.upper()


class CustomOverload(ops.OpOverload):
    """One overload of a custom operator."""

    def __init__(self, packet: "CustomPacket", schema: FunctionSchema, tags: Sequence[Any]) -> None:
        self.overloadpacket, self._schema, self.tags = packet, schema, list(tags)
        self.namespace, self._overloadname = packet.namespace, schema.overload_name or "default"
        self.__name__ = f"{packet.__name__}.{self._overloadname}"

    def name(self) -> str:
        return self._schema.qualname

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.dispatch(*self._schema.bind(args, kwargs))

    def _registered(self, *keys: str) -> Any:
        kernels = KERNELS.get(self.name(), {})
        return next((kernels[key][-1] for key in keys if kernels.get(key)), None)

    def _device_type(self, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
        places = [tensor.device for tensor in tensors_in((args, kwargs))]
        places = places or [value for value in (*args, *kwargs.values()) if isinstance(value, device)]
        # A CPU tensor beside others is a scalar, and does not choose the kernel.
        return max(places or [get_default_device()], key=lambda place: place.type != "cpu").type

    def _call(self, kernel: Kernel, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        args, kwargs = self._schema.trimmed(args, kwargs)
        result, returns = kernel(*args, **kwargs), self._schema.returns
        if len(returns) != 1:
            if (0 if result is None else len(result) if isinstance(result, (tuple, list)) else 1) != len(returns):
                raise ValueError(f"a kernel of {self._schema} returned a {type(result).__name__} that does not fit")
            return tuple(result) if returns else None
        return list(result) if returns[0].is_list and result is not None else result

    def dispatch(self, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Autocast comes first, then `vmap`, then autograd, and last the device's kernel."""
        kind, tensors = self._device_type(args, kwargs), tensors_in((args, kwargs))
        key = key_of(kind)
        if kind in dict(state.autocast):
            if (dtype := self._registered(f"{CAST} for {kind}")) is not None:
                with autocast.AUTOCAST.using(()):
                    return self.dispatch(*autocast.convert((args, kwargs), kind, lambda tensor: tensor.to(dtype)))
            if (kernel := self._registered(f"Autocast{key}")) is not None:
                with autocast.AUTOCAST.using(()):
                    return self._call(kernel, args, kwargs)
        if any(map(levels_of, tensors)) and (rule := self._registered(VMAP)) is not None:
            return _by_vmap_rule(rule, args, kwargs)
        if self._registered(BACKWARD) and any(dual.get(x) is not None for dual in state.duals for x in tensors):
            raise NotImplementedError(f"{self.name()} has no forward-mode derivative: use an autograd.Function's jvp")
        if state.grad_enabled and any(tensor.requires_grad for tensor in tensors):
            if (recorder := self._registered(BACKWARD)) is not None:
                return recorder(self, args, kwargs)
            if (kernel := self._registered(f"Autograd{key}", "Autograd")) is not None:
                return self._call(kernel, args, kwargs)
        return self.compute(args, kwargs)

    def compute(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        brought = overrides.brought_by_classes((*args, *kwargs.values()))
        return send("custom_operator", self, self._compute, args, kwargs, brought=brought)

    def _compute(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        key = key_of(self._device_type(args, kwargs))
        kernel = self._registered(key, EXPLICIT, f"{EXPLICIT}NonFunctional", IMPLICIT)
        if kernel is None:
            raise NotImplementedError(f"Could not run '{self.name()}': it has no kernel for the '{key}' backend")
        if state.trace is not None and (fake := self._registered("Meta")) not in (None, kernel):
            return _opaque.traced(self, kernel, fake, args, kwargs)
        return self._call(kernel, args, kwargs)


def _by_vmap_rule(rule: Kernel, args: list[Any], kwargs: dict[str, Any]) -> Any:
    from tshim.utils import _pytree as pytree

    level = max((each for tensor in tensors_in(args) for each in levels_of(tensor)), key=lambda each: each.start)

    def is_batched(value: Any) -> bool:
        return isinstance(value, Tensor) and level in levels_of(value)

    def dim_of(value: Any) -> Any:
        return [dim_of(item) for item in value] if type(value) is list else 0 if is_batched(value) else None

    stacked = map_tensors(args, lambda tensor: batches.reveal(tensor, level) if is_batched(tensor) else tensor)
    info = SimpleNamespace(batch_size=level.size, randomness=level.randomness)
    with vmap.outside(level):
        result, out_dims = rule(info, tuple(map(dim_of, args)), *stacked, **kwargs)
    outputs, structure = pytree.tree_flatten(result)
    dims = pytree._broadcast_to_and_flatten(out_dims, structure)
    if dims is None:
        raise RuntimeError(f"a vmap rule returned out_dims={out_dims}, which does not fit its results")
    pairs = zip(outputs, dims, strict=True)
    return pytree.tree_unflatten(
        [y if d is None else batches.hide(y.movedim(d, 0), level) for y, d in pairs], structure
    )


class CustomPacket(ops.OpOverloadPacket):
    """All the overloads of one custom operator."""

    def __init__(self, namespace: str, name: str) -> None:
        self.namespace, self.__name__ = namespace, name

    def overloads(self) -> list[str]:
        return [name for name, value in vars(self).items() if isinstance(value, CustomOverload)]

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        problems = []
        for overload in map(functools.partial(getattr, self), self.overloads()):
            try:
                call = overload._schema.bind(args, kwargs)
            except RuntimeError as error:
                problems.append(str(error))
            else:
                return overload.dispatch(*call)
        raise RuntimeError("\n".join(problems) or f"{self} is no longer defined")


def add(schema: FunctionSchema, tags: Sequence[Any]) -> CustomOverload:
    namespace, _, name = schema.name.partition("::")
    members = vars(getattr(ops, namespace))
    packet = members.setdefault(name, CustomPacket(namespace, name))
    if (schema.overload_name or "default") in packet.overloads():
        raise RuntimeError(f"Tried to register an operator ({schema}) with the same name and overload multiple times")
    overload = CustomOverload(packet, schema, tags)
    setattr(packet, overload._overloadname, overload)
    return overload


def remove(overload: CustomOverload) -> None:
    packet = overload.overloadpacket
    delattr(packet, overload._overloadname)
    if not packet.overloads():
        delattr(getattr(ops, packet.namespace), packet.__name__)


def find(qualname: str) -> CustomOverload:
    namespace, _, rest = qualname.partition("::")
    name, _, overload = rest.partition(".")
    found = getattr(vars(getattr(ops, namespace)).get(name), overload or "default", None)
    if not isinstance(found, CustomOverload):
        raise RuntimeError(f"the custom operator {qualname} does not exist")
    return found
