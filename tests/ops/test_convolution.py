"""Convolution, pooling, padding and resizing where JAX's own differ. Expected values were measured on PyTorch 2.13."""

import math

import jax
import numpy as np
import pytest

import tshim as torch
from tshim._ops.vision import average_pooling, convolution, max_pooling
from tshim.nn import functional as F


def ramp(*shape, dtype=torch.float32):
    return torch.arange(math.prod(shape)).reshape(shape).to(dtype)


def flat(tensor):
    return tensor.detach().numpy().ravel().tolist()


def gradient(function, x):
    function(x.requires_grad_()).sum().backward()
    return flat(x.grad)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_transposed_convolution_does_not_mirror_the_kernel(dtype):
    found = F.conv_transpose1d(ramp(1, 2, 2, dtype=dtype), ramp(2, 2, 2, dtype=dtype), stride=2)
    assert flat(found) == [8, 10, 12, 16, 12, 14, 20, 24]


@pytest.mark.parametrize(
    ("size", "stride", "groups"),
    [(4, 2, 1), (1, 2, 1), (3, 2, 2), (4, 1, 2)],
)
def test_convolution_equals_the_definition(size, stride, groups):
    x, weight = ramp(1, 2, 5, 6) % 7, ramp(2, 2 // groups, size, size) % 5
    padded = np.pad(x.numpy(), [(0, 0), (0, 0), (1, 1), (1, 1)])
    blocks = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]
    expected = np.einsum("nchwij,ocij->nohw" if groups == 1 else "nohwij,ocij->nohw", blocks, weight.numpy())
    np.testing.assert_array_equal(F.conv2d(x, weight, None, stride, 1, 1, groups).numpy(), expected)


def test_ceil_mode_drops_a_window_that_starts_in_the_padding():
    assert flat(F.max_pool1d(ramp(1, 5), 2, 2, 1, ceil_mode=True)) == [0, 2, 4]
    assert flat(F.avg_pool1d(ramp(1, 5), 2, 2, 1, ceil_mode=True)) == [0, 1.5, 3.5]


def test_the_first_maximum_takes_all_the_gradient():
    assert gradient(lambda x: F.max_pool2d(x, 2), torch.tensor([[[0.0, 1.0], [1.0, 1.0]]])) == [0, 1, 0, 0]


@pytest.mark.parametrize("size", [4, 20])
def test_the_last_nan_wins_a_window(size):
    x = torch.tensor([[1, math.nan, math.nan, *[3] * (size - 3)]])
    values, indices = F.max_pool1d(x, size, return_indices=True)
    assert math.isnan(values.item())
    assert indices.item() == 2


def test_padding_never_wins_a_window():
    assert flat(F.max_pool2d(torch.full((1, 2, 2), -math.inf), 2, padding=1, return_indices=True)[1]) == [0, 1, 2, 3]


def test_every_value_unpooled_to_one_place_gets_the_gradient():
    assert gradient(lambda x: F.max_unpool1d(x, torch.tensor([[1, 1]]), 2), torch.ones(1, 2)) == [1, 1]


@pytest.mark.parametrize(
    ("mode", "pad", "expected"),
    [("reflect", (-2, 3), [2, 3, 2, 1, 0]), ("replicate", (-5, 3), [3, 3]), ("circular", (-1, 2), [1, 2, 3, 1, 2])],
)
def test_padding_one_side_while_cropping_the_other(mode, pad, expected):
    assert flat(F.pad(ramp(1, 4), pad, mode)) == expected


def test_nearest_resizing_rounds_down():
    assert flat(F.interpolate(ramp(1, 1, 5), 3)) == [0, 1, 3]


def test_a_scale_factor_that_disagrees_with_the_sizes_counts_only_in_forward():
    assert flat(F.interpolate(ramp(1, 1, 4), scale_factor=2.2)) == [0, 0, 0, 1, 1, 2, 2, 3]
    assert gradient(lambda x: F.interpolate(x, scale_factor=2.2), ramp(1, 1, 4)) == [2, 2, 2, 2]


@pytest.mark.parametrize(
    ("mode", "antialias", "dtype", "expected"),
    [
        ("bilinear", False, torch.float32, [4.1667, 62.5, 190.8334]),
        ("bicubic", False, torch.float32, [2.9803, 60.625, 194.103]),
        ("bilinear", True, torch.float32, [10.2632, 67.2619, 177.8948]),
        ("lanczos", True, torch.float32, [3.2873, 61.25, 191.5073]),
        ("bicubic", True, torch.uint8, [5, 64, 187]),
    ],
)
def test_shrinking_filters(mode, antialias, dtype, expected):
    squares = torch.tensor([[[[5 * n * n for n in range(8)]]]], dtype=dtype)
    assert flat(F.interpolate(squares, (1, 3), mode=mode, antialias=antialias)) == pytest.approx(expected, abs=1e-3)


def test_a_grid_point_on_the_border_has_no_gradient():
    grid = torch.tensor([[[[-1.0, 1.0], [0.0, 3.0]]]])
    assert gradient(lambda at: F.grid_sample(ramp(1, 1, 3, 3), at, "bilinear", "border", True), grid) == [0, 0, 1, 0]


def test_a_16_bit_grid_locates_its_points_in_16_bits():
    grid = torch.tensor([[[[2.0**-9, 0.0]]]], dtype=torch.bfloat16)
    assert F.grid_sample(ramp(1, 1, 1, 2, dtype=torch.bfloat16), grid, "nearest", align_corners=True).item() == 0


def test_kernels_and_their_gradients_take_a_symbolic_batch():
    def network(x):
        x = convolution.conv(2, x, np.ones((2, 1, 2, 2), np.float32), None, (1,), "same", (1,), 1)
        x = max_pooling.max_pool(2, x, (2,), (), (0,), (1,), False)
        return average_pooling.adaptive_avg_pool(2, x, (1, 3)).sum()

    slope = jax.jit(jax.grad(network))
    exported = jax.export.export(slope)(jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 1, 4, 4"), np.float32))
    x = ramp(3, 1, 4, 4).numpy()
    np.testing.assert_allclose(exported.call(x), slope(x))
