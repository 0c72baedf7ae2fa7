"""List operators whose elements are joined into one XLA program."""

import pytest

import tshim as torch

LARGE = 40_000  # too large for the host lane


def tensors(value=2.0):
    return [torch.full((LARGE,), value), torch.full((2, 3), value).t(), torch.tensor(value, dtype=torch.float64)]


def firsts(values):
    return [value[(0,) * value.ndim].item() for value in values]


def test_one_kernel_serves_all_elements_and_scalars():
    values, before = tensors(), torch.stats().kernels_compiled
    for scale in (2.0, 3.0):
        results = torch._foreach_mul(values, [scale, 2 * scale, scale])
        assert firsts(results) == [2 * scale, 4 * scale, 2 * scale]
    assert torch.stats().kernels_compiled - before == 1
    assert [(t.stride(), t.dtype) for t in results] == [(t.stride(), t.dtype) for t in values]


def test_in_place_writes_reach_views_and_versions():
    base = torch.ones(2, LARGE)
    values = [base[1], *tensors()[1:]]
    torch._foreach_mul_(values, torch.tensor(3.0))
    assert firsts(values) == [3, 6, 6] and base[:, -1].tolist() == [1, 3]
    assert [value._version for value in values] == [1, 1, 1]


def test_aliased_elements_are_updated_in_order():
    a, b = torch.ones(LARGE), torch.ones(LARGE)
    torch._foreach_add_([a, b, a], [b, a, b])
    assert firsts([a, b]) == [5, 3]


@pytest.mark.parametrize("size", [2, LARGE])
def test_a_bad_element_leaves_the_others_unwritten(size):
    values = [torch.ones(size), torch.ones(size, dtype=torch.int64)]
    with pytest.raises(RuntimeError, match="can't be cast"):
        torch._foreach_add_(values, 0.5)
    assert firsts(values) == [1, 1]


def test_meta_tensors_get_their_shapes():
    results = torch._foreach_exp([torch.empty(2, 3, device="meta"), torch.empty(4, device="meta")])
    assert [(result.shape, result.is_meta) for result in results] == [((2, 3), True), ((4,), True)]


def test_clipping_compiles_a_few_kernels_however_many_tensors():
    params = [torch.zeros(size) for size in (LARGE, *range(1, 12))]
    for param in params:
        param.grad = torch.ones_like(param)
    before = torch.stats().kernels_compiled
    total = torch.nn.utils.clip_grad_norm_(params, 1.0)
    assert torch.stats().kernels_compiled - before <= 4
    assert total.item() == pytest.approx((LARGE + 66) ** 0.5)
    assert firsts(param.grad for param in params) == pytest.approx([1 / total.item()] * 12)
