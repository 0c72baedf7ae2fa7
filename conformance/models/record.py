"""Records what the models do on PyTorch. This needs real PyTorch."""

import importlib.metadata
import importlib.util
from pathlib import Path

import torch

from conformance import store
from conformance.models import catalog

_declared: list[object] = []  # an operator lasts only as long as its Library


def make_torchvision_importable() -> None:
    """PyPI's torchvision is built for CUDA, and beside PyTorch's CPU build its C++ operators do not load.

    Its import then fails at registering fakes for two of them. Nothing recorded calls one, so declaring them is enough.
    """
    if (spec := importlib.util.find_spec("torchvision")) is None or spec.origin is None:
        return
    try:
        for extension in Path(spec.origin).parent.glob("_C*.so"):
            torch.ops.load_library(str(extension))
    except OSError:
        _declared.append(library := torch.library.Library("torchvision", "FRAGMENT"))
        for name in ("nms", "qnms"):
            if not hasattr(torch.ops.torchvision, name):
                library.define(f"{name}(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")


def record(folder: Path, names: list[str]) -> None:
    if torch.__spec__.name != "torch":
        raise store.BadReference("Recording needs real PyTorch, and here `torch` is tshim.")
    make_torchvision_importable()
    for name in names:
        aspects, error = catalog.collect(torch, name)
        if error is not None:
            raise RuntimeError(f"PyTorch fails on {name}") from error
        store.write_entry(folder, {"name": name, "family": catalog.group_of(name), "aspects": aspects})
    libraries = ("torch", "transformers", "timm", "torchvision")
    store.write_manifest(folder, {library: importlib.metadata.version(library) for library in libraries})
