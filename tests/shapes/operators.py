"""A call of each operator that models use, as a function of data with two sizes that change."""

import tshim
from tshim import ops
from tshim.nn import functional as F

aten = ops.aten


class Data:
    """Seeded tensors. The floating ones that `grad` makes are noted, so that a test can ask for their gradients."""

    def __init__(self, n, m, device):
        self.n, self.m, self.device, self.leaves = n, m, device, []
        self.generator = tshim.Generator().manual_seed(n)

    def plain(self, *shape):
        return (tshim.rand(shape, generator=self.generator) * 0.8 + 0.1).to(self.device)

    def grad(self, *shape):
        self.leaves.append(self.plain(*shape).requires_grad_())
        return self.leaves[-1]

    def ints(self, high, *shape):
        return tshim.randint(high, shape, generator=self.generator).to(self.device)

    def distinct(self, high, count):
        return tshim.randperm(high, generator=self.generator)[:count].to(self.device)

    def flags(self, count, true):
        return (tshim.randperm(count, generator=self.generator) < true).to(self.device)

    x = property(lambda self: self.grad(self.n, 4))
    y = property(lambda self: self.grad(self.m, 4))
    p = property(lambda self: self.plain(self.n, 4))
    i = property(lambda self: self.ints(7, self.n, 4))
    square = property(lambda self: self.grad(self.n, self.m))
    batch = property(lambda self: self.grad(3, self.n, 4))
    image = property(lambda self: self.grad(1, 2, self.n, self.m))
    heads = property(lambda self: (self.grad(1, 2, self.n, 4), *(self.grad(1, 2, self.m, 4) for _ in range(2))))
    on = property(lambda self: {"device": self.device})


def _adamw(d):
    parameter, *rest = (d.p for _ in range(4))
    options = {"lr": 0.1, "beta1": 0.9, "beta2": 0.99, "weight_decay": 0.1, "eps": 1e-8}
    lists = [[each] for each in (parameter, *rest)]
    tshim._fused_adamw_(*lists, [], [tshim.ones((), **d.on)], **options, amsgrad=False, maximize=False)
    return parameter


def _flash_backward(d):
    q, k, v = (each.detach() for each in d.heads)
    found = aten._scaled_dot_product_flash_attention_for_cpu(q, k, v)
    return aten._scaled_dot_product_flash_attention_for_cpu_backward(q, q, k, v, *found, 0.0, False)


def _convolution_backward(d):
    x, weight = d.plain(1, 2, d.n), d.plain(3, 2, 3)
    return aten.convolution_backward(
        F.conv1d(x, weight, stride=2), x, weight, [3], [2], [0], [1], False, [0], 1, [True] * 3
    )


def _max_pool_backward(d):
    x = d.plain(1, 2, d.n, d.m)
    values, places = F.max_pool2d(x, 2, return_indices=True)
    return aten.max_pool2d_with_indices_backward(values, x, [2, 2], [2, 2], [0, 0], [1, 1], False, places)


def _rnn_layer(d, make):
    operands = make(d.n, 3, 4), make(8, 4), make(8, 2), make(8), make(8), make(3, 2), make(3, 2)
    return operands, aten.mkldnn_rnn_layer(*operands, False, [], 2, 2, 1, True, False, False, True)


def _rnn_layer_backward(d):
    operands, (*found, workspace) = _rnn_layer(d, d.plain)
    return aten.mkldnn_rnn_layer_backward(
        *operands, *found, *found, False, 2, 2, 1, True, True, False, [], False, workspace
    )


def _batch_norm_backward(d):
    x, weight = d.p, d.plain(4)
    _, mean, scale = aten.native_batch_norm(x, weight, None, None, None, True, 0.1, 1e-5)
    return aten.native_batch_norm_backward(d.p, x, weight, None, None, mean, scale, True, 1e-5, [True] * 3)


def _layer_norm_backward(d):
    x, weight = d.p, d.plain(4)
    _, mean, scale = aten.native_layer_norm(x, [4], weight, weight, 1e-5)
    return aten.native_layer_norm_backward(d.p, x, [4], mean, scale, weight, weight, [True] * 3)


