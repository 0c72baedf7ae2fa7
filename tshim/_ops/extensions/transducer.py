"""torchaudio's RNN transducer loss. A path through a lattice of frames and labels emits a label or takes a blank."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._ops.helpers import Array, conformed, require, require_within
from tshim._ops.nn.ctc import log_sum
from tshim._registry import kernel


def _costs(log_probs: Array, targets: Array, frames: Array, labels: Array, blank: int) -> Array:
    """The forward algorithm, by diagonals of the lattice: each depends only on the one before."""
    batch, length, width, _ = log_probs.shape
    following = conformed(jnp.pad(targets, ((0, 0), (0, 1))), (batch, width))
    emitted = jnp.take_along_axis(log_probs, following[:, None, :, None], 3, mode="clip")[..., 0]
    label = jnp.arange(width)
    frame = jnp.arange(length + width - 1)[:, None] - label
    in_time = (frame >= 0) & (frame < frames[:, None, None])

    def by_diagonal(values: Array, allowed: Array) -> Array:
        values = jnp.take_along_axis(values, frame[None], 1, mode="clip", wrap_negative_indices=False)
        return jnp.where(in_time & allowed[:, None], values, -np.inf).swapaxes(0, 1)

    def step(alpha: Array, moves: tuple[Array, Array]) -> tuple[Array, Array]:
        waited = alpha + moves[0]
        advanced = lax.pad(alpha + moves[1], jnp.asarray(-np.inf, alpha.dtype), [(0, 0, 0), (1, -1, 0)])
        return log_sum(waited, advanced), jnp.take_along_axis(waited, labels[:, None], 1, mode="clip")[:, 0]

    start = jnp.broadcast_to(jnp.where(label == 0, 0, -np.inf).astype(log_probs.dtype), (batch, width))
    moves = by_diagonal(log_probs[..., blank], label <= labels[:, None]), by_diagonal(emitted, label < labels[:, None])
    _, ends = lax.scan(step, start, moves)
    return -jnp.take_along_axis(ends, (frames + labels - 1)[None], 0, mode="clip")[0]


def _check(call: dict[str, Any]) -> None:
    names = "logits", "targets", "logit_lengths", "target_lengths"
    logits, targets, *lengths = shapes = [list(call[name].shape) for name in names]
    if call["logits"].dtype not in (dtypes.float32, dtypes.float16):
        raise RuntimeError(f"rnnt_loss: logits must be float32 or float16, not {call['logits'].dtype}")
    for name in names[1:]:
        if call[name].dtype is not dtypes.int32:
            raise RuntimeError(f"rnnt_loss: {name} must be int32, not {call[name].dtype}. Use .int().")
    if len(logits) != 4 or 0 in logits or targets != [logits[0], logits[2] - 1] or lengths != [logits[:1]] * 2:
        raise RuntimeError(
            "rnnt_loss takes logits of shape (B, T, U + 1, C) that are not empty, targets of (B, U) and two lengths of "
            f"(B,), but got {shapes}"
        )
    if not 0 <= call["blank"] < logits[3]:
        raise RuntimeError(f"rnnt_loss: blank must be within [0, {logits[3]}), not {call['blank']}")


@kernel(
    "torchaudio::rnnt_loss_forward(Tensor logits, Tensor targets, Tensor logit_lengths, Tensor target_lengths, "
    "int blank, float clamp, bool fused_log_softmax) -> (Tensor, Tensor)",
    check=_check,
    operands=("logits",),
    opmath=True,
    differentiable=False,
)
def rnnt_loss_forward(
    logits: Array,
    targets: Array,
    logit_lengths: Array,
    target_lengths: Array,
    blank: int,
    clamp: float,
    fused_log_softmax: bool,
) -> tuple[Array, Array]:
    """Each sample's loss, and its gradient, which torchaudio's Python keeps for the backward pass."""
    _, length, width, classes = logits.shape
    for name, lengths, low, high in (("input", logit_lengths, 1, length), ("output", target_lengths, 0, width - 1)):
        message = f"rnnt_loss: {name} length mismatch: the longest is {{}}, which is not the size of the logits"
        require(lengths.max() == high, RuntimeError, message, lengths.max())
        require(lengths.min() >= low, RuntimeError, f"rnnt_loss: an {name} length of {{}} is too small", lengths.min())
    used = jnp.where(jnp.arange(targets.shape[1]) < target_lengths[:, None], targets, 0)
    require_within(jnp, used, 0, classes, RuntimeError, "rnnt_loss: the target {} is not a class")
    in_lattice = (jnp.arange(length) < logit_lengths[:, None])[:, :, None]
    in_lattice &= (jnp.arange(width) <= target_lengths[:, None])[:, None]

    def costs(x: Array) -> Array:
        x = jnp.where(in_lattice[..., None], x, 0)
        return _costs(jax.nn.log_softmax(x) if fused_log_softmax else x, used, logit_lengths, target_lengths, blank)

    found, pull = jax.vjp(costs, logits)
    (grad,) = pull(jnp.ones_like(found))
    return found, jnp.clip(grad, -clamp, clamp) if clamp > 0 else grad
