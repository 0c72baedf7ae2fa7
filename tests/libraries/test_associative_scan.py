"""`associative_scan`, which state-space models import."""

import tshim
from tshim._higher_order_ops.associative_scan import associative_scan


def test_order_direction_and_gradients():
    x = tshim.tensor([[1.0, 2.0, 3.0]], requires_grad=True)
    assert associative_scan(tshim.add, x, 1, reverse=True).tolist() == [[6, 5, 3]]
    assert associative_scan(tshim.add, x, 0).tolist() == [[1, 2, 3]]
    _, states = associative_scan(lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]), (x, tshim.ones(1, 3)), -1)
    states[0, -1].backward()
    assert (states.tolist(), x.grad.tolist()) == ([[1, 3, 10]], [[0, 3, 3]])
