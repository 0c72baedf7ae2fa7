"""The survey's architectures that no library here has. Those with no input hold a batch, and give its loss."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class UNet(nn.Module):
    """In two dimensions with batch norm, and in three with instance norm."""

    def __init__(self, rank: int, channels: int, width: int) -> None:
        super().__init__()
        conv, up, norm, pool = (
            getattr(nn, f"{name}{rank}d")
            for name in ("Conv", "ConvTranspose", "BatchNorm" if rank == 2 else "InstanceNorm", "MaxPool")
        )

        def block(before: int, after: int) -> nn.Module:
            halves = [(conv(n, after, 3, padding=1), norm(after, affine=True), nn.ReLU(True)) for n in (before, after)]
            return nn.Sequential(*halves[0], *halves[1])

        widths = [width << level for level in range(7 - rank)]
        self.down = nn.ModuleList(block(*pair) for pair in pairwise([channels, *widths]))
        self.up = nn.ModuleList(up(*pair, 2, 2) for pair in pairwise(widths[::-1]))
        self.merge = nn.ModuleList(block(*pair) for pair in pairwise(widths[::-1]))
        self.pool, self.head = pool(2), conv(width, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down:
            skips.append(block(self.pool(skips[-1]) if skips else x))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


def dcgan() -> nn.Module:
    """The generator of 64 × 64 images, followed by the discriminator."""
    widths = [512, 256, 128, 64]
    layers = [nn.ConvTranspose2d(100, 512, 4, bias=False), nn.BatchNorm2d(512), nn.ReLU()]
    for before, after in pairwise(widths):
        layers += nn.ConvTranspose2d(before, after, 4, 2, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()
    layers += nn.ConvTranspose2d(64, 3, 4, 2, 1, bias=False), nn.Tanh(), nn.Conv2d(3, 64, 4, 2, 1), nn.LeakyReLU(0.2)
    for before, after in pairwise(widths[::-1]):
        layers += nn.Conv2d(before, after, 4, 2, 1, bias=False), nn.BatchNorm2d(after), nn.LeakyReLU(0.2)
    return nn.Sequential(*layers, nn.Conv2d(512, 1, 4, bias=False))


class WaveNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.head = nn.Embedding(256, 64), nn.Conv1d(256, 256, 1)
        self.dilated = nn.ModuleList(nn.Conv1d(64, 128, 2, dilation=1 << level) for level in range(10))
        self.mixes = nn.ModuleList(nn.Conv1d(64, 64 + 256, 1) for _ in self.dilated)
        self.samples = torch.randint(256, (2, 8000))

    def forward(self) -> Tensor:
        x, skips = self.embed(self.samples).transpose(1, 2), 0
        for dilated, mix in zip(self.dilated, self.mixes, strict=True):
            signal, gate = dilated(F.pad(x, (dilated.dilation[0], 0))).chunk(2, 1)
            residual, skip = mix(signal.tanh() * gate.sigmoid()).split([64, 256], 1)
            x, skips = x + residual, skips + skip
        return F.cross_entropy(self.head(F.relu(skips)), self.samples.roll(-1, 1))


class DeepSpeech(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        first, second = nn.Conv2d(1, 32, (41, 11), 2, (20, 5)), nn.Conv2d(32, 32, (21, 11), (2, 1), (10, 5))
        self.front = nn.Sequential(first, nn.BatchNorm2d(32), nn.Hardtanh(0, 20), second, nn.Hardtanh(0, 20))
        self.recurrent, self.head = nn.GRU(32 * 41, 512, 2, bidirectional=True), nn.Linear(1024, 29)
        self.audio, self.letters = torch.randn(4, 32000), torch.randint(1, 29, (4, 30))

    def forward(self) -> Tensor:
        spectrum = torch.stft(self.audio, 320, 160, window=torch.hamming_window(320), return_complex=True)
        x = self.front(spectrum.abs().log1p()[:, None]).flatten(1, 2).permute(2, 0, 1)
        scores = self.head(self.recurrent(x)[0]).log_softmax(-1)
        return F.ctc_loss(scores, self.letters, [len(scores)] * 4, [30] * 4)


class WordModel(nn.Module):
    """The medium LSTM for the Penn Treebank."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.lstm = nn.Embedding(10000, 650), nn.LSTM(650, 650, 2, dropout=0.5)
        self.head, self.words = nn.Linear(650, 10000), torch.randint(10000, (36, 20))

    def forward(self) -> Tensor:
        x = self.lstm(F.dropout(self.embed(self.words[:-1])))[0]
        return F.cross_entropy(self.head(F.dropout(x)).flatten(0, 1), self.words[1:].flatten())


