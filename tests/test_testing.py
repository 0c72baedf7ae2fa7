"""`tshim.testing`. The expected verdicts and draws were measured on PyTorch 2.13.0."""

import math
from collections import OrderedDict

import numpy as np
import pytest

import tshim
from tshim import tensor as t
from tshim.testing import assert_allclose, assert_close, make_tensor
from tshim.testing._internal.opinfo.core import SampleInput
from tshim.testing._internal.opinfo.utils import get_supported_dtypes

nan, inf = math.nan, math.inf


@pytest.mark.parametrize(
    "dtype, near, far",
    [
        (tshim.bfloat16, 1.01, 1.03),
        (tshim.float16, 1.001, 1.002),
        (tshim.float32, 1.00001, 1.00002),
        (tshim.float64, 1.0000001, 1.0000003),
        (tshim.complex64, 1 + 1e-5j, 1 + 2e-5j),
        (tshim.int64, 1, 2),
    ],
)
def test_the_dtype_chooses_the_tolerance(dtype, near, far):
    assert_close(t([near], dtype=dtype), t([1], dtype=dtype))
    with pytest.raises(AssertionError, match="Tensor-likes are not"):
        assert_close(t([far], dtype=dtype), t([1], dtype=dtype))


@pytest.mark.parametrize(
    "actual, expected, text, excuse",
    [
        (t([1.0]), t([1]), "'dtype'", {"check_dtype": False}),
        (t([1.0]).half(), t([1.0005]).double(), "'dtype'", {"check_dtype": False}),
        (1, 1.0, r"\(d\)types", {"check_dtype": False}),
        (np.ones(2, np.float32), np.ones(2), "'dtype'", {"check_dtype": False}),
        (tshim.ones(2), tshim.ones(2, device="meta"), "'device'", {"check_device": False}),
        (t([nan]), t([nan]), "not close", {"equal_nan": True}),
        (nan, nan, "Scalars are not close", {"equal_nan": True}),
        (t([2**60]), t([2**60 + 1]), "not equal", {"rtol": 0, "atol": 1}),
        (t([1], dtype=tshim.uint8), t([3], dtype=tshim.uint8), "absolute difference: 2 ", {"rtol": 0, "atol": 2}),
        (t([1.0]), t([2.0]), "not close", {"rtol": 0.5, "atol": 0}),
    ],
)
def test_a_difference_fails_unless_it_is_allowed(actual, expected, text, excuse):
    assert_close(actual, expected, **excuse)
    with pytest.raises(AssertionError, match=text):
        assert_close(actual, expected)


@pytest.mark.parametrize(
    "actual, expected, options, text",
    [
        (t([1.0]), t([1.0, 1.0]), {}, "'shape'"),
        (tshim.ones(2, 2), tshim.ones(2, 2).t(), {"check_stride": True}, "stride"),
        (t([2.0]), t([1.0]), {"rtol": 0.5, "atol": 0}, "not close"),
        (t([1.0]), t([inf]), {"rtol": 1, "atol": 1}, "not close"),
        (t([True]), t([False]), {}, "not equal"),
        (True, False, {}, "Booleans"),
        (None, t(1.0), {}, "None"),
        (1.0, 1.000001, {}, "Expected 1.000001 but got 1.0"),
        ([1], [1, 2], {}, "length"),
        ({"a": 1}, {"b": 1}, {}, "keys"),
        ([1, {"a": t([2.0])}], (1, OrderedDict(a=t([3.0]))), {}, r"item \[1\]\['a'\]"),
        (1, 2, {"msg": "mine"}, "^mine$"),
        (1, 2, {"msg": lambda text: f"<{text}"}, "^<Scalars are not equal"),
    ],
)
def test_what_fails(actual, expected, options, text):
    with pytest.raises(AssertionError, match=text):
        assert_close(actual, expected, **options)


