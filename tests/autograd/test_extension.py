"""What PyTorch on a CPU gives no reference for."""

import pickle

import pytest

import tshim
from tshim import Tensor
from tshim.nn import functional as F


def test_a_custom_operator_compiles_with_its_own_backward():
    offset = tshim.ones(3)

    @tshim.library.custom_op("checks::shifted", mutates_args=())
    def shifted(x: Tensor) -> Tensor:
        return x + offset

    shifted.register_autograd(lambda ctx, grad: grad * 7)

    @tshim.compile(fullgraph=True)
    def step(x):
        y = shifted(x).sum()
        return y.detach(), tshim.autograd.grad(y, x)[0]

    x = tshim.zeros(3, requires_grad=True)
    for total in (3, 6):
        value, grad = step(x)
        assert (value.item(), grad.tolist()) == (total, [7, 7, 7])
        offset += 1
    with pytest.raises(NotImplementedError, match="forward-mode"):
        tshim.func.jvp(shifted, (offset,), (offset,))
    assert pickle.loads(pickle.dumps(tshim.ops.checks.shifted.default)) is tshim.ops.checks.shifted.default


def test_what_a_library_cannot_do_is_refused():
    with pytest.raises(NotImplementedError, match="aten::add"):
        tshim.library.Library("aten", "IMPL").impl("add.Tensor", print, "CPU")
    with pytest.raises(NotImplementedError, match="Functionalize"):
        tshim.library.Library("checks", "IMPL").impl("shifted", print, "Functionalize")
    with pytest.raises(OSError, match="extension.so"):
        tshim.ops.load_library("extension.so")


def test_a_function_of_nested_tensors():
    class Product(tshim.autograd.NestedIOFunction):
        def forward_extended(self, pair, power):
            self.save_for_backward(pair)
            return {"product": pair[0] * pair[1] * power}

        def backward_extended(self, grads):
            ((a, b),) = self.saved_tensors
            return [grads["product"] * b * 10, None], None

    a, b = tshim.tensor(2.0, requires_grad=True), tshim.tensor(3.0, requires_grad=True)
    result = Product()([a, b], 2)["product"]
    result.backward()
    assert (result.item(), a.grad.item(), b.grad) == (12, 30, None)


def test_scaled_grouped_mm_scales_rows_and_columns():
    def product(a, b, rows, columns, offs):
        narrow, by_rows = (x.to(tshim.float8_e4m3fn) for x in (a, b)), F.ScalingType.RowWise
        return F.scaled_grouped_mm(*narrow, rows, by_rows, columns, by_rows, offs=offs, output_dtype=tshim.float32)

    a, b = tshim.arange(8.0).view(2, 4), tshim.arange(16.0).view(2, 4, 2)
    rows, columns = tshim.tensor([[1.0, 2.0], [3.0, 4.0]]), tshim.tensor([[5.0, 6.0], [7.0, 8.0]])
    found = product(a, b, rows[0], columns, tshim.tensor([1, 2], dtype=tshim.int32))
    assert found.tolist() == [(a[n] @ b[n] * rows[0, n] * columns[n]).tolist() for n in range(2)]
    found = product(a, b[0], rows.flatten(), columns.flatten(), tshim.tensor([1, 4], dtype=tshim.int32))
    parts = enumerate([slice(0, 1), slice(1, 4)])
    assert found.tolist() == [(a[:, k] @ b[0, k] * rows[n, :, None] * columns[n]).tolist() for n, k in parts]
