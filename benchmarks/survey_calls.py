"""`survey_calls.py MODEL` times a step and each distinct call in it, and prints JSON. This is plain PyTorch."""

import collections
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from survey_models import MODELS, Task
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

REPEATS = 3


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def finished(value: Any) -> Any:
    """Reading an element waits for the work that made it."""
    for tensor in tensors_in(value):
        if tensor.numel():
            tensor.detach()[(0,) * tensor.ndim].item()
    return value


def seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = finished(work())
    return time.perf_counter() - start, result


def described(value: Any) -> str:
    """A tensor is its dtype and shape, with `'` if it is not contiguous and `*` if it requires grad."""
    if isinstance(value, torch.Tensor):
        dtype = str(value.dtype).removeprefix("torch.").removesuffix("float32" * (value.dtype == torch.float32))
        return dtype + str(list(value.shape)) + "'" * (not value.is_contiguous()) + "*" * value.requires_grad
    if isinstance(value, list | tuple):
        return f"({', '.join(map(described, value))})"
    return str(value) if isinstance(value, int | float | str | slice | torch.dtype | None) else "..."


class Recorder(TorchFunctionMode):
    """Keeps one example of each distinct call that gives or writes a tensor, and counts them."""

    def __init__(self) -> None:
        super().__init__()
        self.examples: dict[str, Any] = {}
        self.counts = collections.Counter[str]()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.__name__
        key = name + described([*args, *(value for _, value in sorted(kwargs.items()))])
        example = tree_map_only(torch.Tensor, lambda t: t.detach().requires_grad_(t.requires_grad), (args, kwargs))
        versions = [tensor._version for tensor in tensors_in(args)[:1]]
        result = func(*args, **kwargs)
        writes = versions != [tensor._version for tensor in tensors_in(args)[:1]]
        if writes or tensors_in(result):
            self.examples.setdefault(key, (func, *example, writes))
            self.counts[key] += 1
        return result


def timed_call(func: Any, args: Any, kwargs: Any, writes: bool) -> dict[str, float]:
    """The least time of a few runs, after one that compiles. A result serves as its own gradient.

    A write goes to a product with 1, since a clone shares its memory until then, and would time the copy too.
    """
    leaves, times = [each for each in tensors_in((args, kwargs)) if each.requires_grad], collections.defaultdict(list)
    for _ in range(1 + REPEATS):
        given = (finished(args[0] * args[0].new_ones(())), *args[1:]) if writes else args
        taken, results = seconds(lambda given=given: (func(*given, **kwargs), given[:writes]))
        times["forward"].append(taken)
        if leaves and (
            results := [each for each in tensors_in(results)[: 1 if writes else None] if each.requires_grad]
        ):
            grads = [each.detach() for each in results]
            times["backward"].append(
                seconds(lambda pair=(results, leaves, grads): torch.autograd.grad(*pair, allow_unused=True))[0]
            )
    return {direction: min(each[1:]) for direction, each in times.items()}


def measure(task: Task) -> dict[str, Any]:
    parameters = list(task.model.parameters())
    optimizer = task.optimizer and task.optimizer(parameters)
    updates = []

    def step() -> torch.Tensor:
        loss = task.loss()
        if optimizer:
            optimizer.zero_grad()
            loss.backward()
            finished([each.grad for each in parameters])
            updates.append(seconds(lambda: (optimizer.step(), parameters))[0])
        return loss.detach()

    steps = [seconds(step) for _ in range(2 + REPEATS)]
    with Recorder() as recorder:
        task.loss()
    calls = {
        f"{key} {direction}": (recorder.counts[key], taken)
        for key, example in recorder.examples.items()
        for direction, taken in timed_call(*example).items()
    }
    if optimizer:
        calls[f"{type(optimizer).__name__}({len(parameters)} tensors) step"] = 1, min(updates[2:])
    return {"step": min(taken for taken, _ in steps[2:]), "loss": steps[0][1].item(), "calls": calls}


if __name__ == "__main__":
    torch.manual_seed(0)
    print(json.dumps(measure(MODELS[sys.argv[1]]())))
