"""Counting the arithmetic of matrix products, convolutions and attention in a forward pass."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Self

from tshim import Tensor, nn
from tshim._placeholders import declare, refuse
from tshim.nn.modules import module as modules
from tshim.ops import aten
from tshim.overrides import TorchFunctionMode

# A rule takes the result and the call's arguments, and gives PyTorch's operator and the number of multiply-adds.
_Rule = Callable[..., tuple[Any, int]]


def _matmul(out: Tensor, input: Tensor, other: Tensor, **options: Any) -> tuple[Any, int]:
    return aten.bmm if other.dim() > 2 else aten.mm, out.numel() * input.size(-1) * (other.dim() > 1)


def _linear(out: Tensor, input: Tensor, weight: Tensor, bias: Any = None) -> tuple[Any, int]:
    return aten.mm if bias is None else aten.addmm, out.numel() * input.size(-1)


def _attention(out: Tensor, query: Tensor, key: Tensor, *more: Any, **options: Any) -> tuple[Any, int]:
    return aten.bmm, math.prod(out.shape[:-1]) * key.size(-2) * (query.size(-1) + out.size(-1))


def _convolution(out: Tensor, input: Tensor, weight: Tensor, *more: Any, **options: Any) -> tuple[Any, int]:
    return aten.convolution, out.numel() * math.prod(weight.shape[1:])


def _transposed(out: Tensor, input: Tensor, weight: Tensor, *more: Any, **options: Any) -> tuple[Any, int]:
    return _convolution(input, out, weight)


_RULES: dict[str, _Rule] = {
    **dict.fromkeys(("matmul", "__matmul__"), _matmul),
    **dict.fromkeys(("conv1d", "conv2d", "conv3d"), _convolution),
    **dict.fromkeys(("conv_transpose1d", "conv_transpose2d", "conv_transpose3d"), _transposed),
    "mm": lambda out, input, mat2, **options: (aten.mm, out.numel() * input.size(-1)),
    "bmm": lambda out, input, mat2, **options: (aten.bmm, out.numel() * input.size(-1)),
    "addmm": lambda out, input, mat1, mat2, **options: (aten.addmm, out.numel() * mat1.size(-1)),
    "baddbmm": lambda out, input, batch1, batch2, **options: (aten.baddbmm, out.numel() * batch1.size(-1)),
    "linear": _linear,
    "scaled_dot_product_attention": _attention,
}
_UNCOUNTED = frozenset(
    """backward grad addbmm bilinear convolution einsum tensordot linalg_matmul linalg_multi_dot lstm gru rnn_relu
    rnn_tanh lstm_cell gru_cell rnn_relu_cell rnn_tanh_cell multi_head_attention_forward""".split()
)


class FlopCounterMode(TorchFunctionMode):
    """Counts two operations for each multiply-add, in all and by module. A product that it cannot count warns."""

    def __init__(self, mods: Any = None, depth: int = 2, display: bool = True, custom_mapping: Any = None) -> None:
        if custom_mapping:
            refuse("FlopCounterMode's custom_mapping")
        self.depth, self.display = depth, display
        self.flop_counts: defaultdict[str, defaultdict[Any, int]] = defaultdict(lambda: defaultdict(int))

    def __enter__(self) -> Self:
        self.flop_counts.clear()
        self._names: dict[nn.Module, str] = {}
        self._running = ["Global"]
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
        self._running.append(self._names[module])

    def _leave_module(self, module: nn.Module, inputs: Any, output: Any) -> None:
        self._running.pop()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), getattr(func, "__name__", "")
        if name in _RULES:
            operator, products = _RULES[name](result, *args, **{k: v for k, v in (kwargs or {}).items() if k != "out"})
            for owner in set(self._running) if products else ():
                self.flop_counts[owner][operator] += 2 * products
        elif name in _UNCOUNTED:
            warnings.warn(f"tshim's FlopCounterMode does not count {name}: its totals are too low", stacklevel=4)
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


declare(__name__, "", {"": "register_flop_formula"})