def _recurrent(function, gates, states, d, layers=1, packed=False):
    weights = [
        d.grad(*shape) for _ in range(2) for shape in ((2 * gates, 4), (2 * gates, 2), (2 * gates,), (2 * gates,))
    ]
    first = [d.grad(2, 3, 2) for _ in range(states)]
    options = first if states == 2 else first[0], weights, True, layers, 0.0, True, True
    if not packed:
        return function(d.batch, *options, True)
    sequence = tshim.nn.utils.rnn.pack_padded_sequence(d.batch, [d.n, d.m, 2], batch_first=True)
    found = sequence._replace(data=function(sequence.data, sequence.batch_sizes, *options)[0])
    return tshim.nn.utils.rnn.pad_packed_sequence(found)[0]


def _assigned(x, index, value):
    x = x * 1
    x[index] = value
    return x


def _ctc(d):
    lengths = tshim.tensor([d.n, d.n - 2, d.n]), tshim.tensor([d.m, 3, d.m - 1])
    return F.ctc_loss(d.grad(d.n, 3, 5).log_softmax(2), d.ints(4, 3, d.m) + 1, *lengths)


_UNARY = "abs cos exp isinf isnan log log10 neg reciprocal relu rsqrt sigmoid sin sqrt tanh"
_BINARY = "add div maximum minimum mul pow remainder sub eq ge gt le lt ne"
_IN_PLACE = "erfinv_ relu_ sigmoid_ sqrt_ tanh_ zero_"
_LIKE = "empty_like ones_like zeros_like randn_like"

