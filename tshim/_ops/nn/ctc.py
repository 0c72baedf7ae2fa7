"""The connectionist temporal classification loss."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._core.tensor import Tensor, from_host
from tshim._ops.derivation import pull_back
from tshim._ops.helpers import Array, index_dtype, require, require_within
from tshim._ops.nn.common import MEAN, named_by_reduction, reduced, with_gradient_of
from tshim._ops.nn.softmax import masked_exponentials
from tshim._registry import aten, composite, kernel

Lengths = Tensor | Sequence[int]


def log_sum(*terms: Array) -> Array:
    """`log(sum(exp(terms)))`, with a gradient of zero and not NaN where they are all -inf."""
    stacked = jnp.stack(terms)
    _, total, shift = masked_exponentials(stacked, (0,))
    return jnp.where((stacked == -jnp.inf).all(0), -jnp.inf, (jnp.log(total) + shift)[0])


def _padded_labels(targets: Array, lengths: Array, length: int) -> Array:
    require_within(jnp, lengths, 0, length + 1, RuntimeError, f"a target length of {{}} is outside [0, {length}]")
    if targets.ndim == 2:
        return targets
    message = f"the target lengths add up to {{}}, but the concatenated targets have the size {targets.size}"
    require(lengths.sum() == targets.size, RuntimeError, message, lengths.sum())
    if targets.size == 0:
        return jnp.zeros((lengths.size, length), targets.dtype)
    return jnp.take(targets, (lengths.cumsum() - lengths)[:, None] + jnp.arange(length), mode="clip")


def _log_likelihood(log_probs: Array, running: Array, labels: Array, lengths: Array, blank: int) -> Any:
    """The forward algorithm and its table, over states that put a blank before, between and after the labels."""
    batch, states = labels.shape[0], 2 * labels.shape[1] + 1
    symbols = jnp.full((batch, states), blank, labels.dtype).at[:, 1::2].set(labels)
    emitted = jnp.where(running[..., None], jnp.take_along_axis(log_probs, symbols[None], 2, mode="clip"), 0)

    def shifted(values: Array, by: int, fill: float) -> Array:
        return jnp.pad(values, ((0, 0), (by, 0)), constant_values=fill)[:, :states]

    may_skip = symbols != shifted(symbols, 2, blank)

    def step(alpha: Array, frame: tuple[Array, Array]) -> tuple[Array, Array]:
        skipped = jnp.where(may_skip, shifted(alpha, 2, -jnp.inf), -jnp.inf)
        moved = log_sum(alpha, shifted(alpha, 1, -jnp.inf), skipped) + frame[0]
        return jnp.where(frame[1][:, None], moved, alpha), moved

    # From this state before the first frame, one step reaches just the first blank and the first label.
    start = jnp.full((batch, states), -jnp.inf, log_probs.dtype).at[:, 0].set(0)
    alpha, table = lax.scan(step, start, (emitted, running))
    ends = (jnp.take_along_axis(a, 2 * lengths[:, None], 1, mode="clip") for a in (alpha, shifted(alpha, 1, -jnp.inf)))
    reached = running[..., None] & (jnp.arange(states) <= 2 * lengths[:, None])
    return log_sum(*ends)[:, 0], jnp.where(reached, table, -jnp.inf).swapaxes(0, 1)


def _losses(
    log_probs: Array,
    targets: Array,
    input_lengths: Array,
    target_lengths: Array,
    length: int,
    blank: int,
    zero_infinity: bool,
) -> tuple[Array, Array]:
    """Each sample's loss, which `zero_infinity` leaves infinite, and the table of the forward algorithm."""
    shape = log_probs.shape[1:-1]
    if log_probs.ndim not in (2, 3) or log_probs.size == 0:
        raise RuntimeError(f"log_probs must be (T, N, C) or (T, C) and not empty, but is {list(log_probs.shape)}")
    log_probs = log_probs if shape else log_probs[:, None]
    frames, batch, classes = log_probs.shape
    if not 0 <= blank < classes:
        raise RuntimeError(f"blank must be in label range [0, {classes}), not {blank}")
    if not input_lengths.size == target_lengths.size == batch:
        raise RuntimeError(f"input_lengths and target_lengths must be of size batch_size, {batch}")
    if targets.ndim not in (1, 2) or targets.shape[:-1] not in ((), (batch,)):
        raise RuntimeError(f"targets must be 1-D, or 2-D with {batch} rows, but have the shape {list(targets.shape)}")
    steps, lengths = (values.ravel().astype(index_dtype()) for values in (input_lengths, target_lengths))
    require_within(jnp, steps, 0, frames + 1, RuntimeError, f"an input length of {{}} is outside [0, {frames}]")
    labels = _padded_labels(targets.astype(index_dtype()), lengths, length)
    running = jnp.arange(frames)[:, None] < steps
    likelihood, table = _log_likelihood(log_probs, running, labels, lengths, blank)
    losses = -likelihood

    # PyTorch's gradient is that for the logits under a log-softmax: it adds the probabilities to the true one.
    # A target that cannot be reached has a NaN gradient.
    mass = jnp.exp(jnp.where(running[..., None], log_probs, -jnp.inf)).sum((0, 2))
    impossible = losses == jnp.inf
    poison = jnp.where(impossible, jnp.nan, jnp.ones_like(mass))
    source = jnp.where(impossible, 0, losses + mass) if zero_infinity else losses + mass * poison
    return with_gradient_of(losses, source), table


