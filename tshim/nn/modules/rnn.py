"""Recurrent layers over whole sequences, padded or packed."""

import numbers
import warnings
from typing import TYPE_CHECKING, Any

import tshim
from tshim import Tensor
from tshim.nn.modules._common import describe, new_parameter
from tshim.nn.modules._rnn_cells import GRUCell, LSTMCell, RNNCell, RNNCellBase, autocast_dtype, cast, reset_recurrent
from tshim.nn.modules.module import Module
from tshim.nn.utils.rnn import PackedSequence

# Pickles name these classes by PyTorch's path.
RNNCellBase.__module__ = RNNCell.__module__ = GRUCell.__module__ = LSTMCell.__module__ = __name__

_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}
# Attributes in PyTorch's pickles that are properties here.
_DERIVED = ("_flat_weights", "all_weights")


def _check_settings(layer: "RNNBase", dropout: Any) -> None:
    if isinstance(dropout, bool) or not isinstance(dropout, numbers.Real) or not 0 <= layer.dropout <= 1:
        raise ValueError(f"dropout should be a number in range [0, 1], got {dropout!r}")
    for name, kind in (("bias", bool), ("batch_first", bool), ("input_size", int), ("hidden_size", int)):
        if not isinstance(value := getattr(layer, name), kind):
            raise TypeError(f"{name} should be of type {kind.__name__}, got: {type(value).__name__}")
    for name in ("input_size", "hidden_size", "num_layers"):
        if getattr(layer, name) <= 0:
            raise ValueError(f"{name} must be greater than zero, got {getattr(layer, name)}")
    if not 0 <= layer.proj_size < layer.hidden_size:
        raise ValueError(f"proj_size has to be smaller than hidden_size and not negative, got {layer.proj_size}")
    if layer.mode not in _GATES:
        raise ValueError(f"Unrecognized RNN mode: {layer.mode}")
    if layer.dropout and layer.num_layers == 1:
        warnings.warn(
            "dropout acts between layers, so non-zero dropout expects num_layers greater than 1", stacklevel=4
        )


