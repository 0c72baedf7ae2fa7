"""Each rule against tshim's eager result. A case is exported with a free first axis, and run at another size too."""

import itertools
import math

import pytest

import tshim as torch
import tshim.nn.functional as F
from tests.onnx_export.running import Call, compare, exported, onnx
from tshim import nn
from tshim.nn.utils import rnn

W = torch.linspace(-1, 1, 24).view(4, 6).sin()
PICK = torch.tensor([2, 0])
# A pool's kernel, its padding, and whether the padding counts.
OVERHANGS = [(k, p, counted) for k, p in ((2, 0), (2, 1), (3, 1)) for counted in (True, False)]


def ints(x):
    return (x * 5).long()


def places(x):
    return ints(x).abs() % 4


def image(x):
    return x.view(-1, 2, 3, 4)


def kernel(*shape):
    return W.flatten()[: math.prod(shape)].view(shape)


def each(names, call):
    return lambda x: [call(getattr(torch, name, None) or getattr(F, name), x) for name in names.split()]


def writes(x):
    y = x * 2
    row, flat = y[:, 1], y.view(-1)
    y[:, 0] = 1
    y[..., 1::2] += x[..., ::2]
    row.mul_(3)
    y.transpose(1, 2)[:, 0].zero_()
    y.chunk(2, -1)[1].neg_()
    y[y > 2] = 0.5
    y[:, PICK] = x[:, :2]
    y.diagonal(0, 1, 2).fill_(7)
    z = x.clone()
    kept = z.clone()
    z.unsqueeze_(0).transpose_(0, 1).add_(1)
    torch.add(x, 1, out=kept[:])
    return y, row, flat, z, kept, ints(x).add_(x.int()), ints(x).half().mul_(x.round())


