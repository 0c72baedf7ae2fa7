"""Tensors: promotion, indexing, sharing, printing and bad input. Expected values were measured on PyTorch."""

import copy
import pickle

import numpy as np
import pytest

import tshim
from tshim import Tensor


def test_numbers_of_each_type_get_their_own_plan():
    ints = tshim.tensor([1, 2])
    assert [(ints * 2.5).tolist(), (ints * 2).dtype, (ints * True).dtype] == [[2.5, 5], tshim.int64, tshim.int64]
    assert (ints.float() * np.float64(2)).dtype == (ints.float() + tshim.tensor(1.0).double()).dtype == tshim.float32
    assert (ints.int() + tshim.tensor(1)).dtype == tshim.int32


@pytest.mark.parametrize("size", [3, 40000])
def test_exact_arithmetic_on_either_lane(size):
    assert all((tshim.full((size,), float(k)) / k).min() == 1 for k in (41, 47, 55, 61))
    assert (tshim.zeros(size, dtype=tshim.bool) * tshim.full((size,), tshim.nan)).isnan().all()
    assert (tshim.full((size,), 1e-3, dtype=tshim.float16) * 65536.0)[0].item() == 65.5625


def test_construction():
    assert tshim.tensor([True, 2]).dtype == tshim.int64 and tshim.tensor([1, 2.0]).dtype == tshim.float32
    assert tshim.tensor([np.float64(1)]).dtype == tshim.float64 and tshim.tensor([]).dtype == tshim.float32
    assert Tensor(2, 3).shape == (2, 3) and tshim.LongTensor([2, 3]).tolist() == [2, 3]
    assert isinstance(tshim.ones(1), tshim.FloatTensor) and tshim.ones(1).long().type() == "torch.LongTensor"
    assert tshim.tensor([-1.0, 256.0, 300.0]).to(tshim.uint8).tolist() == [255, 0, 44]


def test_subscripts():
    x = tshim.arange(24).view(2, 3, 4)
    assert x[0, :, tshim.tensor([0, 1])].shape == (3, 2)
    assert x[[0, 1], :, [0, 1]].tolist() == [[0, 4, 8], [13, 17, 21]]
    assert x[tshim.tensor([0, 1], dtype=tshim.uint8), 0, 0].tolist() == [12]
    assert x[True].shape == (1, 2, 3, 4) and x[..., False].shape == (2, 3, 4, 0)
    x[0, 0, [1, 1]] += 1
    x[x > 20] = -1
    x[1, 0] = tshim.tensor([[[9, 9, 9, 9]]])
    assert [x[0, 0].tolist(), x[1, 0].tolist(), x[1, 2].tolist()] == [[0, 2, 2, 3], [9] * 4, [20, -1, -1, -1]]


def test_numpy_memory_is_shared_both_ways_and_never_read_late():
    array = np.zeros((300, 400), np.float32)
    shared = tshim.from_numpy(array[::2, 1:])
    result = shared.exp()
    array[...] = 5
    shared[1].sqrt_().zero_()
    assert result.max() == 1 and shared[0, 0] == 5 and array[2, :3].tolist() == [5, 0, 0]
    computed = result + 1
    computed.numpy()[0, 0] = 7
    assert computed[0, :2].tolist() == [7, 2]


def test_operators_take_numpy_arrays():
    x, array = tshim.tensor([1.0, 2.0]), np.array([1.0, 3.0])
    assert [(x == array).tolist(), (x < array).tolist(), (x + array).tolist()] == [[True, False], [False, True], [2, 5]]


def test_copies_are_independent_and_keep_sharing_among_themselves():
    base = tshim.arange(6.0).exp()
    for twin, view in (copy.deepcopy([base, base[2:]]), pickle.loads(pickle.dumps([base, base[2:]]))):
        view.zero_()
        assert twin[2:].tolist() == [0] * 4 and base.min() == 1


def test_layouts_devices_and_printing():
    image = tshim.zeros(2, 3, 4, 5).to(memory_format=tshim.channels_last)
    assert (image + 1).stride() == image.clone().stride() == (60, 1, 15, 3)
    assert repr((tshim.ones(2, 3, device="meta") @ tshim.ones(3, device="meta")).exp()) == (
        "tensor(..., device='meta', size=(2,))"
    )
    assert repr(tshim.tensor([1e-5, 2.0], requires_grad=True) * 2) == (
        "tensor([2.0000e-05, 4.0000e+00], grad_fn=<MulBackward0>)"
    )
    assert f"{tshim.tensor(0.5):.2f} {tshim.Size([2])}" == "0.50 torch.Size([2])"


def test_operators_by_schema():
    x = tshim.tensor([1.0, 3.0])
    assert tshim.ops.aten.add.Tensor(x, x, alpha=2).tolist() == [3, 9]
    assert x.max(0).indices == 1 and type(x.max(0)) is tshim.return_types.max
    out = tshim.empty(0)
    assert tshim.mul(x, 2, out=out) is out and out.tolist() == [2, 6]
    with pytest.raises(NotImplementedError, match="aten::_cudnn_init_dropout_state"):
        tshim.ops.aten._cudnn_init_dropout_state(0.5, True, 1)


@pytest.mark.parametrize("rows", [4, 20000])
@pytest.mark.parametrize(
    ("error", "action"),
    [
        (RuntimeError, lambda x: x.add_(tshim.ones(5))),
        (RuntimeError, lambda x: x.mul_(1j)),
        (RuntimeError, lambda x: x[1:].copy_(x[:-1])),
        (RuntimeError, lambda x: x[:1].expand(2, 2).add_(1)),
        (RuntimeError, lambda x: x.t().view(-1)),
        (RuntimeError, lambda x: x @ x.double().t()),
        (IndexError, lambda x: x.__setitem__(tshim.tensor([0, 10**6]), 9.0)),
        (IndexError, lambda x: x[0, 0, 0]),
        (IndexError, lambda x: x.sum(2)),
        (ValueError, lambda x: x[::-1]),
        (TypeError, lambda x: x + "1"),
        (TypeError, lambda x: x.add_(1, beta=2)),
    ],
)
def test_bad_input_raises_pytorchs_class_and_changes_nothing(rows, error, action):
    x = tshim.zeros(rows, 2).exp()
    with pytest.raises(Exception) as caught:
        action(x)
    assert caught.type is error and "jax" not in str(caught.value).lower()
    assert (x._host() == 1).all() and x._version == 0
