"""Compiled tshim against the same work written by hand in JAX. Run it with `python -m tshim`; it needs Linux."""

import runpy
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import optax
import torch

HEADS, DEPTH, BATCH, CONTEXT = 4, 4, 16, 64
EXAMPLE = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "gpt.py"))


def jax_gpt(weights: dict[str, jax.Array], ids: jax.Array) -> jax.Array:
    def linear(x: jax.Array, name: str) -> jax.Array:
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x: jax.Array, name: str) -> jax.Array:
        return jax.nn.standardize(x, epsilon=1e-5) * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["symbol.weight"][ids] + weights["place"]
    for layer in (f"layers.{n}" for n in range(DEPTH)):
        parts = linear(norm(x, f"{layer}.attend.0"), f"{layer}.attend.1").reshape(*ids.shape, 3, HEADS, -1)
        attended = jax.nn.dot_product_attention(*jnp.moveaxis(parts, 2, 0), is_causal=True)
        x = x + linear(attended.reshape(x.shape), f"{layer}.merge")
        hidden = jax.nn.gelu(linear(norm(x, f"{layer}.feed.0"), f"{layer}.feed.1"), approximate=False)
        x = x + linear(hidden, f"{layer}.feed.3")
    return linear(norm(x, "predict.0"), "predict.1")


def gpt_step(side: str) -> Callable[[], float]:
    torch.manual_seed(0)
    model, ids = EXAMPLE["GPT"](65, CONTEXT, 128, DEPTH, HEADS), torch.randint(65, (BATCH, CONTEXT))
    if side == "tshim":
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

        @torch.compile(fullgraph=True)
        def step() -> torch.Tensor:
            loss = torch.nn.functional.cross_entropy(model(ids).flatten(0, 1), ids.flatten())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            return loss.detach()

        return lambda: step().item()

    weights = {name: jnp.array(parameter.jax()) for name, parameter in model.named_parameters()}
    adamw, tokens = optax.adamw(1e-5, weight_decay=0.01), ids.int().jax()
    held = [weights, adamw.init(weights)]

    def update(weights: Any, moments: Any, ids: jax.Array) -> Any:
        def loss(weights: Any) -> jax.Array:
            return optax.softmax_cross_entropy_with_integer_labels(jax_gpt(weights, ids), ids).mean()

        value, grads = jax.value_and_grad(loss)(weights)
        changes, moments = adamw.update(grads, moments, weights)
        return value, optax.apply_updates(weights, changes), moments

    jitted = jax.jit(update, donate_argnums=(0, 1))

    def run() -> float:
        value, *held[:] = jitted(*held, tokens)
        return value.item()

    return run


def many_tensors(side: str) -> Callable[[], float]:
    """A model with 200 tiny parameter tensors, so that the call itself is all the cost."""
    model = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(100))).requires_grad_(False)
    x, weights = torch.ones(2).exp(), [parameter.jax() for parameter in model.parameters()]
    if side == "tshim":
        compiled = torch.compile(model, fullgraph=True)
        return lambda: compiled(x).tolist()[0]

    @jax.jit
    def chain(weights: list[jax.Array], x: jax.Array) -> jax.Array:
        for weight, bias in zip(weights[::2], weights[1::2], strict=True):
            x = x @ weight.T + bias
        return x

    array = x.jax()
    return lambda: chain(weights, array).tolist()[0]


def peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def measure(work: Callable[[], float], rounds: int) -> None:
    first, times = work(), []
    for _ in range(3 + rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    print(first, statistics.median(times[3:]) * 1e6, peak_megabytes())


WORK = {"gpt_step": (gpt_step, 40), "many_tensors": (many_tensors, 2000)}


def main() -> None:
    print("| Work | tshim | JAX | Ratio | Peak memory of the process, tshim | JAX |\n|---|--:|--:|--:|--:|--:|")
    for name in WORK:
        runs: dict[str, list[list[float]]] = {"tshim": [], "jax": []}
        for side in [*runs] * 3:
            command = [sys.executable, "-m", "tshim", __file__, name, side]
            runs[side].append([float(word) for word in subprocess.check_output(command, text=True).split()])
        (_, ours, our_peak), (_, theirs, their_peak) = (
            map(statistics.median, zip(*each, strict=True)) for each in runs.values()
        )
        if name == "gpt_step" and abs(runs["tshim"][0][0] - runs["jax"][0][0]) > 1e-3:
            sys.exit("the two sides compute different losses")
        times = f"{ours:,.0f} µs | {theirs:,.0f} µs | {ours / theirs:.2f}"
        print(f"| {name} | {times} | {our_peak:.0f} MB | {their_peak:.0f} MB |")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        make, rounds = WORK[sys.argv[1]]
        measure(make(sys.argv[2]), rounds)
    else:
        main()