def packed(layer, x):
    lengths = places(x)[:, 0, 0] + 1
    output, state = layer(rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
    return rnn.pad_packed_sequence(output, True), rnn.pad_packed_sequence(output, False, -1.0, 5), state


# Each takes a tensor of shape (batch, 4, 6). The number is the first opset that has all that it needs, if above 11.
CASES = {
    "unary": each(
        "abs asinh atan cos cosh erf exp neg reciprocal sigmoid sign sin sinh tan tanh floor ceil round trunc square "
        "exp2 expm1 frac relu selu celu elu silu mish relu6 hardswish hardsigmoid hardshrink softshrink logsigmoid "
        "softplus gelu glu leaky_relu hardtanh positive clone detach resolve_conj",
        lambda f, x: f(x),
    ),
    "domains": each("acos asin atanh log sqrt rsqrt log2 log10 log1p logit", lambda f, x: f(x.sigmoid())),
    "options": lambda x: (
        (x.abs() + 1).acosh(), F.gelu(x, approximate="tanh"), F.celu(x, 2.0), F.softplus(x, 2, 1), x.logit(0.1),
        F.threshold(x, 0.1, 9), F.prelu(x, W[:, 0]), (x * 1e-9).log1p() * 1e9, (x * 1e-9).expm1() * 1e9,
        x.log().nan_to_num(), (1 / x.relu()).nan_to_num(1, 2), x.log().isnan(), (1 / x.relu()).isinf(),
        x.log().isfinite(), (1 / x.relu()).isposinf(), x.relu().log().isneginf(),
    ),
    "binary": each(
        "add sub rsub mul div floor_divide remainder fmod maximum minimum atan2 logaddexp eq ne lt le gt ge "
        "logical_and logical_or logical_xor clamp_min clamp_max",
        lambda f, x: f(x, W),
    ),
    "integers": each("add mul div floor_divide remainder fmod max min eq le", lambda f, x: f(ints(x), ints(W) * 2 + 1)),
    "promotion": lambda x: (
        ints(x) * 0.5, ints(x) / 2, ints(x).sqrt(), ints(x) > 0.5, ints(x) ** 2, 2**x, x.abs() ** W, x.int() + ints(x),
        x + torch.tensor(2.0, dtype=torch.float64), x.double() + x, (x > 0) + (x > 1), (x > 0) * 2, (x > 0) == (x > 1),
        places(x).byte() * 100, places(x).byte() - 2, ints(x).char().abs(), ints(x).half() * 1e-3 * 1e5,
        1 - (x > 0).float(),
        torch.add(x, W, alpha=2), ints(x).div(3, rounding_mode="trunc"), x.div(0.3, rounding_mode="floor"),
        torch.where(x > 0, 1, x), torch.where(x > 0, 1.0, 0), torch.where(x > 0, x > 1, x < -1), x.type_as(PICK),
        ints(x).clamp(-1.5, 2), ints(x).clamp(max=2), x.clamp(W, W + 1), x.clamp(1, -1), ints(x).relu(),
        torch.cat([ints(x), x]), (x > 0).sum(), x.int().cumsum(1), x.sum(1, dtype=torch.float64),
        (x > 0).masked_fill(x > 1, False), x.masked_fill(x > 0, -math.inf),
    ),
    "logic": lambda x: (~(x > 0), ~ints(x), (x > 0) & (x < 1), (x > 0) | (x < -1), (x > 0) ^ (x > 1), x.logical_not()),
    "angles and logs": lambda x: (x.deg2rad(), x.rad2deg(), x.relu().sinc(), x.hypot(W), x.relu().xlogy(x.relu())),
    "data": lambda x: (x.data + 1, (y := x * 2).data[:, 0].zero_(), y),
    "sizes as data": lambda x: (
        x / torch.tensor(x.size(0)), torch.tensor(x.shape), x.new_tensor([[x.size(0), 1], [2, x.size(0) / 2]]),
        torch.as_tensor([x.size(0), 0.5]), torch.Tensor([x.size(0)]), torch.LongTensor([x.size(0)]),
        F.avg_pool2d(x[None].transpose(1, 2), (x.size(0), 6)),
    ),
    "bits": (18, lambda x: (ints(x) & 3, ints(x) | 4, ints(x) ^ 5)),
    "ternary": lambda x: (x.lerp(W, 0.3), x.addcmul(x, W, value=2), x.addcdiv(x, W), torch.isin(ints(x), PICK)),
    "shapes": lambda x: (
        x.view(x.size(0), -1), x.reshape(-1, 3, 2), x.view(x.size(0) * 2, x.size(0) * 0 + 12), x.flatten(), x.ravel(),
        x.permute(2, 0, 1), x.transpose(0, -1), x.mT, x[0].t(), x[:, None, :1].squeeze(1), x[:, :1].squeeze((1, 2)),
        x[:, :1].expand(2, -1, 3, -1), x.repeat(2, 1, 1, 2), x.tile(2), x.unflatten(2, (2, -1)), x.movedim(0, 2),
        x.view_as(x), W.expand_as(x), x.flip(0, 2), x.fliplr(), x.flipud(), x.roll((1, -2), (0, 2)), x.roll(5),
        x.transpose(1, 2).contiguous(), torch.stack([x, x], -1), torch.hstack([x, x]), torch.vstack([x, x]),
        torch.cat([torch.empty(0), x], 1), torch.broadcast_tensors(x, W), x.unfold(2, 3, 2), x.diagonal(1, 1, 2),
        x.diagonal(-1), x.repeat_interleave(2, 1), x.repeat_interleave(places(x)[:, 0, 0] + 1, 0), x.tril(1), x.triu(),
        torch.meshgrid(x[:, 0, 0], W[0], indexing="xy"),
    ),
    "parts": lambda x: (
        x[1:], x[:, -3::2], x[-1], x[: x.size(0) - 1], x.narrow(0, -2, 2), x.split(4, 2), x.split([1, 3], 1),
        x.chunk(2),
        x.chunk(4, 2), x.unbind(1), x.tensor_split(2), x.tensor_split([1, 3], 2), x.split([1, x.size(0) - 1]),
    ),
    "padding": lambda x: (
        *(F.pad(image(x), (1, 2, 2, 0), mode) for mode in ("constant", "reflect", "replicate", "circular")),
        F.pad(x, (-1, 2, 0, x.size(0)), value=3), F.pad(x > 0, (1, 0), value=1),
        torch.constant_pad_nd(ints(x), (1, 1), 2),
    ),
    "creation": lambda x: (
        torch.zeros(x.size(0), 2), torch.ones(x.shape, dtype=torch.bool), torch.full((2,), x.size(0)), x.new_ones(2),
        torch.zeros_like(x), torch.ones_like(x), torch.full_like(x, 2), x.new_zeros(x.size(0)), x.new_full((1,), 3),
        torch.empty_like(x).copy_(ints(W)), torch.arange(x.size(0)), torch.arange(2, x.size(0) * 3, 2),
        torch.eye(x.size(0)),
        torch.arange(0, x.size(0), 0.5), torch.linspace(0, 1, x.size(0)), F.one_hot(places(x), 5), F.one_hot(places(x)),
        torch.scalar_tensor(x.size(0)), x * torch.hann_window(6),
    ),
    "numbers": lambda x: (
        x / x.size(0), x * x.size(0) ** -0.5, x + -x.size(0) // 2 + x.size(0) % -2, x + math.ceil(x.size(0) / 2),
        x * x.max().item(), x[:, : places(x).max().item()], x.numel(),
        x + abs(1 - x.size(0)) + math.floor(x.size(0) * 0.7),
    ),
    "reading": lambda x: (
        x[:, PICK], x[:, PICK, PICK - 1], x[:, PICK[:, None], PICK], image(x)[:, PICK // 2, :, PICK], x[x > 0],
        x[x[:, 0, 0] > 0], x[torch.arange(x.size(0)), places(x)[:, 0, 0]], x.gather(1, places(x)[:, :2, :3]),
        x.index_select(2, PICK), F.embedding(places(x), W), x.take(PICK), x.take_along_dim(places(x)[:1], 2),
        x.masked_select(W > 0), (x > 0).nonzero(), torch.where(x > 0), torch.bucketize(x, PICK.flip(0)),
    ),
    "scattering": lambda x: (
        x.scatter(2, x.argsort(2)[..., :2], x * 2), x.scatter(1, places(x), 5), x.index_copy(1, PICK, x[:, :2]),
        x.index_fill(2, PICK, 1), x.masked_scatter(W > 0, x * 2), x.slice_scatter(x[:, :2], 1, 2),
        x.select_scatter(W, 0, 1),
    ),
    "accumulating": (18, lambda x: (
        x.scatter_add(1, places(x), x), x.index_add(1, PICK * 0, x[:, :2], alpha=2), x.index_put((PICK * 0,), W, True),
        *(x.scatter_reduce(1, places(x), x * 2, how, include_self=own)
          for how, own in itertools.product(("sum", "prod", "mean", "amax", "amin"), (True, False))),
    )),
    "bags and folds": (18, lambda x: (
        *(F.embedding_bag(places(x)[:, 0], W, mode=mode, padding_idx=1) for mode in ("sum", "mean", "max")),
        F.embedding_bag(places(x).flatten(), W, torch.tensor([0, 2, 2, 9]), mode="sum", per_sample_weights=x.flatten()),
        F.embedding_bag(places(x)[0, 0], W, torch.tensor([0, 2, 6]), include_last_offset=True),
        F.fold(x, (3, 4), 2), F.fold(x, (2, 4), 2, padding=1, stride=2),
    )),
    "rarer": lambda x: (
        x.erfc(), x.histc(3, -1, 1), x.cumprod(1), x.aminmax(dim=1), x.median(2, True), x.median(), x.diag_embed(1),
        x[0].diag(), x[:, 0, 0].diag(-1), F.bilinear(x[..., :2], x[..., :3], kernel(4, 2, 3), W[:, 0]),
        F.alpha_dropout(x),
        *(F.affine_grid(x[:, :2, :3], (x.size(0), 1, 3, 2), aligned) for aligned in (True, False)), x.sum().softmax(0),
        torch.native_layer_norm(x, (6,), None, None, 0.1)[0], torch._shape_as_tensor(x),
        torch._native_batch_norm_legit_no_training(x, None, None, W[:, 0], W[:, 1].abs(), 0.1, 0.1)[0],
        torch._convolution(x, kernel(1, 4, 2), None, [1], [0], [1], False, [0], 1, False, False, False, False),
        F.interpolate(x.permute(1, 2, 0), scale_factor=1.5, recompute_scale_factor=True, mode="linear"),
    ),
    "writes": writes,
    "reductions": each("sum mean prod amax amin argmax argmin max min std var logsumexp cumsum softmax log_softmax "
                       "var_mean std_mean count_nonzero sort argsort", lambda f, x: f(x, 1)),
    "whole": each("sum mean max min argmax std var norm diff", lambda f, x: f(x)),
    "norms": lambda x: (
        *(torch.linalg.vector_norm(x, p, (0, 2), True) for p in (0, 1, 2, 3, math.inf)), torch.linalg.norm(x, dim=1),
        x.var((0, 1), correction=0, keepdim=True), x.std(False), (x > 0).any(1), (x > -2).all(),
        (x > 0).all((1, 2), True),
        x.topk(2, largest=False), ints(x).sort(dim=0, descending=True, stable=True), ints(x).argmax(1), (x > 0).max(1),
        F.normalize(x), F.cosine_similarity(x, W[None]), F.pairwise_distance(x, W), torch.cdist(x, W),
    ),
    "products": lambda x: (
        x @ W.T, x @ W[0], x.bmm(x.mT), x[0].mm(W.T), F.linear(x, W, W[:, 0]), F.linear(x[:, 0], W, W[:, 0]),
        torch.addmm(W[:, 0], x[:, 0], W.T, beta=2, alpha=3), torch.baddbmm(x[..., :4], x, x.mT, beta=0.5),
        torch.outer(x[:, 0, 0], PICK), torch.tensordot(x, W, ([2, 1], [1, 0])), torch._weight_norm(x, x[:, :1, :1], 0),
    ),
    "grouped": lambda x: torch._grouped_mm(
        x.view(-1, 4), W[:, :4] * x[0, :3, :1, None], torch.tensor([1, 1, 6], dtype=torch.int32) * x.size(0)
    ),
    "einsum": (12, lambda x: (torch.einsum("bij, Kj -> bKi", x, W), torch.einsum("...j,kj", x, W))),
    "convolutions": lambda x: (
        F.conv1d(x, kernel(2, 2, 3), W[0, :2], 2, 1, groups=2), F.conv1d(x[0], kernel(1, 4, 2), padding="same"),
        F.conv2d(image(x), kernel(3, 2, 2, 2), None, 1, (1, 2), 2), F.conv3d(image(x)[:, None], kernel(2, 1, 2, 2, 2)),
        F.conv_transpose1d(x, kernel(4, 1, 3), None, 2, 1, 1, 2),
        F.conv_transpose2d(image(x), kernel(2, 3, 2, 2), W[0, :3], 2),
        F.conv_transpose3d(image(x)[:, None], kernel(1, 2, 2, 2, 2)), F.unfold(image(x), 2, (1, 2), 1, (2, 1)),
    ),
    "pools": lambda x: (
        F.max_pool1d(x, 3, 2, 1), F.max_pool2d(image(x), 2, ceil_mode=True), F.max_pool2d(x, 2, 1, dilation=2),
        F.max_pool2d(image(x), 2, 2, 1, ceil_mode=True, return_indices=True), F.max_pool3d(image(x), 2),
        F.avg_pool1d(x, 3, 2, 1), F.avg_pool3d(image(x), 2), F.avg_pool2d(image(x), 2, divisor_override=3),
        *(F.avg_pool2d(image(x), k, 2, p, True, counted) for k, p, counted in OVERHANGS),
        *(pool(image(x), n) for pool in (F.adaptive_avg_pool2d, F.adaptive_max_pool2d) for n in (1, (3, 2), (2, 7))),
        F.adaptive_avg_pool1d(x, 4), F.adaptive_max_pool1d(x, 4), F.adaptive_avg_pool3d(image(x), 1),
    ),
    "pools of a free size": lambda x: (
        F.max_pool1d(x.permute(1, 2, 0), 2, 2, 1, ceil_mode=True), F.adaptive_avg_pool1d(x.permute(1, 2, 0), 2),
        *(F.avg_pool1d(x.permute(1, 2, 0), k, 2, p, True, c) for k, p, c in OVERHANGS),
    ),
    "resizing": lambda x: (
        *(F.interpolate(x.permute(1, 0, 2)[None], mode=mode, **size)
          for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")
          for size in ({"scale_factor": 2}, {"scale_factor": 1.7}, {"size": (7, 1)})),
        F.interpolate(image(x), scale_factor=1.5, mode="bilinear", align_corners=True), F.interpolate(x, 12),
        F.interpolate(x, 5, mode="linear"), F.interpolate(image(x)[:, None], scale_factor=2, mode="trilinear"),
        F.pixel_shuffle(x.view(-1, 4, 2, 3), 2), F.pixel_unshuffle(x[:, None], 2), F.channel_shuffle(x, 2),
    ),
    "sampling": (18, lambda x: (
        *(F.interpolate(x[:, None], (3, 4), mode=mode, antialias=True) for mode in ("bilinear", "bicubic")),
        *(F.grid_sample(image(x), x.view(-1, 4, 3, 2), mode, outside, False)
          for mode, outside in (("bilinear", "zeros"), ("nearest", "border"), ("bilinear", "reflection"))),
    )),
    "normalization": lambda x: (
        F.layer_norm(x, (6,), W[0], W[1]), F.layer_norm(x, (4, 6)), F.rms_norm(x, (6,), W[0]), F.instance_norm(x),
        F.batch_norm(x, W[:, 0], W[:, 1].abs(), W[:, 2]), F.batch_norm(x, None, None, W[:, 0], W[:, 1], True),
        F.group_norm(x, 2, W[:, 0], W[:, 1]), F.local_response_norm(x, 2, 0.5), F.dropout(x, 0.5, False),
        F.dropout1d(x, 0.5, False),
    ),
    "attention": lambda x: (
        F.scaled_dot_product_attention(x, x, x),
        F.scaled_dot_product_attention(x[:, :3], x, x, is_causal=True, scale=2),
        F.scaled_dot_product_attention(x, x, x, W[:, :4] > 0), F.scaled_dot_product_attention(x, x, x, W[:, :4]),
        F.scaled_dot_product_attention(x.view(-1, 4, 2, 3), *[x.view(-1, 2, 4, 3)] * 2, enable_gqa=True),
    ),
    "losses": lambda x: (
        F.cross_entropy(x, places(x)[:, 0], W[:, 0].abs(), ignore_index=1), F.mse_loss(x, x * 2),
        F.nll_loss(x[..., 0], places(x)[:, 0, 0], reduction="none"), F.l1_loss(x, x * 2, reduction="sum"),
    ),
}  # fmt: skip
LAYERS = {
    "lstm": (lambda: nn.LSTM(6, 3, 2, batch_first=True, bidirectional=True), lambda m, x: m(x)),
    "lstm over the free axis": (lambda: nn.LSTM(6, 3, bias=False), lambda m, x: (m(x), m(x[:, 0]))),
    "gru": (lambda: nn.GRU(6, 3, 2, bidirectional=True), lambda m, x: m(x, kernel(4, 1, 3).repeat(1, 4, 1))),
    "rnn": (lambda: nn.RNN(6, 3, bidirectional=True, nonlinearity="relu"), lambda m, x: m(x)),
    "packed lstm": (lambda: nn.LSTM(6, 3, bidirectional=True), packed),
    "packed rnn": (lambda: nn.RNN(6, 3), packed),
    "lstm cell": (lambda: nn.LSTMCell(6, 3), lambda m, x: m(x[:, 1], m(x[:, 0]))),
    "gru cell": (lambda: nn.GRUCell(6, 3), lambda m, x: m(x[:, 1], m(x[:, 0]))),
    "transformer": (lambda: nn.Transformer(6, 2, 1, 1, 8, batch_first=True), lambda m, x: m(x, x[:, :3])),
}
OPSETS = 11, 13, 17, 23


def check(model, opsets):
    example, other = torch.randn(3, 4, 6), torch.randn(5, 4, 6)
    for opset in opsets:
        file = exported(model, (example,), input_names=["x"], dynamic_axes={"x": [0]}, opset_version=opset)
        assert [each.version for each in onnx.load_from_string(file).opset_import] == [opset]
        compare(file, model, other)
    compare(exported(model, (example,)), model, example)


@pytest.mark.parametrize("name", CASES)
def test_operators(name):
    torch.manual_seed(0)
    first, function = CASES[name] if isinstance(CASES[name], tuple) else (11, CASES[name])
    check(Call(function), [first, *(each for each in OPSETS if each > first)])
    if first > 11:
        with pytest.raises(torch.onnx.errors.UnsupportedOperatorError, match="opset_version="):
            exported(Call(function), (torch.randn(3, 4, 6),), opset_version=first - 1)


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    torch.manual_seed(0)
    make, function = LAYERS[name]
    check(Call(function, make()), OPSETS[::3])