# The ATen operators that transformers, timm, Lightning and the like were seen to call.
OF_LIBRARIES = {
    **{name: lambda d, name=name: getattr(d.x, name)() for name in _UNARY.split()},
    **{name: lambda d, name=name: getattr(d.x, name)(d.grad(d.n, 1)) for name in _BINARY.split()},
    **{name: lambda d, name=name: getattr(d.x * 1, name)() for name in _IN_PLACE.split()},
    **{name: lambda d, name=name: getattr(d.x * 1, name)(d.x) for name in ("add_", "div_", "mul_", "sub_", "copy_")},
    **{name: lambda d, name=name: getattr(tshim, name)(d.p) * (name != "empty_like") for name in _LIKE.split()},
    **{name: lambda d, name=name: getattr(d.square, name)(0) for name in ("amax", "amin", "argmax", "max", "min")},
    **{name: lambda d, name=name: getattr(d.square, name)(1) for name in ("cumsum", "mean", "prod", "sort", "sum")},
    **{name: lambda d, name=name: getattr(d.i > 2, name)(0) for name in ("all", "any")},
    **{f"bitwise_{n}": lambda d, n=n: getattr(d.i, f"bitwise_{n}")(d.i) for n in ("and", "and_", "or", "or_")},
    **{name: lambda d, name=name: getattr(tshim, name)(d.n, 3, **d.on) for name in ("ones", "rand", "randn", "zeros")},
    **{name: lambda d, name=name: getattr(d.p, name)(d.m, 3) for name in ("new_ones", "new_zeros")},
    **{name: lambda d, name=name: getattr(d.p, name)() for name in ("bernoulli_", "normal_", "random_", "uniform_")},
    **{name: lambda d, name=name: getattr(d.square, name)(-2) for name in ("tril", "triu")},
    "_fft_r2c": lambda d: aten._fft_r2c(d.x, [0], 1, True),
    "_foreach_add_": lambda d: tshim._foreach_add_(found := [d.p, d.plain(d.m)], 2) and found,
    "_foreach_mul_": lambda d: tshim._foreach_mul_(found := [d.p, d.plain(d.m)], d.plain()) and found,
    "_foreach_norm": lambda d: tshim._foreach_norm([d.p, d.plain(d.m)]),
    "_fused_adamw_": _adamw,
    "_local_scalar_dense": lambda d: d.plain() * d.p.exp()[-1, 0].item(),
    "_log_softmax": lambda d: d.square.log_softmax(1),
    "_log_softmax_backward_data": lambda d: aten._log_softmax_backward_data(d.p, d.p, 0, tshim.float32),
    "_safe_softmax": lambda d: aten._safe_softmax(d.square, 1),
    "_scaled_dot_product_flash_attention_for_cpu": lambda d: F.scaled_dot_product_attention(*d.heads, is_causal=True),
    "_scaled_dot_product_flash_attention_for_cpu_backward": _flash_backward,
    "_softmax": lambda d: d.square.softmax(0),
    "_softmax_backward_data": lambda d: aten._softmax_backward_data(d.p, d.p, 0, tshim.float32),
    "_to_copy": lambda d: d.x.double(),
    "_unique2": lambda d: tshim.unique(d.distinct(d.n, d.n)[:, None].expand(-1, 2) % d.m, True, True, True),
    "_unsafe_view": lambda d: aten._unsafe_view(d.batch * 2, [3 * d.n, 4]) + 1,
    "_upsample_bilinear2d_aa": lambda d: F.interpolate(d.image, (d.m, 5), mode="bilinear", antialias=True),
    "addcdiv_": lambda d: d.p.addcdiv_(d.x, d.x, value=0.5),
    "addcmul_": lambda d: d.p.addcmul_(d.x, d.x, value=0.5),
    "addmm": lambda d: tshim.addmm(d.grad(4), d.square, d.y),
    "alias": lambda d: aten.alias(d.x) * 2,
    "arange": lambda d: tshim.arange(d.m, d.n + d.m, 2, **d.on),
    "as_strided": lambda d: (d.x * 2).as_strided((d.m, 3), (5, 1), 2) * 2,
    "binary_cross_entropy": lambda d: F.binary_cross_entropy(d.x, d.p),
    "binary_cross_entropy_backward": lambda d: aten.binary_cross_entropy_backward(d.plain(), d.p, d.p),
    "bincount": lambda d: tshim.bincount(d.distinct(d.n, d.n) % d.m),
    "bitwise_not": lambda d: ~d.i,
    "bmm": lambda d: tshim.bmm(d.grad(2, d.n, d.m), d.grad(2, d.m, 4)),
    "cat": lambda d: tshim.cat([d.x, d.grad(1, 4), d.y]),
    "clamp": lambda d: d.x.clamp(0.3, 0.6),
    "clamp_": lambda d: (d.x * 1).clamp_(min=0.3),
    "clone": lambda d: d.square.t().clone(memory_format=tshim.contiguous_format),
    "constant_pad_nd": lambda d: F.pad(d.x, (1, 0, d.m, 2), value=3),
    "convolution": lambda d: F.conv2d(d.image, d.grad(3, 2, 3, 3), d.grad(3), stride=2, padding=1),
    "convolution_backward": _convolution_backward,
    "detach": lambda d: d.x.detach() * 2,
    "diagonal_copy": lambda d: tshim.diagonal_copy(d.square),
    "embedding": lambda d: F.embedding(d.i, d.grad(7, 3), padding_idx=0),
    "embedding_dense_backward": lambda d: aten.embedding_dense_backward(d.p, d.ints(7, d.n), 7, 0, False),
    "empty": lambda d: tshim.empty(d.n, **d.on).fill_(1),
    "expand": lambda d: d.grad(d.n, 1).expand(3, -1, d.m) * 2,
    "fill_": lambda d: (d.x * 1).fill_(d.grad()),
    "floor_divide": lambda d: d.i // 2,
    "full": lambda d: tshim.full((d.n, d.m), 2.5, **d.on),
    "full_like": lambda d: tshim.full_like(d.square.t(), 2),
    "gather": lambda d: d.x.gather(0, d.ints(d.n, d.m, 3)),
    "gelu": lambda d: F.gelu(d.x),
    "gelu_backward": lambda d: aten.gelu_backward(d.p, d.p),
    "hann_window": lambda d: tshim.hann_window(d.n, **d.on),
    "index": lambda d: d.x[d.ints(d.n, d.m) - 3],
    "index_copy_": lambda d: (d.x * 1).index_copy_(0, d.distinct(d.n, d.m), d.y),
    "index_put_": lambda d: (d.x * 1).index_put_((d.ints(d.n, d.m),), d.y, accumulate=True),
    "index_select": lambda d: d.batch.index_select(1, d.ints(d.n, d.m)),
    "isin": lambda d: tshim.isin(d.i, d.ints(30, d.m)),
    "leaky_relu_": lambda d: F.leaky_relu_(d.x - 0.5),
    "leaky_relu_backward": lambda d: aten.leaky_relu_backward(d.p, d.p - 0.5, 0.1, False),
    "lerp_": lambda d: d.p.lerp_(d.x, 0.3),
    "lift_fresh": lambda d: tshim.tensor([0.5] * d.n, **d.on).exp(),
    "linalg_vector_norm": lambda d: tshim.linalg.vector_norm(d.square),
    "linspace": lambda d: tshim.linspace(0, 1, d.n, **d.on),
    "masked_fill": lambda d: d.x.masked_fill(d.i > 3, -1),
    "masked_fill_": lambda d: (d.x * 1).masked_fill_(d.i > 3, -1),
    "max_pool2d_with_indices": lambda d: F.max_pool2d(d.image, 3, 2, 1, return_indices=True),
    "max_pool2d_with_indices_backward": _max_pool_backward,
    "mkldnn_rnn_layer": lambda d: _rnn_layer(d, d.grad)[1][:3],
    "mkldnn_rnn_layer_backward": _rnn_layer_backward,
    "mm": lambda d: d.x.mm(d.y.t()),
    "multinomial": lambda d: [tshim.multinomial(d.square.detach(), 2, each) for each in (False, True)],
    "native_batch_norm": lambda d: F.batch_norm(d.image, d.plain(2), d.plain(2), d.grad(2), d.grad(2), True),
    "native_batch_norm_backward": _batch_norm_backward,
    "native_layer_norm": lambda d: F.layer_norm(d.square, (d.m,)) * d.plain(d.m),
    "native_layer_norm_backward": _layer_norm_backward,
    "new_empty": lambda d: d.p.new_empty(d.m).zero_(),
    "new_full": lambda d: d.p.new_full((d.m,), 3),
    "nll_loss_backward": lambda d: aten.nll_loss_backward(d.plain(), d.p, d.ints(4, d.n), None, 1, -100, d.plain()),
    "nll_loss_forward": lambda d: F.nll_loss(d.square, d.ints(d.m, d.n), ignore_index=1),
    "nonzero": lambda d: d.flags(d.n, d.m).nonzero(),
    "permute": lambda d: d.batch.permute(2, 0, 1) * 2,
    "randint": lambda d: tshim.randint(3, d.n, (d.m,), **d.on),
    "randperm": lambda d: tshim.randperm(d.n, **d.on),
    "reflection_pad1d": lambda d: F.pad(d.square, (3, 2), mode="reflect"),
    "repeat": lambda d: d.x.repeat(2, d.m),
    "rsub": lambda d: 1 - d.x,
    "scalar_tensor": lambda d: tshim.scalar_tensor(d.n, **d.on),
    "scatter": lambda d: d.x.scatter(0, d.distinct(d.n, d.m)[:, None], d.y),
    "select": lambda d: d.batch[:, -1] * d.batch[1, d.m],
    "select_backward": lambda d: aten.select_backward(d.p, [3, d.n, 4], 0, 1),
    "set_": lambda d: d.p.set_(d.p.exp().untyped_storage(), 2, (d.m, 3)) * 2,
    "sigmoid_backward": lambda d: aten.sigmoid_backward(d.p, d.p),
    "silu": lambda d: F.silu(d.x),
    "silu_": lambda d: F.silu(d.x * 1, inplace=True),
    "silu_backward": lambda d: aten.silu_backward(d.p, d.p),
    "slice": lambda d: d.batch[:, 1:] * d.batch[:, :-1] + d.batch[:, 3::2].sum(),
    "slice_backward": lambda d: aten.slice_backward(d.y.detach(), [d.n, 4], 0, 2, d.m + 2, 1),
    "split": lambda d: [each * 2 for each in d.batch.split(2, -1)],
    "split_with_sizes": lambda d: [each * 2 for each in d.x.split([d.m, d.n - d.m])],
    "squeeze": lambda d: d.grad(1, d.n, 1).squeeze() * 2,
    "stack": lambda d: tshim.stack([d.x, d.x], 1),
    "t": lambda d: d.square.t() * 2,
    "tanh_backward": lambda d: aten.tanh_backward(d.p, d.p),
    "threshold_backward": lambda d: aten.threshold_backward(d.p, d.p, 0.5),
    "topk": lambda d: [d.x.topk(3, 0), d.x.topk(d.m, 0, largest=False)],
    "transpose": lambda d: d.batch.transpose(0, 1).reshape(-1, 4) * 2,
    "transpose_": lambda d: (d.square * 1).transpose_(0, 1) * 2,
    "unbind": lambda d: [each * 2 for each in d.batch.unbind(2)],
    "unsafe_split": lambda d: [each * 2 for each in d.x.unsafe_split(2, 1)],
    "unsqueeze": lambda d: d.x.unsqueeze(1) * d.y,
    "view": lambda d: (d.square * 2).view(d.m, d.n).tanh().detach().view(tshim.int32) >> 12,
    "where": lambda d: tshim.where(d.i > 3, d.x, d.grad(4)),
}