class Translator(nn.Module):
    """A GRU over packed sentences, and a decoder with additive attention that loops in Python."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.encoder, self.cell = nn.Embedding(8000, 256), nn.GRU(256, 512), nn.GRUCell(768, 512)
        self.query, self.key, self.score = nn.Linear(512, 512), nn.Linear(512, 512), nn.Linear(512, 1)
        self.head = nn.Linear(512, 8000)
        self.source, self.target = torch.randint(8000, (2, 20, 32))
        self.lengths = torch.randint(8, 21, (32,))

    def forward(self) -> Tensor:
        packed = nn.utils.rnn.pack_padded_sequence(self.embed(self.source), self.lengths, enforce_sorted=False)
        encoded, (hidden,) = self.encoder(packed)
        memory = nn.utils.rnn.pad_packed_sequence(encoded, batch_first=True)[0]
        keys, states = self.key(memory), []
        for word in self.embed(self.target[:-1]):
            weights = self.score((self.query(hidden)[:, None] + keys).tanh()).softmax(1)
            hidden = self.cell(torch.cat([word, (weights.mT @ memory)[:, 0]], 1), hidden)
            states.append(hidden)
        return F.cross_entropy(self.head(torch.cat(states)), self.target[1:].flatten())


def _perceptron(*widths: int) -> nn.Module:
    return nn.Sequential(*[layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())][:-1])


class DLRM(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.EmbeddingBag(20000, 64, mode="sum") for _ in range(26))
        self.bottom, self.top = _perceptron(13, 512, 256, 64), _perceptron(64 + 351, 512, 256, 1)
        self.dense, self.clicks = torch.rand(2048, 13), torch.rand(2048, 1).round()
        self.ids, self.offsets = torch.randint(20000, (26, 2048 * 4)), torch.arange(0, 2048 * 4, 4)

    def forward(self) -> Tensor:
        dense = self.bottom(self.dense)
        x = torch.stack(
            [dense, *(table(ids, self.offsets) for table, ids in zip(self.tables, self.ids, strict=True))], 1
        )
        rows, columns = torch.tril_indices(27, 27, -1)
        pairs = torch.bmm(x, x.mT)[:, rows, columns]
        return F.binary_cross_entropy_with_logits(self.top(torch.cat([dense, pairs], 1)), self.clicks)


class NCF(nn.Module):
    """Neural collaborative filtering, at the size of MovieLens 20M."""

    def __init__(self) -> None:
        super().__init__()
        self.users, self.items = nn.Embedding(138493, 192), nn.Embedding(26744, 192)
        self.deep, self.head = _perceptron(256, 256, 128, 64), nn.Linear(128, 1)
        self.user, self.item = torch.randint(138493, (4096,)), torch.randint(26744, (4096,))
        self.liked = torch.rand(4096, 1).round()

    def forward(self) -> Tensor:
        user, item = self.users(self.user), self.items(self.item)
        x = torch.cat([user[:, :64] * item[:, :64], self.deep(torch.cat([user[:, 64:], item[:, 64:]], 1))], 1)
        return F.binary_cross_entropy(self.head(x).sigmoid(), self.liked)


class DGCNN(nn.Module):
    """Convolutions over the 20 nearest neighbours of each of 1,024 points."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Conv2d(2 * before, after, 1, bias=False), nn.BatchNorm2d(after), nn.LeakyReLU(0.2))
            for before, after in pairwise([3, 64, 64, 128, 256])
        )
        self.mix, self.head = nn.Conv1d(512, 1024, 1), _perceptron(2048, 512, 256, 40)
        self.points, self.labels = torch.randn(2, 1024, 3), torch.randint(40, (2,))

    def forward(self) -> Tensor:
        x, levels = self.points, []
        for layer in self.layers:
            nearest = torch.cdist(x, x).topk(20, largest=False).indices
            centres = x[:, :, None].expand(-1, -1, 20, -1)
            edges = torch.cat([x[torch.arange(2)[:, None, None], nearest] - centres, centres], -1)
            levels.append(layer(edges.permute(0, 3, 1, 2).contiguous()).max(-1).values)
            x = levels[-1].mT
        x = self.mix(torch.cat(levels, 1))
        pooled = torch.cat([F.adaptive_max_pool1d(x, 1), F.adaptive_avg_pool1d(x, 1)], 1)
        return F.cross_entropy(self.head(pooled[..., 0]), self.labels)
