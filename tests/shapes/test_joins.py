"""`cat` and `stack` of many tensors."""

import numpy as np
import pytest

import tshim
from tests.shapes.common import DEVICE, compiles
from tshim.testing import assert_close


def leaves(shapes, dtype=tshim.float32):
    return [tshim.rand(shape, dtype=dtype).to(DEVICE).requires_grad_() for shape in shapes]


@pytest.mark.parametrize("queued", [False, True])
@pytest.mark.parametrize(("join", "dim"), [("stack", 0), ("stack", -1), ("cat", 0), ("cat", -1)])
def test_values_and_gradients(join, dim, queued):
    parts = leaves([(2, 3)] * 37)
    joined = getattr(tshim, join)([each.sin() for each in parts] if queued else parts, dim)
    arrays = [each.detach().cpu().numpy() for each in parts]
    expected = (np.stack if join == "stack" else np.concatenate)(np.sin(arrays) if queued else arrays, dim)
    assert_close(joined.detach().cpu().numpy(), expected)
    assert joined.grad_fn.name() == f"{join.title()}Backward0" and len(joined.grad_fn.next_functions) == 37
    joined.backward(joined.detach())
    assert_close([each.grad for each in parts], [each.sin() * each.cos() if queued else each for each in parts])


def test_lengths_and_dtypes_may_differ():
    parts = [*leaves([(n % 3, 2) for n in range(18)]), *leaves([(0,)]), *leaves([(1, 2)], tshim.float64)]
    joined = tshim.cat([*parts, tshim.ones(1, 2, dtype=tshim.int64, device=DEVICE)])
    assert joined.dtype == tshim.float64 and joined.shape == (20, 2)
    joined.backward(joined.detach())
    assert_close([each.grad for each in parts], parts)


def test_second_derivatives_and_transforms():
    (x,) = leaves([(2,)])
    powers = lambda x: tshim.stack([x * x * n for n in range(20)]).square().sum()  # noqa: E731
    total = sum(n * n for n in range(20))
    (grad,) = tshim.autograd.grad(powers(x), x, create_graph=True)
    assert_close(tshim.autograd.grad(grad.sum(), x)[0], 12 * total * x * x)
    assert_close(tshim.func.jacfwd(powers)(x.detach()), grad)
    assert_close(tshim.autograd.grad(tshim.compile(powers, fullgraph=True)(x), x)[0], grad)


def test_channels_stay_last():
    image = tshim.rand(2, 2, 3, 3).to(DEVICE, memory_format=tshim.channels_last)
    assert tshim.stack([image] * 17).stride() == (36, 18, 1, 6, 2)


def test_a_wrong_shape_is_named():
    with pytest.raises(RuntimeError, match=r"\[2\] at entry 0 and \[3\] at entry 20"):
        tshim.stack(leaves([(2,)] * 20 + [(3,)]))
    with pytest.raises(RuntimeError, match="Sizes of tensors must match"):
        tshim.cat(leaves([(2, 2)] * 20 + [(2, 3)]))


def test_ever_new_numbers_of_tensors_stop_compiling(monkeypatch):
    monkeypatch.setattr("tshim._execute.fusion.mode", "off")
    parts, counts = leaves([(3,)] * 64), []
    for count in [*range(33, 64, 2), *range(34, 64, 2)]:
        tshim.stack(parts[:count]).sum().backward()
        counts.append(compiles())
    assert counts[-1] - counts[15] <= 4
