"""The compiled operators of torchvision that its scripted detectors call, written with tshim's."""

from collections.abc import Callable
from typing import Any

import numpy as np

import tshim
from tshim._core import dtypes
from tshim._core.tensor import Tensor


def nms(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    """The indices of the boxes, best first, that overlap no better box that is kept by more than `threshold`."""
    if boxes.ndim != 2 or boxes.size(1) != 4 or scores.shape != boxes.shape[:1]:
        raise RuntimeError(f"nms takes N × 4 boxes and N scores, not {list(boxes.shape)} and {list(scores.shape)}")
    corners, ranks = (
        x.detach().cpu().to(tshim.promote_types(x.dtype, dtypes.float32)).numpy() for x in (boxes, scores)
    )
    areas, rest, kept = (corners[:, 2:] - corners[:, :2]).prod(1), np.argsort(-ranks, kind="stable"), []
    while rest.size:
        best, rest = rest[0], rest[1:]
        kept.append(int(best))
        sides = np.minimum(corners[best, 2:], corners[rest, 2:]) - np.maximum(corners[best, :2], corners[rest, :2])
        shared = np.maximum(sides, 0).prod(1)
        with np.errstate(all="ignore"):
            rest = rest[~((shared / (areas[best] + areas[rest] - shared)).astype(np.float64) > threshold)]
    return tshim.tensor(kept, dtype=dtypes.int64, device=boxes.device)


def _pooling_weights(start: Tensor, length: Tensor, bins: int, samples: int, size: int) -> Tensor:
    """For each region and bin, the mean weight of each pixel along one axis among the bin's linear samples."""
    width = (length / bins)[:, None, None]
    counts = width.ceil().clamp(min=0) if samples <= 0 else tshim.full_like(width, samples)
    steps = tshim.arange(samples if samples > 0 else int(counts.max()), device=start.device)
    bin_starts = start[:, None, None] + tshim.arange(bins, device=start.device)[:, None] * width
    places = bin_starts + (steps + 0.5) * width / counts.clamp(min=1)
    counted = (steps < counts) & (places >= -1) & (places <= size)
    distances = places.clamp(0, size - 1)[..., None] - tshim.arange(size, device=start.device)
    return ((1 - distances.abs()).clamp(min=0) * counted[..., None]).sum(2) / counts.clamp(min=1)


def roi_align(x: Tensor, regions: Tensor, scale: float, height: int, width: int, samples: int, aligned: bool) -> Tensor:
    if x.ndim != 4 or regions.ndim != 2 or regions.size(1) != 5:
        raise RuntimeError(f"roi_align takes images and K × 5 regions, not {list(x.shape)} and {list(regions.shape)}")
    result = x.new_zeros(len(regions), x.size(1), height, width)
    if not len(regions):
        return result
    corners = regions.detach()[:, 1:] * scale - (0.5 if aligned else 0)
    sides = corners[:, 2:] - corners[:, :2]
    sides = sides if aligned else sides.clamp(min=1)
    rows = _pooling_weights(corners[:, 1], sides[:, 1], height, samples, x.size(2)).to(x.dtype)
    columns = _pooling_weights(corners[:, 0], sides[:, 0], width, samples, x.size(3)).to(x.dtype)
    images = regions[:, 0].long()
    # A few regions at a time, since the first product holds a row of the image for each bin and channel.
    for image in images.unique().tolist():
        for chosen in (images == image).nonzero()[:, 0].split(64):
            by_row = tshim.einsum("kph,chw->kcpw", rows[chosen], x[image])
            result[chosen] = tshim.einsum("kcpw,kqw->kcpq", by_row, columns[chosen])
    return result


def _of_tensors(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def checked(first: Any, second: Any, *rest: Any) -> Tensor:
        if not (isinstance(first, Tensor) and isinstance(second, Tensor)):
            raise TypeError(f"{function.__name__} takes two tensors first")
        return function(first, second, *rest)

    return checked


OPERATORS = {"nms": _of_tensors(nms), "roi_align": _of_tensors(roi_align)}