_OPERANDS = "Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, int length, int blank"
_OPTIONS: dict[str, Any] = {"accepts": dtypes.FULL_FLOATS, "any_device": True, "constant": ("targets",)}

kernel(
    f"_ctc_table({_OPERANDS}, bool zero_infinity) -> (Tensor, Tensor)",
    **_OPTIONS,
    differentiable=(True, False),
    node="CtcLossBackward0",
)(_losses)


@kernel(
    f"_ctc({_OPERANDS}, int reduction, bool zero_infinity) -> Tensor",
    **_OPTIONS,
    node=named_by_reduction("CtcLossBackward0"),
)
def _ctc(
    log_probs: Array,
    targets: Array,
    steps: Array,
    lengths: Array,
    /,
    length: int,
    blank: int,
    reduction: int,
    zero_infinity: bool,
) -> Array:
    losses, _ = _losses(log_probs, targets, steps, lengths, length, blank, zero_infinity)
    if zero_infinity:
        losses = jnp.where(losses == jnp.inf, 0, losses)
    if reduction == MEAN:
        losses /= jnp.maximum(lengths.ravel(), 1).astype(losses.dtype)
    return reduced(losses.reshape(log_probs.shape[1:-1]), reduction)


@kernel(f"_ctc_backward({_OPERANDS}, bool zero_infinity, Tensor grad) -> Tensor", **_OPTIONS)
def _ctc_backward(
    log_probs: Array,
    targets: Array,
    steps: Array,
    lengths: Array,
    /,
    length: int,
    blank: int,
    zero_infinity: bool,
    grad: Array,
) -> Array:
    return pull_back(lambda x: _losses(x, targets, steps, lengths, length, blank, zero_infinity)[0], [log_probs], grad)[
        0
    ]


def _as_tensors(targets: Tensor, input_lengths: Lengths, target_lengths: Lengths) -> tuple[Tensor, Tensor, Tensor, int]:
    """The targets, both lengths, and the room that the longest target needs."""
    steps, lengths = (
        values if isinstance(values, Tensor) else from_host(np.array(values, np.int64))
        for values in (input_lengths, target_lengths)
    )
    if steps.dtype not in dtypes.INTS or lengths.dtype not in dtypes.INTS:
        raise RuntimeError(f"input_lengths and target_lengths must be integral, not {steps.dtype} and {lengths.dtype}")
    if targets.ndim == 2:
        length = targets.shape[1]
    else:
        given = lengths.flatten().tolist() if isinstance(target_lengths, Tensor) else target_lengths
        length = max([0, *given])
    return targets, steps, lengths, length


@composite("ctc_loss")
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int,
    reduction: int,
    zero_infinity: bool,
) -> Tensor:
    return aten._ctc(log_probs, *_as_tensors(targets, input_lengths, target_lengths), blank, reduction, zero_infinity)


@composite("_ctc_loss")
def unreduced(
    log_probs: Tensor, targets: Tensor, input_lengths: Lengths, target_lengths: Lengths, blank: int, zero_infinity: bool
) -> Any:
    operands = _as_tensors(targets, input_lengths, target_lengths)
    losses, table = aten._ctc_table(log_probs, *operands, blank, zero_infinity)
    return losses, table[..., : 2 * max(operands[2].flatten().tolist()) + 1].contiguous()


@composite("_ctc_loss_backward")
def unreduced_backward(
    grad: Tensor,
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    neg_log_likelihood: Tensor,
    log_alpha: Tensor,
    blank: int,
    zero_infinity: bool,
) -> Any:
    """The two saved results follow from the other arguments, and are computed again."""
    return aten._ctc_backward(
        log_probs, *_as_tensors(targets, input_lengths, target_lengths), blank, zero_infinity, grad
    )
