"""Workloads whose shapes keep changing, in plain PyTorch."""

import time
from collections.abc import Callable

import problems
import torch
from problems import DEVICE
from timing import Figures
from torch import nn


def _each(unit: Callable[[int], torch.Tensor], sizes: range) -> Figures:
    """Every call has new shapes, so `steady` is a mean that includes all the compiling after the first call."""
    marks, results = [time.perf_counter()], []
    for size in sizes:
        results.append(unit(size).flatten()[0].item())
        marks.append(time.perf_counter())
    return {"first": marks[1] - marks[0], "steady": (marks[-1] - marks[1]) / (len(sizes) - 1), "result": results[-1]}


def _between(low: int, high: int) -> int:
    return int(torch.randint(low, high, ()))


def _descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> torch.Tensor:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


@torch.no_grad()
def new_lengths(way: str) -> Figures:
    model = problems.GPT(1000, context=256, width=256, depth=4).to(DEVICE)
    return _each(lambda length: model(torch.randint(1000, (2, length)).to(DEVICE)), range(16, 216))


def ragged_training(way: str) -> Figures:
    model = problems.GPT(1000, context=256, width=128, depth=4).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def step(_: int) -> torch.Tensor:
        ids = torch.randint(1000, (8, _between(16, 128))).to(DEVICE)
        return _descend(optimizer, nn.functional.cross_entropy(model(ids).flatten(0, 1), ids.flatten()))

    return _each(step, range(200))


@torch.no_grad()
def growing_cache(way: str) -> Figures:
    layers = [nn.TransformerEncoderLayer(512, 8, batch_first=True).eval().to(DEVICE) for _ in range(4)]
    caches = [torch.zeros(2, 8, 0, 64, device=DEVICE) for _ in layers]

    def token(_: int) -> torch.Tensor:
        x = torch.randn(1, 512).to(DEVICE)
        for n, layer in enumerate(layers):
            attention = layer.self_attn
            new = nn.functional.linear(layer.norm1(x), attention.in_proj_weight).view(3, 8, 1, 64)
            caches[n] = torch.cat([caches[n], new[1:]], 2)
            attended = nn.functional.scaled_dot_product_attention(new[:1], *caches[n].split(1))
            x = x + attention.out_proj(attended.reshape(1, 512))
            x = x + layer.linear2(layer.linear1(layer.norm2(x)).relu())
        return x

    return _each(token, range(1000))


def graphs(way: str) -> Figures:
    layers = nn.ModuleList(nn.Linear(64, 64) for _ in range(3)).to(DEVICE)
    optimizer = torch.optim.Adam(layers.parameters(), lr=1e-5)

    def step(_: int) -> torch.Tensor:
        nodes = _between(800, 1600)
        senders, receivers = torch.randint(nodes, (2, _between(4 * nodes, 6 * nodes))).to(DEVICE)
        x = torch.randn(nodes, 64).to(DEVICE)
        for layer in layers:
            x = (x + torch.zeros_like(x).index_add_(0, receivers, layer(x)[senders]) / 5).relu()
        return _descend(optimizer, x.mean(0).square().sum())

    return _each(step, range(1000))


def episodes(way: str) -> Figures:
    policy = nn.Sequential(nn.Linear(4, 128), nn.ReLU(), nn.Linear(128, 2), nn.Softmax(-1)).to(DEVICE)
    optimizer = torch.optim.Adam(policy.parameters(), lr=1e-5)

    def episode(_: int) -> torch.Tensor:
        chances = []
        for state in torch.rand(_between(20, 200), 4).to(DEVICE):
            choice = torch.distributions.Categorical(policy(state))
            (action := choice.sample()).item()
            chances.append(choice.log_prob(action))
        returns = torch.arange(len(chances), 0, -1, device=DEVICE) / len(chances)
        return _descend(optimizer, -(torch.stack(chances) * returns).mean())

    return _each(episode, range(100))


WORKLOADS = {each.__name__: each for each in (new_lengths, ragged_training, growing_cache, graphs, episodes)}
