"""Single steps of the recurrent layers."""

import math
from typing import Any

import tshim
from tshim import Tensor
from tshim.nn import init
from tshim.nn.modules._common import new_parameter, settings
from tshim.nn.modules.module import Module


def reset_recurrent(module: Module) -> None:
    """Draw all parameters from U(-k, k), with k = 1/√hidden_size."""
    bound = 1 / math.sqrt(module.hidden_size) if module.hidden_size else 0
    for parameter in module.parameters():
        init.uniform_(parameter, -bound, bound)


def autocast_dtype(input: Tensor, carried: Tensor | None) -> Any:
    """The dtype that a recurrent layer runs in under autocast, or None where nothing is cast.

    On the CPU PyTorch lowers only the products, so a state that gates carry from step to step keeps its precision.
    """
    kind = input.device.type
    if not tshim.is_autocast_enabled(kind) or input.dtype is tshim.float64 or not input.is_floating_point():
        return None
    lower = tshim.get_autocast_dtype(kind)
    return lower if carried is None or kind != "cpu" else tshim.promote_types(lower, carried.dtype)


def cast(tensors: Any, dtype: Any) -> list[Any]:
    return [tensor if tensor is None or dtype is None else tensor.to(dtype) for tensor in tensors]


class RNNCellBase(Module):
    """Holds input and hidden weights for `num_chunks` gates."""

    _added_later = {"bias": True}

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool, num_chunks: int, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        gates = num_chunks * hidden_size
        self.weight_ih = new_parameter(gates, input_size, device=device, dtype=dtype)
        self.weight_hh = new_parameter(gates, hidden_size, device=device, dtype=dtype)
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name, new_parameter(gates, device=device, dtype=dtype) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        reset_recurrent(self)

    def extra_repr(self) -> str:
        defaults = {"nonlinearity": "tanh"} if "nonlinearity" in vars(self) else {}
        return settings(self, "input_size", "hidden_size", bare=2, bias=True, **defaults)

    def _step(self, cell: Any, input: Tensor, states: list[Tensor] | None, count: int) -> list[Tensor]:
        """Run a cell operator on one or two states, supplying them or the batch dimension where missing."""
        for name, tensor in (("input", input), *(("hidden", state) for state in states or ())):
            if tensor.dim() not in (1, 2):
                raise ValueError(f"{type(self).__name__}: Expected {name} to be 1D or 2D, got {tensor.dim()}D")
        if input.dim() == 1:
            states = states and [state.unsqueeze(0) for state in states]
            return [state.squeeze(0) for state in self._step(cell, input.unsqueeze(0), states, count)]
        states = states or [input.new_zeros((input.shape[0], self.hidden_size))] * count
        dtype = autocast_dtype(input, None if isinstance(self, RNNCell) else states[-1])
        input, *weights = cast((input, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh), dtype)
        states = cast(states, dtype)
        return [cell(input, states[0], *weights)] if count == 1 else list(cell(input, states, *weights))


class RNNCell(RNNCellBase):
    """One step of an Elman network."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        if self.nonlinearity not in ("tanh", "relu"):
            raise RuntimeError(f"Unknown nonlinearity: {self.nonlinearity}")
        return self._step(getattr(tshim, f"rnn_{self.nonlinearity}_cell"), input, None if hx is None else [hx], 1)[0]


class GRUCell(RNNCellBase):
    """One step of a gated recurrent unit."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step(tshim.gru_cell, input, None if hx is None else [hx], 1)[0]


class LSTMCell(RNNCellBase):
    """One step of a long short-term memory."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        hidden, cell = self._step(tshim.lstm_cell, input, None if hx is None else list(hx), 2)
        return hidden, cell
