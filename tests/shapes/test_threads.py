"""Threads that share padded tensors."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tshim
from tests.shapes.common import DEVICE, is_padded


@pytest.fixture(autouse=True)
def _switch_often():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def test_no_write_to_a_padded_tensor_is_lost():
    for rows in range(70, 78):
        table = tshim.zeros(rows, 600).to(DEVICE).tanh()
    assert is_padded(table)

    def work(own):
        for _ in range(40):
            table[own::4].add_(1)
            table.tanh().sum().item()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert table.unique().tolist() == [40]


def test_threads_with_their_own_lengths_share_a_weight():
    weight = tshim.ones(5, 3, device=DEVICE, requires_grad=True)

    def work(lengths):
        for length in lengths:
            x = np.full((length, 5), 0.5, np.float32)
            found = (tshim.from_numpy(x).to(DEVICE) @ weight).relu().sum()
            assert found.item() == 7.5 * length
            found.backward()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [range(10 + n, 120, 4) for n in range(4)]))
    assert weight.grad.unique().tolist() == [0.5 * sum(range(10, 120))]