class RNNBase(Module):
    """Holds the weights of each layer and direction, and runs the operator that `mode` names."""

    _added_later = {"proj_size": 0}

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.mode, self.input_size, self.hidden_size, self.proj_size = mode, input_size, hidden_size, proj_size
        self.num_layers, self.bidirectional, self.bias = num_layers, bidirectional, bias
        self.batch_first, self.dropout = batch_first, float(dropout)
        _check_settings(self, dropout)
        groups = self._weight_shapes()
        for shapes in groups:
            for name, shape in shapes.items():
                setattr(self, name, new_parameter(*shape, device=device, dtype=dtype))
        self._all_weights = [list(shapes) for shapes in groups]
        self._flat_weights_names = [name for names in self._all_weights for name in names]
        self.reset_parameters()

    def _weight_shapes(self) -> list[dict[str, tuple[int, ...]]]:
        """For each layer and direction, the shapes of its weights by name."""
        gates, width = _GATES[self.mode] * self.hidden_size, self.proj_size or self.hidden_size
        directions = ("", "_reverse") if self.bidirectional else ("",)
        groups = []
        for layer in range(self.num_layers):
            inputs = width * len(directions) if layer else self.input_size
            shapes: dict[str, tuple[int, ...]] = {"weight_ih": (gates, inputs), "weight_hh": (gates, width)}
            shapes |= {"bias_ih": (gates,), "bias_hh": (gates,)} if self.bias else {}
            shapes |= {"weight_hr": (self.proj_size, self.hidden_size)} if self.proj_size else {}
            groups += [{f"{name}_l{layer}{way}": shape for name, shape in shapes.items()} for way in directions]
        return groups

    def reset_parameters(self) -> None:
        reset_recurrent(self)

    def flatten_parameters(self) -> None:
        """Do nothing: packing the weights into one buffer matters only to cuDNN, and changes no result."""

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The weights, grouped by layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights(self) -> list[Tensor]:
        # Looked up on each call, so that it follows parametrizations and replaced parameters.
        return [getattr(self, name) for name in self._flat_weights_names]

    def __getstate__(self) -> dict[str, Any]:
        # PyTorch keeps this list as an attribute, and needs it to unpickle.
        return super().__getstate__() | {"_flat_weights": [self._parameters.get(n) for n in self._flat_weights_names]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name not in _DERIVED})
        groups = state.get("_all_weights")
        if not groups or not isinstance(groups[0][0], str):  # the first releases listed the tensors themselves
            self._all_weights = [list(shapes) for shapes in self._weight_shapes()]
        vars(self).setdefault("_flat_weights_names", [name for names in self._all_weights for name in names])

    def check_input(self, input: Tensor, batch_sizes: Tensor | None) -> None:
        """Check the dtype and shape of a batched or packed input."""
        dims, dtype = 3 if batch_sizes is None else 2, getattr(self, self._flat_weights_names[0]).dtype
        if input.dtype != dtype and not tshim.is_autocast_enabled(input.device.type):
            raise ValueError(f"RNN input dtype ({input.dtype}) does not match weight dtype ({dtype})")
        if input.dim() != dims:
            raise RuntimeError(f"input must have {dims} dimensions, got {input.dim()}")
        if input.shape[-1] != self.input_size:
            raise RuntimeError(
                f"input.size(-1) must be equal to input_size. Expected {self.input_size}, got {input.shape[-1]}"
            )

    def get_expected_hidden_size(self, input: Tensor, batch_sizes: Tensor | None) -> tuple[int, int, int]:
        """Return the hidden state's shape: (layers · directions, batch, features)."""
        batch = input.shape[0 if self.batch_first else 1] if batch_sizes is None else batch_sizes[0].item()
        return self.num_layers * (2 if self.bidirectional else 1), batch, self.proj_size or self.hidden_size

    def check_hidden_size(
        self, hx: Tensor, expected_hidden_size: tuple[int, int, int], msg: str = "Expected hidden size {}, got {}"
    ) -> None:
        """Check one state's shape."""
        if tuple(hx.shape) != expected_hidden_size:
            raise RuntimeError(msg.format(expected_hidden_size, list(hx.shape)))

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        """Check a batched or packed input together with its state."""
        self.check_input(input, batch_sizes)
        shapes = self._state_shapes(input, batch_sizes)
        for index, (state, shape) in enumerate(zip(self._unpack(hidden), shapes, strict=True)):
            name = f"hidden[{index}]" if self.mode == "LSTM" else "hidden"
            self.check_hidden_size(state, shape, f"Expected {name} size {{}}, got {{}}")

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> Any:
        """Reorder a state's batch."""
        return hx if permutation is None else self._pack([s.index_select(1, permutation) for s in self._unpack(hx)])

    def _state_shapes(self, input: Tensor, batch_sizes: Tensor | None) -> list[tuple[int, int, int]]:
        shape = self.get_expected_hidden_size(input, batch_sizes)
        return [shape, (*shape[:2], self.hidden_size)] if self.mode == "LSTM" else [shape]

    def _unpack(self, hx: Any) -> list[Tensor]:
        return [hx[0], hx[1]] if self.mode == "LSTM" else [hx]

    def _pack(self, states: list[Tensor]) -> Any:
        return tuple(states) if self.mode == "LSTM" else states[0]

    def _run(self, input: Tensor, hx: Any, batch_sizes: Tensor | None, order: Tensor | None) -> tuple[Tensor, Any]:
        if hx is None:
            hx, order = self._pack([input.new_zeros(shape) for shape in self._state_shapes(input, batch_sizes)]), None
        self.check_forward_args(input, hx, batch_sizes)
        operator, states = getattr(tshim, self.mode.lower()), self._unpack(self.permute_hidden(hx, order))
        # PyTorch has one fused operator for a plain LSTM, and autocast lowers all of it.
        gated = self.mode == "GRU" or (self.mode == "LSTM" and (self.proj_size or batch_sizes is not None))
        dtype = autocast_dtype(input, states[-1] if gated else None)
        (input, *weights), hx = cast((input, *self._flat_weights), dtype), self._pack(cast(states, dtype))
        options = weights, self.bias, self.num_layers, self.dropout, self.training, self.bidirectional
        if batch_sizes is None:
            output, *states = operator(input, hx, *options, self.batch_first)
        else:
            output, *states = operator(input, batch_sizes, hx, *options)
        if dtype is not None and self.proj_size:
            output, states[0] = cast((output, states[0]), autocast_dtype(input, None))
        return output, self._pack(states)

    def forward(self, input: Any, hx: Any = None) -> tuple[Any, Any]:
        if isinstance(input, PackedSequence):
            data, hx = self._run(input.data, hx, input.batch_sizes, input.sorted_indices)
            return PackedSequence(data, *input[1:]), self.permute_hidden(hx, input.unsorted_indices)
        dims = input.dim()
        if dims not in (2, 3):
            raise ValueError(f"{type(self).__name__}: Expected input to be 2D or 3D, got {dims}D")
        if hx is not None and any(state.dim() != dims for state in self._unpack(hx)):
            raise RuntimeError(
                f"For {'batched' if dims == 3 else 'unbatched'} {dims}-D input, hx should also be {dims}-D"
            )
        if dims == 3:
            return self._run(input, hx, None, None)
        batch_dim = 0 if self.batch_first else 1
        hx = None if hx is None else self._pack([state.unsqueeze(1) for state in self._unpack(hx)])
        output, hx = self._run(input.unsqueeze(batch_dim), hx, None, None)
        return output.squeeze(batch_dim), self._pack([state.squeeze(1) for state in self._unpack(hx)])

    extra_repr = describe(
        "input_size",
        "hidden_size",
        bare=2,
        proj_size=0,
        num_layers=1,
        bias=True,
        batch_first=False,
        dropout=0,
        bidirectional=False,
    )


