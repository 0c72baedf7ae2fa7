"""Small models of our own, written for real PyTorch to trace, script and export."""

import enum
import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(self._block(a, b) for a, b in ((3, 4), (4, 8)))
        self.up, self.mix, self.head = nn.ConvTranspose2d(8, 4, 2, 2), self._block(8, 4), nn.Conv2d(4, 2, 1)

    @staticmethod
    def _block(a: int, b: int) -> nn.Module:
        return nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.GroupNorm(2, b), nn.SiLU())

    def forward(self, x: Tensor) -> Tensor:
        skip = self.down[0](x)
        x = self.up(self.down[1](F.max_pool2d(skip, 2)))
        return F.interpolate(self.head(self.mix(torch.cat([x, skip], 1))), scale_factor=2.0, mode="bilinear")


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.out = nn.Embedding(64, 8), nn.Linear(16, 5)
        self.lstm = nn.LSTM(8, 8, 2, batch_first=True, bidirectional=True)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.out(self.lstm(self.embed(tokens))[0]).log_softmax(-1)


class Speller(nn.Module):
    """Decodes greedily with a GRU cell and attention."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.encoder = nn.Embedding(64, 8), nn.GRU(8, 8, batch_first=True)
        self.cell, self.out = nn.GRUCell(16, 8), nn.Linear(8, 64)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        memory, state = self.encoder(self.embed(tokens))
        state, token, scores = state[0], tokens[:, 0], []
        for _ in range(3):
            weights = torch.einsum("btd,bd->bt", memory, state).softmax(1)
            state = self.cell(torch.cat([self.embed(token), (weights[..., None] * memory).sum(1)], 1), state)
            scores.append(self.out(state))
            token = scores[-1].argmax(1)
        return torch.stack(scores, 1), token


class Translator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.core = nn.Embedding(64, 8), nn.Transformer(8, 2, 1, 1, 16, batch_first=True)

    def forward(self, tokens: Tensor) -> Tensor:
        x, length = self.embed(tokens), tokens.size(1)
        return self.core(x, x, tgt_mask=torch.full((length, length), -math.inf).triu(1), tgt_is_causal=True)


class TwoTowers(nn.Module):
    """Scores images against texts."""

    def __init__(self) -> None:
        super().__init__()
        self.patches, self.embed = nn.Conv2d(3, 8, 8, 8, bias=False), nn.Embedding(64, 8)
        self.attention, self.norm = nn.MultiheadAttention(8, 2), nn.LayerNorm(8)
        self.first, self.scale = nn.Parameter(torch.randn(8)), nn.Parameter(torch.tensor(2.0))

    def _mix(self, x: Tensor) -> Tensor:
        x = x.permute(1, 0, 2)
        x = self.norm(x + self.attention(x, x, x, need_weights=False)[0]).permute(1, 0, 2)
        return x * torch.sigmoid(1.702 * x)

    def forward(self, images: Tensor, tokens: Tensor) -> Tensor:
        x = self.patches(images).flatten(2).transpose(1, 2)
        first = self.first + torch.zeros(x.shape[0], 1, x.shape[-1], dtype=x.dtype, device=x.device)
        seen = self._mix(torch.cat([first, x], 1))[:, 0]
        read = self._mix(self.embed(tokens))[torch.arange(tokens.shape[0]), tokens.argmax(-1)]
        return self.scale.exp() * F.normalize(seen, dim=1) @ F.normalize(read, dim=1).t()


class VoiceDetector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.basis = nn.Buffer(torch.randn(10, 1, 16) / 4)
        self.encoder, self.cell = nn.Sequential(nn.Conv1d(5, 8, 3, padding=1), nn.ReLU()), nn.LSTMCell(8, 8)
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Conv1d(8, 1, 1), nn.Sigmoid())

    def forward(self, audio: Tensor) -> Tensor:
        if audio.dim() != 2:
            raise ValueError(f"Expected a batch of clips, not {audio.dim()} dimensions")
        parts = F.conv1d(F.pad(audio[:, None], (0, 8), mode="reflect"), self.basis, stride=8)
        x = self.encoder(torch.sqrt(parts[:, :5] ** 2 + parts[:, 5:] ** 2))
        return self.head(self.cell(x.mean(2))[0].unsqueeze(-1)).squeeze(1)


class Spotter(nn.Module):
    """Classifies a log-mel spectrogram."""

    def __init__(self) -> None:
        super().__init__()
        self.window, self.filters = nn.Buffer(torch.hann_window(16)), nn.Buffer(torch.rand(6, 9))
        self.net = nn.Sequential(nn.Conv1d(6, 8, 3), nn.BatchNorm1d(8), nn.GLU(1), nn.AdaptiveAvgPool1d(1))

    def forward(self, audio: Tensor) -> Tensor:
        power = torch.stft(audio, 16, 8, window=self.window, return_complex=True).abs().square()
        return self.net((self.filters @ power).clamp(min=1e-6).log10()).flatten(1)


class Vocoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.start = nn.utils.weight_norm(nn.ConvTranspose1d(1, 4, 4, 2, 1))
        self.layers = nn.ModuleList(nn.Conv1d(4, 8, 2, dilation=2**n) for n in range(3))

    def forward(self, audio: Tensor) -> Tensor:
        x = F.leaky_relu(self.start(audio[:, None]), 0.1)
        for n, layer in enumerate(self.layers):
            signal, gate = layer(F.pad(x, (2**n, 0))).chunk(2, 1)
            x = x + signal.tanh() * gate.sigmoid()
        return x


class Boxes(NamedTuple):
    corners: Tensor
    scores: Tensor


torch.utils._pytree._register_namedtuple(Boxes, serialized_type_name="own.Boxes")


class GridDetector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 8, 3, 4, 1), nn.BatchNorm2d(8), nn.Hardswish(), nn.Conv2d(8, 5, 1))

    def forward(self, images: Tensor) -> Boxes:
        x = self.body(images).permute(0, 2, 3, 1).sigmoid()
        rows, columns = torch.meshgrid(torch.arange(x.size(1)), torch.arange(x.size(2)), indexing="ij")
        y = x.clone()
        y[..., :2] = (x[..., :2] * 2 - 0.5 + torch.stack([columns, rows], -1)) * 4
        y[..., 2:4] *= 8
        y = y.flatten(1, 2)
        scores, best = y[..., 4].topk(3)
        centres, sides = y.gather(1, best[..., None].expand(-1, -1, 4)).split(2, -1)
        return Boxes(torch.cat([centres - sides / 2, centres + sides / 2], -1), scores)


class Recommender(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bags = nn.ModuleDict({mode: nn.EmbeddingBag(64, 4, mode=mode) for mode in ("sum", "mean", "max")})
        self.top = nn.Sequential(nn.Linear(9, 4), nn.PReLU(), nn.Linear(4, 1))

    def forward(self, tokens: Tensor) -> dict[str, Tensor]:
        found = {}
        for name, bag in self.bags.items():
            found[name] = bag(tokens)
        x = torch.stack(list(found.values()), 1)
        found["score"] = self.top(torch.bmm(x, x.transpose(1, 2)).flatten(1))
        return found


class GraphNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.edges = nn.Buffer(torch.randint(0, 6, (2, 10)))
        self.embed, self.message = nn.Embedding(64, 8), nn.Linear(16, 8)

    def forward(self, tokens: Tensor) -> Tensor:
        x, source, target = self.embed(tokens), self.edges[0], self.edges[1]
        messages = F.elu(self.message(torch.cat([x[:, source], x.index_select(1, target)], -1)))
        degree = torch.zeros(6).scatter_add(0, target, torch.ones(10)).clamp_min(1)
        return torch.zeros_like(x).index_add_(1, target, messages) / degree[:, None]


class Pooling(enum.Enum):
    MEAN = 0
    LARGEST = 1


class Experts(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.router, self.pooling = nn.Embedding(64, 8), nn.Linear(8, 3), Pooling.LARGEST
        self.experts = nn.ModuleList(nn.Sequential(nn.Linear(8, 8), nn.GELU("tanh")) for _ in range(3))

    def forward(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        x = self.embed(tokens)
        weight, choice = self.router(x).softmax(-1).max(-1, keepdim=True)
        for n, expert in enumerate(self.experts):
            x = torch.where(choice == n, x + weight * expert(x), x)
        if bias is not None:
            x = x + bias
        return x.mean(1) if self.pooling == Pooling.MEAN else x.amax(1)


class Halting(nn.Module):
    """Takes as many steps as its values ask for."""

    def __init__(self) -> None:
        super().__init__()
        self.step = nn.Linear(64, 64)

    def forward(self, x: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            while bool(x.abs().max() > 0.5):
                x = x / 2
            return self.step(x) if bool(x.sum() > 0) else -self.step(x)
        return self._exportable(x)

    @torch.jit.unused
    def _exportable(self, x: Tensor) -> Tensor:
        (x,) = torch.while_loop(lambda x: x.abs().max() > 0.5, lambda x: (x / 2,), (x,))
        return torch.cond(x.sum() > 0, lambda x: self.step(x), lambda x: -self.step(x), (x,))


class Warper(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.locate = nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, 6))
        self.grow = nn.Sequential(nn.ReflectionPad2d(1), nn.Conv2d(3, 4, 3), nn.InstanceNorm2d(4), nn.PixelShuffle(2))

    def forward(self, x: Tensor) -> Tensor:
        grid = F.affine_grid(self.locate(x).view(-1, 2, 3) + torch.eye(2, 3), list(x.shape), align_corners=False)
        return self.grow(F.grid_sample(x, grid, align_corners=False))


class Field(nn.Module):
    """The output at one position of a model whose results have names."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        config = self.model.config
        options = {"decoder_input_ids": x} if getattr(config, "is_encoder_decoder", False) else {}
        return self.model(x, **options)[0]