def test_the_message_points_at_the_worst_elements():
    with pytest.raises(AssertionError) as caught:
        assert_close(t([[1.0, 2.0], [90.0, inf]]), t([[1.0, 4.0], [100.0, inf]]))
    assert str(caught.value).splitlines()[2:] == [
        "Mismatched elements: 2 / 4 (50.0%)",
        "Greatest absolute difference: 10.0 at index (1, 0) (up to 1e-05 allowed)",
        "Greatest relative difference: 0.5 at index (0, 1) (up to 1.3e-06 allowed)",
    ]


def test_unrelated_types_and_half_a_tolerance_are_refused():
    parameter = tshim.nn.Parameter(t([1.0]))
    assert_close(parameter, t([1.0]))
    for pair in [(t(1.0), 1.0), (np.ones(1), t([1.0])), ([1.0], t([1.0])), ("a", "a"), (parameter, t([1.0]))]:
        with pytest.raises(TypeError):
            assert_close(*pair, allow_subclasses=False)
    with pytest.raises(ValueError, match="rtol"):
        assert_close(1, 1, rtol=1)


def test_assert_allclose_is_looser_and_deprecated():
    with pytest.warns(FutureWarning):
        assert_allclose(t([1.0, nan]), [1.00005, nan])
    with pytest.warns(FutureWarning), pytest.raises(AssertionError):
        assert_allclose(t([1.0]), [1.001])


@pytest.mark.parametrize(
    "dtype, options, first",
    [
        (tshim.bool, {}, [False, True, True]),
        (tshim.uint8, {}, [4, 9, 3]),
        (tshim.uint8, {"low": -5, "high": 1000}, [172, 47, 117]),
        (tshim.int64, {}, [6, -5, -9]),
        (tshim.int64, {"low": -1.5, "high": 2.5}, [-1, 2, 0]),
        (tshim.int64, {"low": 0, "high": 1, "exclude_zero": True}, [1, 1, 1]),
        (tshim.int64, {"noncontiguous": True}, [-5, -9, -2]),
        (tshim.float32, {}, [-0.06738138, 4.82799244, -7.40740633]),
        (tshim.float32, {"low": 0}, [4.46630955, 6.91399622, 0.79629689]),
        (tshim.float16, {"low": -1e6, "high": 1e6}, [-490.5, 35136.0, -53920.0]),
        (tshim.complex64, {}, [-0.06738138 + 4.82799244j, -7.40740633 - 6.62345123j, -3.46638918 + 2.41341639j]),
    ],
)
def test_make_tensor_draws_what_pytorch_draws(dtype, options, first):
    tshim.manual_seed(0)
    made = make_tensor(2, 3, dtype=dtype, device="cpu", **options)
    assert (made.dtype, made.shape) == (dtype, (2, 3))
    assert made[0].tolist() == pytest.approx(first, rel=1e-6)


def test_make_tensor_lays_out_its_result():
    options = {"dtype": tshim.float32, "device": "cpu"}
    spaced = make_tensor((2, 3), noncontiguous=True, requires_grad=True, **options)
    assert (spaced.stride(), spaced.requires_grad, spaced.is_leaf) == ((6, 2), True, True)
    assert make_tensor(2, 2, 2, 2, memory_format=tshim.channels_last, **options).stride() == (8, 1, 4, 2)
    assert make_tensor((), noncontiguous=True, **options).shape == ()


@pytest.mark.parametrize(
    "options",
    [
        {"low": 20},
        {"low": 1, "high": 1},
        {"low": nan},
        {"low": 300, "high": 1000},
        {"requires_grad": True},
        {"noncontiguous": True, "memory_format": tshim.contiguous_format},
    ],
)
def test_make_tensor_refuses(options):
    with pytest.raises(ValueError):
        make_tensor(3, dtype=tshim.uint8, device="cpu", **options)


def test_get_supported_dtypes_tries_each_one():
    def samples(op, device, dtype, requires_grad):
        if dtype == tshim.int8:
            raise RuntimeError("no samples")
        yield SampleInput(tshim.ones(2, dtype=dtype, device=device))

    with pytest.warns(UserWarning, match="int8"):
        found = get_supported_dtypes(tshim.bitwise_not, samples, "cpu")
    assert set(found) == {tshim.bool, tshim.uint8, tshim.int16, tshim.int32, tshim.int64}