def _refuse_projection(kwargs: dict[str, Any]) -> None:
    if "proj_size" in kwargs:
        raise ValueError("proj_size argument is only supported for LSTM")


class RNN(RNNBase):
    """A plain (Elman) recurrent network. `rnn(input, h_0)` returns `(output, h_n)`.

    By position, `nonlinearity` comes after `num_layers`.

    Formula:
        h = tanh(W_ih x + b_ih + W_hh h + b_hh), at each step

    Args:
        input_size: The features of each step's input.
        hidden_size: H, the features of the state.
        num_layers: How many layers are stacked. Each reads the outputs of the one below.
        nonlinearity: "tanh" or "relu".
        bias: Whether to learn the terms b.
        batch_first: Input and output are (N, L, features). The state's layout does not change.
        dropout: The probability of dropout between layers, in training.
        bidirectional: Also run from the last step to the first, with other weights. Then D is 2, and otherwise 1.
        device: Where the parameters are made. None means the default device.
        dtype: The parameters' dtype. None means the default dtype.

    Shape:
        input: (L, N, input_size) for L steps of N sequences, (L, input_size) for one, or a `PackedSequence`.
        output: (L, N, D * H), the last layer's h at every step.
        h_0, h_n: (D * num_layers, N, H), the first and last states. h_0 is zeros if it is left out.

    Example:
        >>> import tshim as torch
        >>> output, h_n = torch.nn.RNN(3, 4)(torch.ones(5, 2, 3))
        >>> output.shape, h_n.shape
        (torch.Size([5, 2, 4]), torch.Size([1, 2, 4]))
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            input_size: int,
            hidden_size: int,
            num_layers: int = 1,
            nonlinearity: str = "tanh",
            bias: bool = True,
            batch_first: bool = False,
            dropout: float = 0.0,
            bidirectional: bool = False,
            *,
            device: Any = None,
            dtype: Any = None,
        ) -> None: ...

    else:

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            _refuse_projection(kwargs)
            self.nonlinearity = args[3] if len(args) > 3 else kwargs.pop("nonlinearity", "tanh")
            if self.nonlinearity not in ("tanh", "relu"):
                raise ValueError(f"Unknown nonlinearity {self.nonlinearity!r}: choose 'tanh' or 'relu'")
            super().__init__(f"RNN_{self.nonlinearity.upper()}", *args[:3], *args[4:], **kwargs)


class GRU(RNNBase):
    """A network of gated recurrent units. `gru(input, h_0)` returns `(output, h_n)`.

    Formula:
        r = sigmoid(W_ir x + b_ir + W_hr h + b_hr)
        z = sigmoid(W_iz x + b_iz + W_hz h + b_hz)
        h = z * h + (1 - z) * tanh(W_in x + b_in + r * (W_hn h + b_hn))

    Args:
        input_size: The features of each step's input.
        hidden_size: H, the features of the state.
        num_layers: How many layers are stacked. Each reads the outputs of the one below.
        bias: Whether to learn the terms b.
        batch_first: Input and output are (N, L, features). The state's layout does not change.
        dropout: The probability of dropout between layers, in training.
        bidirectional: Also run from the last step to the first, with other weights. Then D is 2, and otherwise 1.
        device: Where the parameters are made. None means the default device.
        dtype: The parameters' dtype. None means the default dtype.

    Shape:
        input: (L, N, input_size) for L steps of N sequences, (L, input_size) for one, or a `PackedSequence`.
        output: (L, N, D * H), the last layer's h at every step.
        h_0, h_n: (D * num_layers, N, H), the first and last states. h_0 is zeros if it is left out.

    Example:
        >>> import tshim as torch
        >>> output, h_n = torch.nn.GRU(3, 4)(torch.ones(5, 2, 3))
        >>> output.shape, h_n.shape
        (torch.Size([5, 2, 4]), torch.Size([1, 2, 4]))
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            input_size: int,
            hidden_size: int,
            num_layers: int = 1,
            bias: bool = True,
            batch_first: bool = False,
            dropout: float = 0.0,
            bidirectional: bool = False,
            *,
            device: Any = None,
            dtype: Any = None,
        ) -> None: ...

    else:

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            _refuse_projection(kwargs)
            super().__init__("GRU", *args, **kwargs)


