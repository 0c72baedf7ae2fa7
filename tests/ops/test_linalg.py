"""Where JAX's linear algebra differs from PyTorch's. Expected values were measured on PyTorch 2.13."""

import math

import numpy as np
import pytest

import tshim as torch
from tshim import linalg

LOPSIDED = [[4.0, 100.0], [2.0, 5.0]]


def close(tensor, expected):
    np.testing.assert_allclose(tensor.detach().numpy(), expected, rtol=1e-5, atol=1e-6)


def test_a_singular_matrix_raises_and_names_its_place_in_the_batch():
    batch = torch.tensor([[[1.0, 0.0], [0.0, 1.0]], [[1.0, 2.0], [2.0, 4.0]]])
    with pytest.raises(linalg.LinAlgError, match=r"Batch element 1.*singular.*element 2"):
        linalg.inv(batch)
    assert issubclass(linalg.LinAlgError, RuntimeError)


def test_cholesky_reads_one_triangle_and_has_a_symmetric_gradient():
    a = torch.tensor(LOPSIDED, requires_grad=True)
    lower = linalg.cholesky(a)
    close(lower, [[2, 0], [1, 2]])
    assert lower.stride() == (1, 2)
    lower.backward(torch.ones(2, 2))
    close(a.grad, [[0.1875, 0.125], [0.125, 0.25]])


def test_cholesky_finds_the_minor_that_is_not_positive():
    a = torch.tensor([[4.0, 0.0], [2.0, -1.0]])
    with pytest.raises(linalg.LinAlgError, match="not positive-definite.*order 2"):
        linalg.cholesky(a)
    lower, info = linalg.cholesky_ex(a)
    assert info.item() == 2
    close(lower, [[2, 0], [1, -2]])


def test_eigh_reads_one_triangle():
    close(linalg.eigvalsh(torch.tensor(LOPSIDED)), [2.438447, 6.561553])


def test_svd_returns_on_infinity_and_raises_on_nan():
    # LAPACK's own routine never returns on this matrix.
    a = torch.tensor([[math.inf, 0, 1], [1, 2, 3], [4, 1, 2]], dtype=torch.float64)
    assert np.isnan(linalg.svd(a).S.numpy()).all()
    a[0, 0] = math.nan
    with pytest.raises(linalg.LinAlgError, match="failed to converge"):
        linalg.svd(a)


def test_the_determinant_of_a_singular_matrix_has_a_zero_gradient():
    a = torch.tensor([[1.0, 2.0], [2.0, 4.0]], requires_grad=True)
    linalg.det(a).backward()
    close(a.grad, [[0, 0], [0, 0]])


def test_ldl_takes_a_block_of_two_where_the_diagonal_is_zero():
    packed, pivots = linalg.ldl_factor(torch.tensor([[0.0, 1.0], [1.0, 0.0]]))
    assert (packed.tolist(), pivots.tolist()) == ([[0, 0], [1, 0]], [-2, -2])


def test_the_exponential_of_a_matrix_with_a_huge_norm():
    close(linalg.matrix_exp(torch.tensor([[0, 1e9], [0, 0]], dtype=torch.float64)), [[1, 1e9], [0, 1]])


def test_lobpcg_finds_the_largest_eigenvalues_and_tells_its_tracker():
    factor = np.random.RandomState(0).randn(9, 9)
    matrix, steps = factor @ factor.T, []
    torch.manual_seed(0)
    values, vectors = torch.lobpcg(torch.tensor(matrix), k=2, tracker=lambda state: steps.append(state.ivars["istep"]))
    close(values, np.linalg.eigvalsh(matrix)[:-3:-1])
    np.testing.assert_allclose(matrix @ vectors.numpy(), vectors.numpy() * values.numpy(), atol=1e-5)
    assert steps[:3] == [0, 1, 2]
