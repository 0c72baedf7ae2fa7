"""The operators that torchvision and torchaudio ship in C++, called through `torch.ops`, so with neither installed.

`tools/record_extensions.py` records them.
"""

import numpy as np

from tests.libraries.scenarios import Scenarios
from tests.recordings import outcome

SCENARIOS = Scenarios()
# Inside, over each edge, outside, smaller than a pixel, empty, backwards, and with edges that round from a half.
REGIONS = [
    [0, 1.2, 2.3, 9.1, 7.7],
    [1, -5, -3.4, 20.5, 17],
    [1, 30, 30, 40, 40],
    [0, 4.1, 4.2, 4.6, 4.9],
    [0, 4, 4, 4, 4],
    [1, 9, 8, 2, 1],
    [0, 1, 3, 11, 9],
]


def _normal(torch, *shape):
    return torch.tensor(np.random.normal(size=shape), dtype=torch.float32, requires_grad=True)


def _with_gradients(torch, found, *inputs):
    first = found[0] if isinstance(found, tuple) else found
    return found, torch.autograd.grad(first, inputs, _normal(torch, *first.shape).detach())


POOLINGS = {
    "roi_align": ("roi_align", 2, False),
    "roi_align-adaptive": ("roi_align", -1, True),
    "roi_pool": ("roi_pool",),
    "ps_roi_align": ("ps_roi_align", -1),
    "ps_roi_pool": ("ps_roi_pool",),
}


@SCENARIOS.each(POOLINGS)
def pooling(case, torch, folder):
    name, *options = POOLINGS[case]
    x = _normal(torch, 2, 6 if name.startswith("ps") else 2, 5, 6)
    return _with_gradients(
        torch, getattr(torch.ops.torchvision, name)(x, torch.tensor(REGIONS), 0.5, 3, 2, *options), x
    )


@SCENARIOS.add
def pooling_of_nothing_and_of_bad_input(torch, folder):
    vision, x, rois = torch.ops.torchvision, _normal(torch, 1, 2, 2, 2), torch.zeros(1, 5)
    empty = _with_gradients(torch, vision.roi_pool(x, rois[:0], 1.0, 2, 2), x)
    return empty, outcome(vision.roi_pool, x, rois.double(), 1.0, 2, 2), outcome(vision.ps_roi_pool, x, rois, 1.0, 2, 2)


@SCENARIOS.add
def autocast_keeps_the_dtype_of_the_features(torch, folder):
    x = _normal(torch, 2, 2, 5, 6).detach().bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        return torch.ops.torchvision.roi_align(x, torch.tensor(REGIONS), 0.5, 3, 2, 2, False)


@SCENARIOS.add
def quantized_forms(torch, folder):
    x, rois = torch.arange(30, dtype=torch.uint8).reshape(1, 1, 5, 6) * 7, torch.tensor([[3, 4, 6, 11, 10]]).byte()
    boxes, scores = torch.tensor([[0, 0, 200, 200], [10, 0, 200, 200]]).byte(), torch.tensor([1, 2]).byte()
    pooled = torch.ops.torchvision.qroi_align(x, rois, 0.1, 20, 0.7, 3, 1.0, 2, 2, 2, False)
    return pooled, torch.ops.torchvision.qnms(boxes, scores, 0.5)


@SCENARIOS.add
def nms(torch, folder):
    """Whole numbers give ties in the scores, and overlaps that equal a threshold."""
    corners, suppress = np.random.randint(0, 12, (150, 2)), torch.ops.torchvision.nms
    boxes = torch.tensor(np.c_[corners, corners + np.random.randint(0, 8, (150, 2))]).float()
    scores = torch.tensor(np.random.randint(0, 30, 150)).float()
    chain = torch.arange(150.0)[:, None] * torch.tensor([1, 0, 1, 0]) + torch.tensor([0, 0, 4, 1])
    kept = [suppress(boxes, scores, threshold) for threshold in (0.0, 0.1, 0.3, 0.5)]
    bad = [outcome(suppress, *pair, 0.5) for pair in ((boxes[:, :3], scores), (boxes, scores[1:]))]
    return kept, suppress(chain, -chain[:, 0], 0.5), suppress(boxes[:0], scores[:0], 0.5), bad


@SCENARIOS.add
def rotated_boxes(torch, folder):
    rows = [[0, 0, 4, 2, 0], [0, 0, 2, 4, 90], [4, 0, 4, 2, 0], [1, 1, 5, 1, 30], [1, 1, 5, 1, -30], [0, 0, 0, 3, 10]]
    boxes = torch.tensor([*rows, [40, 9, 3, 3, 17], [0.5, 0, 1, 0.5, 200]])
    return torch.ops.torchvision.box_iou_rotated(boxes, boxes)


@SCENARIOS.add
def deformable_convolution(torch, folder):
    """The second sample has no offsets, as a new layer has, and there the gradient is one-sided."""
    x, weight, offset, mask, bias = (
        _normal(torch, *shape) for shape in ((2, 4, 4, 5), (2, 2, 3, 2), (2, 24, 2, 3), (2, 12, 2, 3), (2,))
    )
    offset.data[1] = 0
    operands, convolve = (x, weight, offset, mask, bias), torch.ops.torchvision.deform_conv2d
    found = _with_gradients(torch, convolve(*operands, 2, 1, 1, 0, 1, 2, 2, 2, True), *operands)
    return found, outcome(convolve, *operands, 1, 1, 1, 0, 1, 2, 2, 2, True)


@SCENARIOS.add
def recursive_filters(torch, folder):
    audio, x, output = torch.ops.torchaudio, _normal(torch, 2, 2, 9).detach(), torch.zeros(2, 2, 11)
    output[..., :2] = 0.5
    audio._lfilter_core_loop(x, torch.tensor([[0.2, -0.5, 1], [-0.1, 0.7, 1]]), output)
    written = torch.ones(2), torch.zeros(2), torch.zeros(2, 9)
    audio._overdrive_core_loop(x[0], x[1], *written)
    return output, written


@SCENARIOS.add
def forced_alignment(torch, folder):
    def align(log_probs, targets, frames=10):
        return torch.ops.torchaudio.forced_align(
            log_probs, torch.tensor([targets]), torch.tensor([frames]), torch.tensor([len(targets)]), 0
        )[0]

    scores = _normal(torch, 1, 10, 4).detach()
    bad = outcome(align, scores, [1, 1, 2, 3], frames=9), outcome(align, scores, [1] * 6)
    return align(scores, [1, 1, 2, 3]), align(scores * 0, [1, 1, 2, 3]), bad


@SCENARIOS.add
def transducer_loss(torch, folder):
    loss, logits = torch.ops.torchaudio.rnnt_loss_forward, _normal(torch, 3, 4, 3, 3).detach()
    integers = [torch.tensor(each).int() for each in ([[1, 1], [0, 1], [0, 0]], [4, 3, 1], [1, 2, 0])]
    bad = outcome(loss, logits, integers[0].long(), *integers[1:], 2, -1.0, True)
    return loss(logits, *integers, 2, 0.4, True), bad
