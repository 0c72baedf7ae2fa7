"""Counting the arithmetic of matrix products, convolutions and attention, forward and backward."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Self

from tshim import Tensor, nn
from tshim._core.state import state
from tshim._tape.node import next_sequence
from tshim.nn.modules import module as modules
from tshim.ops import aten
from tshim.utils import _pytree as pytree
from tshim.utils._python_dispatch import TorchDispatchMode

__all__ = ["FlopCounterMode", "register_flop_formula"]

# A formula takes the call's arguments and `out_shape`, with shapes in place of tensors.
Formula = Callable[..., int]
flop_registry: dict[Any, Formula] = {}
_UNCOUNTED = frozenset({aten.lstm, aten.gru, aten.rnn_relu, aten.rnn_tanh})


def register_flop_formula(targets: Any, get_raw: bool = False) -> Callable[[Formula], Formula]:
    """Count these operators by the function. With `get_raw` it takes tensors, and the result as `out_val`."""

    def register(formula: Formula) -> Formula:
        vars(formula)["_get_raw"] = get_raw
        for target in pytree.tree_leaves(targets):
            if target in flop_registry:
                raise RuntimeError(f"duplicate registrations for {target}")
            flop_registry[target] = formula
        return formula

    return register


@register_flop_formula([aten.mm, aten.bmm])
def _product(a: Any, *others: Any, out_shape: Any, **options: Any) -> int:
    return int(2 * math.prod(out_shape) * a[-1])


@register_flop_formula([aten.addmm, aten.baddbmm])
def _added_product(bias: Any, a: Any, *others: Any, out_shape: Any, **options: Any) -> int:
    return _product(a, out_shape=out_shape)


@register_flop_formula([aten.convolution, aten._convolution])
def _convolution(x: Any, weight: Any, *options: Any, out_shape: Any, **more: Any) -> int:
    return int(2 * math.prod(x if options[4] else out_shape) * math.prod(weight[1:]))


@register_flop_formula(aten.convolution_backward)
def _convolution_backward(grad: Any, x: Any, weight: Any, *options: Any, out_shape: Any, **more: Any) -> int:
    return int(_convolution(x, weight, *options, out_shape=grad) * sum(options[7][:2]))


@register_flop_formula(aten.scaled_dot_product_attention)
def _attention(query: Any, key: Any, *others: Any, out_shape: Any, **options: Any) -> int:
    return int(2 * math.prod(out_shape[:-1]) * key[-2] * (query[-1] + out_shape[-1]))


class FlopCounterMode(TorchDispatchMode):
    """Counts two operations for each multiply-add, in all and by module. A product that it cannot count warns."""

    def __init__(self, mods: Any = None, depth: int = 2, display: bool = True, custom_mapping: Any = None) -> None:
        if mods is not None:
            warnings.warn("the mods argument is not needed: every module is counted", stacklevel=2)
        self.depth, self.display, self.flop_registry = depth, display, flop_registry | (custom_mapping or {})
        self.flop_counts: defaultdict[str, defaultdict[Any, int]] = defaultdict(lambda: defaultdict(int))

    def __enter__(self) -> Self:
        self.flop_counts.clear()
        self._names: dict[nn.Module, str] = {}
        # The tape numbers its nodes, so a module's backward pass is that of the nodes between two numbers.
        self._running: list[tuple[str, int]] = []
        self._finished: list[tuple[str, int, int]] = []
        self._hooks = [
            modules.register_module_forward_pre_hook(self._enter_module),
            modules.register_module_forward_hook(self._leave_module, always_call=True),
        ]
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        for hook in self._hooks:
            hook.remove()
        if self.display:
            print(self.get_table())

    def _enter_module(self, module: nn.Module, inputs: Any) -> None:
        if module not in self._names:
            self._names |= {inner: name for name, inner in module.named_modules(prefix=type(module).__name__)}
        self._running.append((self._names[module], next_sequence()))

    def _leave_module(self, module: nn.Module, inputs: Any, output: Any) -> None:
        self._finished.append((*self._running.pop(), next_sequence()))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, packet = kwargs or {}, func.overloadpacket
        result, formula = func(*args, **kwargs), self.flop_registry.get(packet)
        if state.levels or state.duals:
            warnings.warn(
                "tshim's FlopCounterMode does not count inside vmap or jvp: its totals are too low", stacklevel=2
            )
        if formula is None:
            if packet in _UNCOUNTED:
                warnings.warn(f"tshim's FlopCounterMode does not count {packet}: its totals are too low", stacklevel=2)
            return result
        if getattr(formula, "_get_raw", False):
            count = formula(*args, **kwargs, out_val=result)
        else:
            args, kwargs, shape = pytree.tree_map_only(Tensor, lambda tensor: tensor.shape, (args, kwargs, result))
            count = formula(*args, **kwargs, out_shape=shape)
        made = getattr(state.backward_pass and state.backward_pass.node, "sequence", -1)
        owners = {"Global", *(name for name, _ in self._running)}
        for owner in owners | {name for name, first, last in self._finished if first < made < last}:
            self.flop_counts[owner][packet] += count
        return result

    def get_total_flops(self) -> int:
        """The count over all operators."""
        return sum(self.flop_counts["Global"].values())

    def get_flop_counts(self) -> dict[str, dict[Any, int]]:
        """By module, or "Global", and then by operator."""
        return {name: dict(counts) for name, counts in self.flop_counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        """The counts of the modules down to `depth`, as text."""
        shown = [name for name in self.flop_counts if name.count(".") < (depth or self.depth or math.inf)]
        shown.sort(key=lambda name: (name != "Global", name))
        return "\n".join(f"{name:<40}{sum(self.flop_counts[name].values()):>20,}" for name in shown)
