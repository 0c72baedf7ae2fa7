"""The models that the benchmarks train, each with a batch of inputs and targets. This is plain PyTorch."""

import importlib
import sys
from pathlib import Path

import torch
from torch import nn

ROOT = Path(__file__).parent.parent
sys.path += str(ROOT), str(ROOT / "examples")  # a library installs a package named `examples`
GPT = importlib.import_module("gpt").GPT
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

Problem = tuple[nn.Module, torch.Tensor, torch.Tensor]


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.body = nn.Sequential(
            nn.Conv2d(before, after, 3, stride, 1, bias=False),
            nn.BatchNorm2d(after),
            nn.ReLU(),
            nn.Conv2d(after, after, 3, 1, 1, bias=False),
            nn.BatchNorm2d(after),
        )
        self.shortcut = nn.Conv2d(before, after, 1, stride, bias=False) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.body(x) + self.shortcut(x)).relu()


class Recurrent(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm, self.predict = nn.LSTM(width, width), nn.Linear(width, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.predict(self.lstm(x)[0])


def mlp() -> Problem:
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))
    return model, torch.randn(64, 784), torch.randint(10, (64,))


def gpt(batch: int = 16, context: int = 64, width: int = 128, depth: int = 4) -> Problem:
    return GPT(65, context, width, depth), *torch.randint(65, (2, batch, context)).unbind()


def resnet() -> Problem:
    stem = nn.Conv2d(3, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10)
    model = nn.Sequential(*stem, Block(64, 64), Block(64, 128), *head)
    return model, torch.randn(32, 3, 32, 32), torch.randint(10, (32,))


def lstm() -> Problem:
    return Recurrent(200), torch.randn(50, 16, 200), torch.randint(10, (50, 16))


def chain() -> Problem:
    """200 tiny parameter tensors, so that a call costs little but the call itself."""
    return nn.Sequential(*(nn.Linear(2, 2) for _ in range(100))), torch.ones(2).exp(), torch.zeros(())