class LSTM(RNNBase):
    """A long short-term memory network. `lstm(input, (h_0, c_0))` returns `(output, (h_n, c_n))`.

    Formula:
        i, f, g, o = the four quarters of W_ih x + b_ih + W_hh h + b_hh
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h = sigmoid(o) * tanh(c)

    Args:
        input_size: The features of each step's input.
        hidden_size: H, the features of the state.
        num_layers: How many layers are stacked. Each reads the outputs of the one below.
        bias: Whether to learn the terms b.
        batch_first: Input and output are (N, L, features). The state's layout does not change.
        dropout: The probability of dropout between layers, in training.
        bidirectional: Also run from the last step to the first, with other weights. Then D is 2, and otherwise 1.
        proj_size: If above 0, a learned matrix projects h to this size, which replaces H for h and the output.
        device: Where the parameters are made. None means the default device.
        dtype: The parameters' dtype. None means the default dtype.

    Shape:
        input: (L, N, input_size) for L steps of N sequences, (L, input_size) for one, or a `PackedSequence`.
        output: (L, N, D * H), the last layer's h at every step.
        h_0, c_0, h_n, c_n: (D * num_layers, N, H). The first two are zeros if they are left out.

    Example:
        >>> import tshim as torch
        >>> lstm = torch.nn.LSTM(3, 4, batch_first=True)
        >>> output, (h_n, c_n) = lstm(torch.ones(2, 5, 3))
        >>> output.shape, h_n.shape
        (torch.Size([2, 5, 4]), torch.Size([1, 2, 4]))
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            input_size: int,
            hidden_size: int,
            num_layers: int = 1,
            bias: bool = True,
            batch_first: bool = False,
            dropout: float = 0.0,
            bidirectional: bool = False,
            proj_size: int = 0,
            device: Any = None,
            dtype: Any = None,
        ) -> None: ...

    else:

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__("LSTM", *args, **kwargs)

    def get_expected_cell_size(self, input: Tensor, batch_sizes: Tensor | None) -> tuple[int, int, int]:
        """Return the cell state's shape."""
        return self._state_shapes(input, batch_sizes)[1]
