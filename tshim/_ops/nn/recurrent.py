"""Elman networks, GRUs and LSTMs: one step of each, and stacks of layers over padded or packed sequences."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from tshim._core import dtypes, strides
from tshim._core.sizes import Shape
from tshim._core.state import state as modes
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, require
from tshim._ops.multiplying import widens
from tshim._ops.nn.attention import draw_keep
from tshim._ops.nn.common import Call
from tshim._ops.nn.sweeps import CELLS, States, Trail, affine, sweep
from tshim._registry import Promote, aten, composite, kernel

_OPTIONS = {"promote": Promote.SAME, "accepts": dtypes.INEXACT, "opmath": widens}


def _check_cell(mode: str, x: Shape, states: States, weights: Sequence[Any]) -> None:
    if len(states) != 1 + (mode == "lstm"):
        raise RuntimeError(f"{mode} expects {'two hidden states' if mode == 'lstm' else 'one hidden state'}")
    if len(x) != 2 or any(state.ndim != 2 for state in states):
        raise RuntimeError(f"one step of {mode} takes an input and states of shape (batch, features)")
    for number, state in enumerate(states):
        if state.shape[0] != x[0]:
            raise RuntimeError(f"Input batch size {x[0]} doesn't match hidden{number} batch size {state.shape[0]}")
    output, hidden = states[0].shape[1], states[-1].shape[1]
    rows = CELLS[mode][0] * hidden
    expected = {
        "w_ih": (rows, x[1]),
        "w_hh": (rows, output),
        "b_ih": (rows,),
        "b_hh": (rows,),
        "w_hr": (output, hidden),
    }
    for (name, shape), weight in zip(expected.items(), weights, strict=False):
        if weight is not None and weight.shape != shape:
            raise RuntimeError(
                f"inconsistent input_size or hidden_size: {x[1]} and {hidden} need {name} to be {list(shape)}, "
                f"but it is {list(weight.shape)}"
            )


def _define_cell(mode: str) -> None:
    @kernel(f"{mode}_cell", **_OPTIONS, precision="matmul", is_region=True)
    def cell(x: Array, /, hx: Any, w_ih: Array, w_hh: Array, b_ih: Array | None, b_hh: Array | None) -> Any:
        states = tuple(hx) if mode == "lstm" else (hx,)
        _check_cell(mode, x.shape, states, (w_ih, w_hh, b_ih, b_hh))
        states = CELLS[mode][1](affine(x, w_ih, b_ih), affine(states[0], w_hh, b_hh), states)
        return states if mode == "lstm" else states[0]


class _Packing:
    """Moves rows between a packed sequence and the padded (steps, batch, features) form."""

    def __init__(self, batch_sizes: Array, batch: int, rows: int) -> None:
        falling = (batch_sizes[1:] <= batch_sizes[:-1]).all() & (batch_sizes[0] == batch) & (batch_sizes[-1] >= 0)
        message = f"batch_sizes must fall from the state's batch size, {batch}, and add up to the data's {rows} rows"
        require(falling & (batch_sizes.sum() == rows), RuntimeError, message)
        self.alive = jnp.arange(batch) < batch_sizes[:, None]
        self.places = jnp.flatnonzero(self.alive, size=rows)

    def pad(self, data: Array) -> Array:
        padded = jnp.zeros((self.alive.size, data.shape[1]), data.dtype).at[self.places].set(data, unique_indices=True)
        return padded.reshape(*self.alive.shape, data.shape[1])

    def pack(self, padded: Array) -> Array:
        return padded.reshape(self.alive.size, padded.shape[2])[self.places]


def _by_layer(params: Sequence[Array], hx: Sequence[Array], has_biases: bool, layers: int) -> list[list[Any]]:
    """Five weights for each layer and direction, with None for those that the network does not have."""
    if any(state.ndim != 3 or state.shape[0] != layers for state in hx) or not hx:
        raise RuntimeError(f"each hidden state must be ({layers}, batch, features), not {[list(s.shape) for s in hx]}")
    present = [True, True, has_biases, has_biases, hx[0].shape[2] != hx[-1].shape[2]]
    if len(params) != layers * sum(present):
        raise RuntimeError(f"got an incorrect number of RNN parameters: {len(params)}, not {layers * sum(present)}")
    rest = iter(params)
    return [[next(rest) if flag else None for flag in present] for _ in range(layers)]


def _time_major(call: Call, shape: Shape, position: int) -> Shape | None:
    return strides.in_order(shape, (1, 0, 2)) if call["batch_first"] and position == 0 else None


def _stack(
    x: Array,
    /,
    batch_sizes: Array | None,
    hx: list[Array],
    params: list[Array],
    keep: list[Array],
    mode: str,
    has_biases: bool,
    num_layers: int,
    dropout: float,
    bidirectional: bool,
    batch_first: bool,
    known: Sequence[Array] = (),
) -> tuple[tuple[Array, ...], list[Trail]]:
    """The output and the last states, and each sweep's trail. `known` holds the trails' arrays, if it is given."""
    directions = 1 + bidirectional
    weights = _by_layer(params, hx, has_biases, num_layers * directions)
    if x.ndim != (3 if batch_sizes is None else 2):
        raise RuntimeError(f"the input must be 3-D, or 2-D if it is packed, but has the shape {list(x.shape)}")
    x = x.swapaxes(0, 1) if batch_first else x
    if x.shape[0] == 0:
        raise RuntimeError("Expected sequence length to be larger than 0 in RNN")
    packing = alive = None
    if batch_sizes is not None:
        packing = _Packing(batch_sizes, hx[0].shape[1], x.shape[0])
        x, keep, alive = packing.pad(x), [packing.pad(mask) for mask in keep], packing.alive
    trails: list[Trail] = []
    count, size = len(hx), 1 + 2 * len(hx)
    for layer in range(num_layers):
        if layer and keep:
            x = jnp.where(keep[layer - 1], x * (1 / (1 - dropout) if dropout < 1 else 0), 0)
        for number in range(layer * directions, (layer + 1) * directions):
            first, own = tuple(state[number] for state in hx), tuple(known[number * size : (number + 1) * size])
            _check_cell(mode, x.shape[1:], first, weights[number])
            given = Trail(own[0], own[1 : 1 + count], own[1 + count :]) if own else None
            trails.append(sweep(mode, x, alive, first, weights[number], bool(number % directions), given))
        x = jnp.concatenate([trail.outputs(bool(n)) for n, trail in enumerate(trails[-directions:])], axis=-1)
    x = x.swapaxes(0, 1) if batch_first else x if packing is None else packing.pack(x)
    return (x, *map(jnp.stack, zip(*(trail.last for trail in trails), strict=True))), trails


def _define_stack(name: str, pick: Callable[[Any], Any], extra: str = "", **options: Any) -> None:
    schema = (
        f"{name}(Tensor input, Tensor? batch_sizes, Tensor[] hx, Tensor[] params, Tensor[] keep, str mode, "
        f"bool has_biases, int num_layers, float dropout, bool bidirectional, bool batch_first{extra}) -> Tensor[]"
    )
    function = functools.wraps(_stack)(lambda *args, **kwargs: pick(_stack(*args, **kwargs)))
    kernel(schema, **_OPTIONS, precision="rnn", operands=("x", "hx", "params"), any_device=True, **options)(function)


_RECORDED: dict[str, Any] = {"layout": _time_major, "node": "StackBackward0", "is_region": True}
_define_stack("_recurrent", lambda found: found[0], **_RECORDED)
# A backward pass computes again what it needs of the forward one. These two calls spare it the whole loop.
_define_stack("_recurrent_trails", lambda found: tuple(jax.tree.leaves(found[1])), differentiable=False)
_define_stack("_recurrent_again", lambda found: found[0], ", Tensor[] known", **_RECORDED)


def _define_network(mode: str) -> None:
    @composite(mode)
    def network(
        x: Tensor,
        /,
        hx: Any,
        params: list[Tensor],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool = False,
        batch_sizes: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        states, keep = hx if mode == "lstm" else [hx], []
        if len({tensor.device for tensor in (x, *states, *params)}) > 1:
            raise RuntimeError("Expected all tensors to be on the same device: the input, states and weights differ")
        if train and dropout != 0:
            rows = x.shape[-2::-1] if batch_first else x.shape[:-1]
            shape = (*rows, (1 + bidirectional) * states[0].size(-1))
            keep = [draw_keep(x, shape, dropout) for _ in range(num_layers - 1)]
        options = has_biases, num_layers, dropout if keep else 0.0, bidirectional, batch_first
        arguments = x, batch_sizes, states, params, keep, mode, *options
        records = modes.grad_enabled and any(tensor.requires_grad for tensor in (x, *states, *params))
        if not records or (x.dtype in dtypes.HALVES and widens({"x": x._spec})):  # its trails would be rounded
            return aten._recurrent(*arguments)
        return aten._recurrent_again(*arguments, aten._recurrent_trails(*arguments))


for _mode in CELLS:
    _define_cell(_mode)
    _define_network(_mode)


@kernel("mkldnn_rnn_layer", **_OPTIONS)
def mkldnn_rnn_layer(
    x: Array,
    w_ih: Array,
    w_hh: Array,
    b_ih: Array,
    b_hh: Array,
    h: Array,
    c: Array,
    /,
    reverse: bool,
    batch_sizes: Shape,
    mode: int,
    hidden_size: int,
    num_layers: int,
    has_biases: bool,
    bidirectional: bool,
    batch_first: bool,
    train: bool,
) -> tuple[Array, ...]:
    """One direction of one LSTM layer, always over (steps, batch, features). Its workspace, the last result, is empty.

    The last arguments describe the network that the layer belongs to, and leave its results as they are.
    """
    if mode != 2 or batch_sizes:
        raise NotImplementedError("mkldnn_rnn_layer is implemented only for an LSTM (mode 2) over unpacked sequences")
    if x.ndim != 3 or h.shape[-1:] != (hidden_size,):
        raise RuntimeError(f"expected a 3-D input and states of {hidden_size} features, not {x.shape} and {h.shape}")
    weights = (w_ih, w_hh, b_ih, b_hh, None) if has_biases else (w_ih, w_hh, None, None, None)
    states = tuple(state.reshape(x.shape[1], hidden_size) for state in (h, c))
    _check_cell("lstm", x.shape[1:], states, weights)
    trail = sweep("lstm", x, None, states, weights, reverse)
    last_h, last_c = trail.last
    return trail.outputs(reverse), last_h.reshape(h.shape), last_c.reshape(c.shape), jnp.zeros(0, "uint8")
