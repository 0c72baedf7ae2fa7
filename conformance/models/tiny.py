"""Builds a tiny model from a seed, calls it, differentiates it and compiles it."""

import importlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from conformance.models import digests
from conformance.models.architectures import TIMM, TRANSFORMERS
from conformance.store import Record

Observations = Iterator[tuple[str, Record]]


def _wake(torch: Any, model: Any) -> None:
    """Many blocks end in a scale that starts at or near zero, which would hide all that they compute."""
    noise = np.random.RandomState(0)
    for parameter in model.parameters():
        if np.abs(digests.array_of(parameter)).max() < 1e-3:
            parameter.data.copy_(torch.tensor(noise.uniform(-0.5, 0.5, parameter.shape)))


def _observe(torch: Any, model: Any, run: Callable[[Any], Any]) -> Observations:
    _wake(torch, model.eval())
    output = run(model)
    yield "forward", digests.of_output(output)
    output.backward(torch.randn(output.shape))
    yield "backward", digests.of_gradients(model)
    # PyTorch's own results are the eager ones: its compilers add nothing to the reference.
    compiled = torch.compile(model, fullgraph=True) if torch.__spec__.name == "tshim" else model
    with torch.no_grad():
        output = run(compiled)
    yield "compiled", digests.of_output(output)


def from_transformers(name: str, torch: Any) -> Observations:
    from transformers import AutoConfig, AutoModel

    model = AutoModel.from_config(AutoConfig.for_model(name, **TRANSFORMERS[name]))
    if model.main_input_name == "pixel_values":
        inputs = {"pixel_values": torch.randn(2, 3, 32, 32)}
    else:
        tokens, mask = torch.randint(3, 64, (2, 6)), torch.tensor([[1] * 6, [1] * 4 + [0] * 2])
        inputs = {"input_ids": tokens, "attention_mask": mask}
        inputs |= {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
    return _observe(torch, model, lambda model: model(**inputs)[0])


def from_timm(family: str, torch: Any) -> Observations:
    name, options = TIMM[family]
    model = getattr(importlib.import_module(f"timm.models.{family}"), name)(num_classes=16, **options)
    images = torch.randn(2, 3, 32, 32)
    return _observe(torch, model, lambda model: model(images))
