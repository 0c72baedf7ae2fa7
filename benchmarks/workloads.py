"""Workloads in plain PyTorch. `workloads.py NAME WAY` runs one, and prints its figures as JSON.

The ways are `eager`, `compiled` and `jax`. The last runs by_hand.py on the same weights, and needs tshim as `torch`.
"""

import importlib
import json
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import changing
import large
import problems
import torch
from problems import DEVICE
from timing import UNTIL_FUSED, Figures, timed
from torch import nn


def operator(action: Callable[[torch.Tensor], torch.Tensor], way: str) -> Figures:
    return timed(partial(action, torch.randn(8, 8).to(DEVICE)), rounds=15, batch=1000, warm=10)


def write_row(way: str) -> Figures:
    table, row = torch.zeros(16000, 256, device=DEVICE), torch.ones(256, device=DEVICE)

    def write() -> torch.Tensor:
        table[700] = row
        return table

    return timed(write, rounds=15, batch=1000)


def _for_jax(problem: Callable[[], problems.Problem]) -> tuple[Any, ...]:
    import by_hand
    import jax.numpy as jnp

    model, *data = problem()
    weights = {name: jnp.array(value.detach().numpy()) for name, value in model.named_parameters()}
    return getattr(by_hand, getattr(problem, "func", problem).__name__), weights, *(jnp.array(x.numpy()) for x in data)


def training(
    problem: Callable[[], problems.Problem], way: str, rounds: int = 20, warm: int = UNTIL_FUSED, reads: bool = False
) -> Figures:
    if way == "jax":
        import by_hand

        return timed(by_hand.training_step(*_for_jax(problem)), rounds)
    model, inputs, targets = (each.to(DEVICE) for each in problem())
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    last = list(model.parameters())[-1]

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs).flatten(0, -2), targets.flatten())
        if reads and not loss.isfinite():
            raise FloatingPointError
        loss.backward()
        optimizer.step()
        return loss.detach()

    run = torch.compile(step) if way == "compiled" else step
    return timed(lambda: (run(), last.detach().flatten()[0].item())[0], rounds, warm=warm * (way == "eager" or reads))


def _resident(field: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024


def at_scale(way: str, batch: int = 4, depth: int = 2) -> Figures:
    """`memory` is the process's peak, compiling included, above what it held before it built the model."""
    torch.ones(1).exp().item(), torch.optim.AdamW([nn.Parameter(torch.ones(1))])
    idle = _resident("VmRSS")
    figures = training(partial(problems.gpt, batch, 256, 384, depth), way, rounds=3, warm=0)
    return figures | {"memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - idle}


@torch.no_grad()
def many_tensors(way: str) -> Figures:
    if way == "jax":
        import jax

        forward, weights, x, _ = _for_jax(problems.chain)
        return timed(partial(jax.jit(forward), weights, x), rounds=15, batch=100)
    model, x, _ = (each.to(DEVICE) for each in problems.chain())
    return timed(partial(torch.compile(model) if way == "compiled" else model, x), rounds=15, batch=100)


def long_attention(way: str) -> Figures:
    operands = [torch.randn(1, 4, 4096, 64).to(DEVICE).requires_grad_() for _ in range(3)]

    def step() -> torch.Tensor:
        attended = nn.functional.scaled_dot_product_attention(*operands, is_causal=True)
        return sum(grad.square().mean() for grad in torch.autograd.grad(attended.square().sum(), operands))

    return timed(step, rounds=3)


def generate(way: str) -> Figures:
    """128 tokens. Eagerly `steady` is the first call, compiling included; compiled it is a later one."""
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").to(DEVICE)
    options = {"max_new_tokens": 128, "min_new_tokens": 128, "do_sample": False, "pad_token_id": 0}
    if way == "compiled":
        model.forward, options["cache_implementation"] = torch.compile(model.forward), "static"
    prompt = torch.tensor([[464, 3139, 286, 4881, 318]], device=DEVICE)

    def run() -> torch.Tensor:
        return model.generate(prompt, attention_mask=torch.ones_like(prompt), **options).sum()

    start, result = time.perf_counter(), run().item()
    first = time.perf_counter() - start
    return timed(run, rounds=1) | {"first": first, "result": result}


@torch.no_grad()
def inference(name: str, way: str) -> Figures:
    if name == "resnet18":
        import timm

        model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval().to(DEVICE)
        forward, x = model, torch.rand(8, 3, 224, 224).to(DEVICE)
    else:
        from transformers import AutoModel

        model = AutoModel.from_pretrained("distilbert/distilbert-base-uncased").to(DEVICE)
        forward, x = lambda ids: model(ids).last_hidden_state, torch.randint(30000, (8, 64)).to(DEVICE)
    return timed(partial(torch.compile(forward) if way == "compiled" else forward, x), rounds=9)


WORKLOADS: dict[str, Callable[[str], Figures]] = {
    "add": partial(operator, lambda x: x + x),
    "index": partial(operator, lambda x: x[3]),
    "tanh": partial(operator, torch.tanh),
    "write_row": write_row,
    **{name: partial(training, getattr(problems, name)) for name in ("mlp", "gpt", "resnet", "lstm")},
    **{each.__name__: each for each in (many_tensors, long_attention, generate)},
    **{name: partial(inference, name) for name in ("resnet18", "distilbert")},
    "gpt_reading": partial(training, problems.gpt, reads=True),
    "scale": at_scale,
    "scale_batch": partial(at_scale, batch=40),
    "scale_depth": partial(at_scale, depth=20),
    **changing.WORKLOADS,
    **large.WORKLOADS,
}

if __name__ == "__main__":
    if torch.__spec__.name == "torch" and sys.argv[1] in (
        "generate",
        "resnet18",
        "distilbert",
        "bert",
        "resnet50",
        "llama",
    ):
        importlib.import_module("conformance.models.record").make_torchvision_importable()
    torch.manual_seed(0)
    print(json.dumps(WORKLOADS[sys.argv[1]](sys.argv[2]) | {"device": DEVICE}))