OTHERS = {
    "adaptive_avg_pool2d": lambda d: [F.adaptive_avg_pool2d(d.image, size) for size in (1, 3)],
    "adaptive_max_pool2d": lambda d: [F.adaptive_max_pool2d(d.image, size) for size in (1, 3)],
    "assigning a slice": lambda d: _assigned(d.batch, (slice(None), slice(2, 2 + d.m)), d.y),
    "assigning through a mask": lambda d: _assigned(d.x, d.flags(d.n, d.m), d.y),
    "attention with a mask": lambda d: F.scaled_dot_product_attention(*d.heads, d.ints(3, d.n, d.m) > 0, 0.2),
    "avg_pool2d": lambda d: F.avg_pool2d(d.image, 3, 2, 1, ceil_mode=True, count_include_pad=False),
    "bce_with_logits": lambda d: F.binary_cross_entropy_with_logits(d.x, d.p),
    "bicubic": lambda d: F.interpolate(d.image, (d.m, d.n), mode="bicubic", align_corners=True),
    "bilinear": lambda d: F.interpolate(d.image, scale_factor=0.6, mode="bilinear"),
    "bilinear bytes": lambda d: F.interpolate((d.image * 255).byte().cpu(), (7, 5), mode="bilinear", antialias=True),
    "cdist": lambda d: tshim.cdist(d.x, d.y),
    "conv_transpose2d": lambda d: F.conv_transpose2d(d.image, d.grad(2, 3, 3, 3), stride=2, padding=1),
    "cosine_similarity": lambda d: F.cosine_similarity(d.x, d.x, 0),
    "cross_entropy": lambda d: F.cross_entropy(d.batch.mT, d.ints(4, 3, d.n), label_smoothing=0.1),
    "ctc_loss": _ctc,
    "cummax": lambda d: d.x.cummax(0),
    "cumprod": lambda d: d.y.cumprod(0),
    "depthwise": lambda d: F.conv2d(d.image, d.grad(2, 1, 5, 5), padding=2, groups=2),
    "dropout": lambda d: F.dropout(d.x, 0.3),
    "einsum": lambda d: tshim.einsum("bnd,md->bm", d.batch, d.y),
    "embedding_bag": lambda d: F.embedding_bag(d.ints(7, d.n), d.grad(7, 3), tshim.arange(d.m, **d.on) * 2),
    "flip": lambda d: d.square.flip(0, 1),
    "grid_sample": lambda d: F.grid_sample(d.image, d.grad(1, d.m, 3, 2), align_corners=False),
    "group_norm": lambda d: F.group_norm(d.image, 2, d.grad(2)),
    "gru": lambda d: _recurrent(tshim.gru, 3, 1, d),
    "index_add": lambda d: d.y.index_add(0, d.ints(d.m, d.n), d.x),
    "instance_norm": lambda d: F.instance_norm(d.image),
    "irfft": lambda d: tshim.fft.irfft(tshim.fft.rfft(d.square, dim=0) * 1j, d.n, 0),
    "kl_div": lambda d: F.kl_div(d.x.log(), d.p, reduction="batchmean"),
    "linear": lambda d: F.linear(d.batch, d.grad(5, 4), d.grad(5)),
    "logcumsumexp": lambda d: d.x.logcumsumexp(0),
    "logsumexp": lambda d: d.square.logsumexp(0),
    "lstm": lambda d: _recurrent(tshim.lstm, 4, 2, d),
    "masked_select": lambda d: d.x[d.flags(d.n, d.m)],
    "median": lambda d: d.x.median(0),
    "mse_loss": lambda d: F.mse_loss(d.square, d.square),
    "nearest": lambda d: [F.interpolate(d.image, scale_factor=2), F.interpolate(d.image, (d.m, 7))],
    "normalize": lambda d: F.normalize(d.square),
    "one_hot": lambda d: F.one_hot(d.ints(d.m, d.n), d.m),
    "packed lstm": lambda d: _recurrent(tshim.lstm, 4, 2, d, packed=True),
    "pad_sequence": lambda d: tshim.nn.utils.rnn.pad_sequence([d.x, d.y], batch_first=True),
    "stem": lambda d: F.conv2d(d.image, d.grad(3, 2, 3, 3), stride=2),
    "triu_indices": lambda d: tshim.triu_indices(d.n, d.n, 1, **d.on),
    "patches": lambda d: F.conv2d(d.image, d.grad(3, 2, 2, 2), stride=2),
    "pixel_unshuffle": lambda d: F.pixel_unshuffle(d.grad(1, 1, 2 * d.m, 2 * d.n), 2),
    "quantile": lambda d: d.x.quantile(0.3, 0),
    "repeat_interleave": lambda d: d.y.repeat_interleave(d.distinct(d.m, d.m) // (d.m - 3) + 1, 0),
    "rms_norm": lambda d: F.rms_norm(d.batch, (4,), d.grad(4)),
    "roll": lambda d: d.x.roll(d.m, 0),
    "scatter_add": lambda d: d.y.scatter_add(0, d.ints(d.m, d.n, 4), d.x),
    "scatter_reduce": lambda d: [d.y.scatter_reduce(0, d.ints(d.m, d.n, 4), d.x, how) for how in ("amax", "mean")],
    "searchsorted": lambda d: tshim.searchsorted(d.plain(d.n).sort()[0], d.plain(d.m)),
    "segment_reduce": lambda d: tshim.segment_reduce(d.x, "max", offsets=tshim.arange(d.m, **d.on) * 2),
    "stft": lambda d: tshim.stft(d.grad(d.n), 8, window=d.plain(8), return_complex=True).abs(),
    "unfold": lambda d: F.unfold(d.image, 3, stride=2),
    "var": lambda d: [d.square.var(), d.square.std(1)],
    "view_as_complex": lambda d: tshim.view_as_real(tshim.view_as_complex((d.batch * 2).view(3, -1, 2, 2)) * 1j) + 1,
}


def _positive(d):
    return (x := d.plain(d.m, d.m)) @ x.t() + tshim.eye(d.m, **d.on)


# These compile for each size: factorisations and what is built on them, and a few rare ones.
UNPADDED = {
    "linalg_cholesky": lambda d: tshim.linalg.cholesky(_positive(d)),
    "linalg_det": lambda d: tshim.linalg.det(_positive(d)),
    "linalg_eigh": lambda d: tshim.linalg.eigvalsh(_positive(d)),
    "linalg_qr": lambda d: tshim.linalg.qr(d.p),
    "linalg_solve": lambda d: tshim.linalg.solve(_positive(d), d.plain(d.m, 2)),
    "linalg_svd": lambda d: tshim.linalg.svdvals(d.p),
    "vmap": lambda d: tshim.vmap(tshim.sin)(d.p),
}


def run(case, n, m, device):
    """The results and the gradients of their sum of squares."""
    tshim.manual_seed(n)
    data = Data(n, m, device)
    results = [each for each in tshim.utils._pytree.tree_leaves(case(data)) if each is not None]
    if recorded := [each for each in results if each.requires_grad]:
        seeds = [each.detach() for each in recorded]
        results += [
            each for each in tshim.autograd.grad(recorded, data.leaves, seeds, allow_unused=True) if each is not None
        ]
    return results
