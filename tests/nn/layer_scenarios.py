"""Layers and initialisers under one seed: the same weights, output, gradients and buffers as in PyTorch."""

import functools


def first(output):
    return first(output[0]) if isinstance(output, tuple) else output


def train_once(build, inputs, torch):
    torch.manual_seed(0)
    layer = build(torch.nn)
    output = first(layer(*(torch.randn(made) if isinstance(made, tuple) else made(torch) for made in inputs)))
    output.backward(torch.randn(output.shape))
    return repr(layer), output, list(layer.state_dict()), list(layer.buffers()), next(layer.parameters()).grad


def ids(torch):
    return torch.tensor([[1, 0, 2], [2, 2, 4]])


def packed(torch):
    return torch.nn.utils.rnn.pack_sequence([torch.randn(length, 2) for length in (2, 3, 1)], enforce_sorted=False)


def classes(torch):
    return torch.tensor([1, -100, 4])


def chunked_loss(nn):
    return nn.LinearCrossEntropyLoss(4, 5, bias=True, options=nn.LinearCrossEntropyOptions(batch_chunk_size=2))


ROWS, SEQUENCES, IMAGES = (3, 4), (2, 3, 4), (2, 4, 3, 3)
LAYERS = {
    "Linear": (lambda nn: nn.Linear(4, 2), ROWS),
    "LazyLinear": (lambda nn: nn.LazyLinear(2), ROWS),
    "Conv2d": (lambda nn: nn.Conv2d(4, 2, 2, groups=2), IMAGES),
    "BatchNorm2d": (lambda nn: nn.BatchNorm2d(4), IMAGES),
    "BatchNorm1d in eval": (lambda nn: nn.BatchNorm1d(4).eval(), ROWS),
    "InstanceNorm1d": (lambda nn: nn.InstanceNorm1d(3, affine=True, track_running_stats=True), SEQUENCES),
    "GroupNorm": (lambda nn: nn.GroupNorm(2, 4), IMAGES),
    "RMSNorm": (lambda nn: nn.RMSNorm(4), ROWS),
    "Embedding": (lambda nn: nn.Embedding(5, 2, padding_idx=-1, max_norm=1.0, scale_grad_by_freq=True), ids),
    "EmbeddingBag": (lambda nn: nn.EmbeddingBag(5, 2, mode="max", padding_idx=0), ids),
    "LSTM": (lambda nn: nn.LSTM(4, 3, 2, batch_first=True, dropout=0.3, proj_size=2), SEQUENCES),
    "GRU on packed sequences": (lambda nn: nn.GRU(2, 2, bidirectional=True), packed),
    "TransformerEncoderLayer": (lambda nn: nn.TransformerEncoderLayer(4, 2, 4, dropout=0.2), SEQUENCES),
    "LinearCrossEntropyLoss in chunks": (chunked_loss, ROWS, classes),
    "weight_norm": (lambda nn: nn.utils.parametrizations.weight_norm(nn.Linear(4, 2)), ROWS),
}
INITIALISERS = {
    "uniform_": (-1, 2),
    "normal_": (1, 2),
    "trunc_normal_": (0, 1, -1, 1),
    "constant_": (3,),
    "eye_": (),
    "xavier_uniform_": (2,),
    "xavier_normal_": (),
    "kaiming_uniform_": (0.1, "fan_out"),
    "kaiming_normal_": (0, "fan_in", "relu"),
    "orthogonal_": (),
}


def initialise(name, torch):
    torch.manual_seed(0)
    weight = torch.nn.Parameter(torch.empty(3, 6))
    return getattr(torch.nn.init, name)(weight, *INITIALISERS[name]) is weight, weight.is_leaf, weight


SCENARIOS = {name: functools.partial(train_once, build, inputs) for name, (build, *inputs) in LAYERS.items()}
SCENARIOS |= {f"init.{name}": functools.partial(initialise, name) for name in INITIALISERS}
