"""torchvision's operators on boxes: non-maximum suppression, and the overlap of rotated boxes."""

import jax.numpy as jnp
import numpy as np
from jax import lax

from tshim._core import dtypes
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, from_whole_chunks, in_whole_chunks
from tshim._registry import Promote, aten, composite, kernel

# Suppression compares this many boxes at a time with all the others, so its memory is linear.
_BLOCK = 64


def _overlaps(a: Array, b: Array) -> Array:
    """The intersection over union of boxes whose first axis is x1, y1, x2, y2."""
    width, height = (jnp.maximum(jnp.minimum(a[n + 2], b[n + 2]) - jnp.maximum(a[n], b[n]), 0) for n in range(2))
    areas = [(each[2] - each[0]) * (each[3] - each[1]) for each in (a, b)]
    return width * height / (areas[0] + areas[1] - width * height)


@kernel(
    "_survives_suppression(Tensor boxes, float threshold) -> Tensor",
    opmath=True,
    dynamic=("threshold",),
)
def survives_suppression(boxes: Array, /, threshold: Array) -> Array:
    """For boxes in order of preference: whether each overlaps no earlier survivor by more than `threshold`."""
    blocks = in_whole_chunks(boxes, 0, _BLOCK).transpose(2, 0, 1)
    threshold, comes_before = jnp.asarray(threshold, boxes.dtype), np.triu(np.ones((_BLOCK, _BLOCK), bool), 1)

    def settle(alive: Array, n: Array) -> tuple[Array, Array]:
        block, candidates = blocks[:, n], alive[n]
        beats = (_overlaps(block[:, :, None], block[:, None]) > threshold) & comes_before

        def revise(guesses: tuple[Array, Array]) -> tuple[Array, Array]:
            """Each pass makes the guess right for at least one more box."""
            return candidates & ~(beats & guesses[0][:, None]).any(0), guesses[0]

        kept, _ = lax.while_loop(lambda guesses: (guesses[0] != guesses[1]).any(), revise, (candidates, ~candidates))
        beaten = (_overlaps(block, blocks[..., None]) > threshold) & kept
        return alive & ~beaten.any(-1), kept

    _, kept = lax.scan(settle, jnp.ones(blocks.shape[1:], bool), jnp.arange(blocks.shape[1]))
    return from_whole_chunks(kept, 0, boxes.shape[0])


@composite("torchvision::nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
def nms(dets: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    if dets.ndim != 2 or dets.shape[1] != 4 or scores.shape != dets.shape[:1]:
        raise RuntimeError(
            f"nms takes boxes of shape (N, 4) and scores of shape (N,), but got {list(dets.shape)} and "
            f"{list(scores.shape)}"
        )
    if dets.device != scores.device:
        raise RuntimeError(f"nms got boxes on {dets.device} and scores on {scores.device}. Move one with .to(device).")
    if dets.dtype is not scores.dtype and dets.device.type == "cpu":
        raise RuntimeError(f"nms takes boxes and scores of one dtype, but got {dets.dtype} and {scores.dtype}")
    if dets.dtype not in (dtypes.FULL_FLOATS if dets.device.type == "cpu" else dtypes.FLOATS):
        raise NotImplementedError(f"\"nms\" not implemented for '{dets.dtype.label}'. Use .float().")
    order = aten.argsort(scores, stable=True, descending=True)
    if dets.shape[0] == 0:
        return order
    threshold = float(iou_threshold)
    if dets.dtype is dtypes.float32 and float(np.float32(threshold)) > threshold:
        threshold = float(np.nextafter(np.float32(threshold), -np.inf))  # torchvision compares in float64
    return aten.masked_select(order, aten._survives_suppression(aten.index_select(dets.detach(), 0, order), threshold))


@composite("torchvision::qnms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
def qnms(dets: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """It takes the integers of quantized tensors, whose scales and zero points change no overlap and no order."""
    return nms(dets.float(), scores.float(), iou_threshold)


def _area_within(xs: list[Array], ys: list[Array], right: Array, top: Array) -> Array:
    """The area of a polygon's part in the rectangle with the corners ±(right, top).

    That is the integral of x dy around its outline, once the outline is clamped to the rectangle.
    """

    def crossings(start: Array, change: Array, limit: Array, low: Array, high: Array) -> list[Array]:
        pair = [(side - start) / jnp.where(change == 0, 1, change) for side in (-limit, limit)]
        return [jnp.clip(each, low, high) for each in (jnp.minimum(*pair), jnp.maximum(*pair))]

    total = jnp.zeros_like(xs[0])
    for n, (x, y) in enumerate(zip(xs, ys, strict=True)):
        dx, dy = xs[n - 1] - x, ys[n - 1] - y
        enters, leaves = crossings(y, dy, top, 0, 1)
        times = [enters, *crossings(x, dx, right, enters, leaves), leaves]
        for early, late in zip(times, times[1:], strict=False):
            total += jnp.clip(x + dx * (early + late) / 2, -right, right) * dy * (late - early)
    return abs(total)


@kernel(
    "torchvision::box_iou_rotated(Tensor boxes1, Tensor boxes2) -> Tensor",
    promote=Promote.SAME,
    accepts=dtypes.FULL_FLOATS,
    differentiable=False,
)
def box_iou_rotated(a: Array, b: Array, /) -> Array:
    """A box is its centre's x and y, its width and height, and its anticlockwise angle in degrees."""
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != 5 or b.shape[1] != 5:
        raise RuntimeError(f"rotated boxes must have the shape (N, 5), but have {list(a.shape)} and {list(b.shape)}")

    def turned(x: Array, y: Array, degrees: Array) -> tuple[Array, Array]:
        cos, sin = jnp.cos(jnp.radians(degrees)), jnp.sin(jnp.radians(degrees))
        return x * cos + y * sin, y * cos - x * sin

    a, b = a.T[:, :, None], b.T[:, None]
    # The corners of `b`, in the frame where `a` is upright and centred.
    x, y = turned(b[0] - a[0], b[1] - a[1], -a[4])
    corners = [turned(i * b[2] / 2, j * b[3] / 2, b[4] - a[4]) for i, j in ((1, 1), (-1, 1), (-1, -1), (1, -1))]
    shared = _area_within([x + each[0] for each in corners], [y + each[1] for each in corners], a[2] / 2, a[3] / 2)
    first, second = a[2] * a[3], b[2] * b[3]
    # Rounding leaves a trace of area between boxes that do not meet.
    meet = shared > 8 * jnp.finfo(a.dtype).eps * jnp.minimum(abs(a[2]) * (b[2] + b[3]), first + second)
    found = jnp.where(meet & (first > 0) & (second > 0), shared / (first + second - shared), 0)
    return jnp.minimum(found, 1).astype(np.float32)
