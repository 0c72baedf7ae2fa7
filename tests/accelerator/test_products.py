"""What products are lowered to: their operands' dtypes, their precision, and the options of their programs."""

import re

import pytest

import tshim as torch
import tshim.nn.functional as F
from tshim._execute import executables


def products(text):
    return [line for line in text.splitlines() if re.search(r"stablehlo\.(dot_general|convolution)", line)]


def precisions(text):
    return {word for line in products(text) for word in re.findall("HIGHEST|HIGH|DEFAULT", line)}


@pytest.fixture
def compiled_programs(monkeypatch):
    """The name, text and options of each program that the test compiles."""
    found = []
    executables.flush()
    monkeypatch.setattr(executables, "observers", [lambda e, xs: found.append((e.name, e.stablehlo(xs), e.options()))])
    return found


def lstm(x, w):
    return torch.lstm(x, [x[:1] * 0] * 2, [w, w], False, 1, 0.0, True, False, False)[0]


CALLS = {
    "linear": (F.linear, (2, 3, 8), (5, 8), (5,)),
    "linear of one row": (F.linear, (1, 8), (5, 8)),
    "matmul": (torch.matmul, (2, 1, 3, 8), (4, 8, 5)),
    "addmm": (lambda *x: torch.addmm(*x, alpha=0.5), (5,), (3, 8), (8, 5)),
    "baddbmm": (torch.baddbmm, (2, 3, 5), (2, 3, 8), (2, 8, 5)),
    "einsum": (lambda *x: torch.einsum("bi,ij,bj->b", *x), (3, 8), (8, 5), (3, 5)),
    "tensordot": (lambda *x: torch.tensordot(*x, 1), (3, 8), (8, 5)),
    "bilinear": (F.bilinear, (3, 4), (3, 5), (2, 4, 5)),
    "conv2d": (F.conv2d, (2, 3, 6, 6), (4, 3, 3, 3), (4,)),
    "depthwise": (lambda *x: F.conv2d(*x, groups=3), (2, 3, 6, 6), (3, 1, 3, 3)),
    "conv_transpose1d": (lambda *x: F.conv_transpose1d(*x, stride=2), (2, 3, 6), (3, 4, 3)),
    "lstm": (lstm, (3, 2, 4), (16, 4)),
    "attention": (lambda *x: F.scaled_dot_product_attention(*x), (2, 5, 8), (2, 5, 8), (2, 5, 8)),
}


def with_gradients(function, operands):
    result = function(*operands)
    return [result.detach(), *torch.autograd.grad(result.float().square().sum(), operands)]


def operands_of(shapes, dtype):
    return [torch.randn(shape).to("cuda", dtype).requires_grad_() for shape in shapes]


@pytest.mark.parametrize("name", CALLS)
def test_16_bit_products_have_16_bit_operands_forward_and_backward(name):
    function, *shapes = CALLS[name]
    operands = operands_of(shapes, torch.bfloat16)
    lines = products(torch.explain(with_gradients, function, operands).stablehlo)
    assert len(lines) >= 3 and not [line for line in lines if "f32" in line.rsplit(" : ", 1)[1].split("->")[0]]
    exact = with_gradients(function, [x.detach().cpu().double().requires_grad_() for x in operands])
    for found, expected in zip(with_gradients(function, operands), exact, strict=True):
        assert (found.cpu() - expected).norm() < 0.02 * expected.norm()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bit_products_are_summed_in_float32(dtype):
    """In 16 bits a sum of ones would stop growing at 256 or 2,048."""
    ones, bias = torch.ones(4096, 2, dtype=dtype, device="cuda"), torch.zeros(2, dtype=dtype, device="cuda")
    assert (ones.T @ ones)[0, 0] == F.conv1d(ones.T[:, None], ones.T[:, None])[0, 0] == 4096
    weight, bias = ones[:2].clone().requires_grad_(), bias.requires_grad_()
    for result in (F.linear(ones, weight, bias), F.conv1d(ones.T[None], weight[..., None], bias)):
        assert [grad.flatten()[0] for grad in torch.autograd.grad(result.sum(), [weight, bias])] == [4096, 4096]


