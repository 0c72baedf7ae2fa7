"""torchaudio's forced alignment: the likeliest CTC path that spells a given transcript."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, require, require_within
from tshim._registry import aten, composite, kernel

_OPERANDS = "Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, int blank"


@kernel(f"_best_ctc_path({_OPERANDS}) -> Tensor", accepts=dtypes.FLOATS, operands=("log_probs",), opmath=True)
def best_ctc_path(log_probs: Array, targets: Array, input_lengths: Array, target_lengths: Array, blank: int) -> Array:
    """Viterbi's algorithm, over states that put a blank before, between and after the labels."""
    (frames, classes), labels = log_probs.shape[1:], targets[0]
    if not 0 <= blank < classes:
        raise RuntimeError(f"forced_align: blank must be within [0, {classes}), not {blank}")
    for name, given, size in (("input", input_lengths[0], frames), ("target", target_lengths[0], labels.shape[0])):
        require(given == size, RuntimeError, f"forced_align: {name} length mismatch: {{}} is not the tensor's", given)
    require_within(jnp, labels, 0, classes, RuntimeError, "forced_align: the target {} is not a class")
    needed = (labels[1:] == labels[:-1]).sum() + labels.shape[0]
    message = "forced_align: targets length is too long for CTC: with its repeats it needs {} frames"
    require(needed <= frames, RuntimeError, message, needed, at_once=True)

    states = jnp.arange(2 * labels.shape[0] + 1)
    symbols = jnp.where(states % 2 == 1, jnp.take(labels, states // 2, mode="clip"), blank)

    def shifted(values: Array, by: int, fill: float) -> Array:
        return lax.pad(values, jnp.asarray(fill, values.dtype), [(by, -by, 0)])

    may_skip = symbols != shifted(symbols, 2, blank)

    def forward(stay: Array, frame: Array) -> tuple[Array, Array]:
        step, skip = shifted(stay, 1, -np.inf), jnp.where(may_skip, shifted(stay, 2, -np.inf), -np.inf)
        moves = jnp.where((skip > step) & (skip > stay), 2, step > stay).astype(np.int8)
        return jnp.maximum(stay, jnp.maximum(step, skip)) + frame[symbols], moves

    # From this state before the first frame, one move reaches just the first blank and the first label.
    scores, moves = lax.scan(forward, jnp.where(states == 0, 0, -np.inf).astype(log_probs.dtype), log_probs[0])
    last = states[-1] - ~(scores[-1] > scores[-2])
    _, path = lax.scan(lambda state, move: (state - move[state], symbols[state]), last, moves, reverse=True)
    return path[None]


@composite(f"torchaudio::forced_align({_OPERANDS}) -> (Tensor, Tensor)")
def forced_align(
    log_probs: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, blank: int
) -> tuple[Tensor, Tensor]:
    shapes = [list(each.shape) for each in (log_probs, targets, input_lengths, target_lengths)]
    if [len(shape) for shape in shapes] != [3, 2, 1, 1] or any(shape[0] != 1 or 0 in shape for shape in shapes):
        raise RuntimeError(
            "forced_align takes a batch of one that is not empty: log_probs of shape (1, T, C), targets of (1, L) and "
            f"two lengths of (1,). It got {shapes}."
        )
    if targets.dtype not in (dtypes.int32, dtypes.int64):
        raise RuntimeError(f"forced_align: targets must be int32 or int64, not {targets.dtype}")
    lengths = (each.to(log_probs.device) for each in (input_lengths, target_lengths))
    return aten._best_ctc_path(log_probs, targets, *lengths, blank), log_probs
