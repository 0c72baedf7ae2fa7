"""Random views of padded storages, read and written, against NumPy."""

import random

import numpy as np
import pytest

import tshim
from tests.shapes.common import DEVICE, is_padded
from tshim._execute import memory
from tshim._execute.padding import history


def changed(pick, tensor, array, may_repeat):
    """One more view of both."""
    dim, other = (pick.randrange(tensor.ndim) for _ in range(2))
    size, kind = tensor.shape[dim], pick.randrange(7 if may_repeat else 5)
    before, start = (slice(None),) * dim, pick.randrange(size)
    if kind == 0:
        index = (*before, slice(start // 2, pick.randint(start + 1, size), pick.choice([1, 1, 2])))
        return tensor[index], array[index]
    if kind == 1 and tensor.ndim > 1:
        return tensor[(*before, start)], array[(*before, start)]
    if kind == 2 and tensor.is_contiguous():
        first = pick.choice([n for n in range(1, array.size + 1) if array.size % n == 0])
        return tensor.view(first, -1), array.reshape(first, -1)
    if kind == 3 and dim != other:
        steps = [step * array.itemsize for step in tensor.diagonal(0, dim, other).stride()]
        return (view := tensor.diagonal(0, dim, other)), np.lib.stride_tricks.as_strided(array, view.shape, steps)
    if kind == 5:
        return tensor.expand(3, *tensor.shape), np.broadcast_to(array, (3, *array.shape))
    if kind == 6:
        return tensor.unfold(dim, start + 1, 1), np.lib.stride_tricks.sliding_window_view(array, start + 1, dim)
    return tensor.transpose(dim, other), array.swapaxes(dim, other)


@pytest.mark.parametrize("seed", range(24))
def test_a_view_reads_writes_and_passes_gradients_to_its_own_elements(seed, monkeypatch):
    monkeypatch.setattr(history, "mode", "always")
    monkeypatch.setattr(memory, "SMALL", 0)
    pick, writes = random.Random(seed), seed % 2 == 0
    shape = pick.sample([2, 3, 4, 5, 6], 3)
    values = np.arange(np.prod(shape), dtype=np.float64).reshape(shape)
    leaf = tshim.tensor(values, requires_grad=True, device=DEVICE)
    view, seen = (base := leaf.square()), (array := values**2)
    kept = base.detach().clone()
    assert is_padded(base)
    for _ in range(3):
        view, seen = changed(pick, view, seen, may_repeat=not writes)
    places = np.sqrt(seen).astype(int).ravel()
    if writes:
        view.mul_(3)
        seen *= 3
        assert base.tolist() == array.tolist() and kept.tolist() == (values**2).tolist()
    assert (view * 2).tolist() == (seen * 2).tolist()
    view.sum().backward()
    uses = np.bincount(places, minlength=values.size).reshape(shape)
    assert leaf.grad.tolist() == (2 * values * uses * (3 if writes else 1)).tolist()