SETTINGS = {
    "pass": ("HIGHEST", "HIGH", "HIGH"),
    "torch.set_float32_matmul_precision('high')": ("HIGH", "HIGH", "HIGH"),
    "torch.set_float32_matmul_precision('medium')": ("HIGH", "HIGH", "HIGH"),
    "torch.backends.cuda.matmul.allow_tf32 = True": ("HIGH", "HIGH", "HIGH"),
    "torch.backends.cudnn.allow_tf32 = False": ("HIGHEST", "HIGHEST", "HIGHEST"),
    "torch.backends.fp32_precision = 'tf32'": ("HIGH", "HIGH", "HIGH"),
    "torch.backends.fp32_precision = 'ieee'": ("HIGHEST", "HIGHEST", "HIGHEST"),
    "torch.backends.cudnn.conv.fp32_precision = 'ieee'": ("HIGHEST", "HIGHEST", "HIGH"),
    "torch.backends.cudnn.rnn.fp32_precision = 'ieee'": ("HIGHEST", "HIGH", "HIGHEST"),
    "torch.backends.cuda.matmul.fp32_precision = 'tf32'": ("HIGH", "HIGH", "HIGH"),
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_each_switch_sets_the_precision_of_its_products(setting):
    exec(setting)
    for name, expected in zip(("linear", "conv2d", "lstm"), SETTINGS[setting], strict=True):
        function, *shapes = CALLS[name]
        text = torch.explain(with_gradients, function, operands_of(shapes, torch.float32)).stablehlo
        assert precisions(text) == {expected}, name


@pytest.mark.parametrize("wrap", [lambda function: function, torch.compile])
def test_the_precision_is_part_of_a_kernels_key(wrap, growth):
    a = torch.randn(64, 64).cuda()
    exact, square = a.double() @ a.double(), wrap(lambda x: (x @ x).relu() - (x @ x).neg().relu())

    def is_rounded(allowed):
        torch.backends.cuda.matmul.allow_tf32 = allowed
        return (square(a) - exact).abs().max().item() > 1e-3

    assert not is_rounded(False)
    with growth("kernels_compiled") as compiled:
        assert is_rounded(True)
    with growth("kernels_compiled") as again:
        assert [is_rounded(False), is_rounded(True)] == [False, True]
    assert (compiled, again) == ([1], [0])


def test_a_compiled_function_that_changes_the_precision_does_so_on_each_call():
    @torch.compile
    def allow(x):
        torch.backends.cuda.matmul.allow_tf32 = True
        return x + 1

    for _ in range(2):
        torch.backends.cuda.matmul.allow_tf32 = False
        allow(torch.ones(1, device="cuda"))
        assert torch.backends.cuda.matmul.allow_tf32


def test_a_block_of_cudnn_flags_is_undone():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False, deterministic=True):
        assert torch.backends.cudnn.conv.fp32_precision == "none" and torch.backends.cudnn.deterministic
    assert torch.backends.cudnn.allow_tf32 and not torch.backends.cudnn.deterministic
    torch.backends.fp32_precision = "ieee"
    assert torch.backends.cudnn.conv.fp32_precision == "ieee"


def test_the_cpu_keeps_full_precision():
    a = torch.randn(64, 64)
    exact = a @ a
    torch.set_float32_matmul_precision("medium")
    assert torch.equal(a @ a, exact)


def test_only_max_autotune_searches_for_kernels(compiled_programs):
    a = torch.ones(4, 4, device="cuda", requires_grad=True)
    for function in (torch.mm, torch.compile(torch.mm), torch.compile(mode="max-autotune")(torch.mm)):
        compiled_programs.clear()
        function(a, a).backward(a.detach())
        found = [options.get("xla_gpu_enable_triton_gemm") for _, text, options in compiled_programs if products(text)]
        assert (
            found == [None if vars(function).get("_compiled") and function._compiled[1].options.autotune else False] * 2
        )


def test_determinism_reaches_kernels_that_are_compiled_already(compiled_programs):
    x, index = torch.ones(1, 2, 4, device="cuda"), torch.zeros(1, dtype=torch.int64, device="cuda")

    def deterministic():
        compiled_programs.clear()
        x.index_add(0, index, x), F.conv1d(x, x)
        return [name for name, _, options in compiled_programs if options.get("xla_gpu_deterministic_ops")]

    assert deterministic() == []
    torch.backends.cudnn.deterministic = True
    assert deterministic() == ["conv1d"]
    torch.use_deterministic_algorithms(True)
    assert deterministic() == ["index_add"] and torch.are_deterministic_algorithms_enabled()


def test_a_complex_number_does_not_bring_in_double_precision(compiled_programs):
    x = torch.ones(3, device="cuda")
    assert (x * 1j).tolist() == torch.compile(lambda x: x * 1j)(x).tolist() == [1j] * 3
    assert not any("complex<f64>" in text for _, text, _ in compiled_programs)
    assert (x.double() * 0.1j)[0].item() == 0.1j
