"""Draws calls from OpInfo, the database of operator samples that PyTorch tests itself with."""

import contextlib
import random
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import UnaryUfuncInfo

from conformance import calls
from conformance.recording.draft import Draft
from conformance.store import Record

# Entries that OpInfo reaches through a wrapper, where neither `torch.<name>` nor `Tensor.<name>` is the call.
_CALLS = {
    **{name: f"Tensor.{name}_" for name in ("cauchy", "exponential", "geometric", "log_normal", "uniform")},
    **{
        name: f"Tensor.{name}" for name in "bfloat16 bool cdouble cfloat chalf double float half int long short".split()
    },
    "normal@in_place": "Tensor.normal_",
    "linalg.pinv@singular": "programs.pinv_of_product",
    "svd_lowrank": "programs.svd_lowrank_of_product",
    "pca_lowrank": "programs.pca_lowrank_of_product",
    "_softmax_backward_data": "ops.aten._softmax_backward_data",
    "slice": "ops.aten.slice.Tensor",
}
# OpInfo puts the differentiable tensor first, and these take it second.
_SWAPPED = (
    "einsum",
    "where",
    "polygamma",
    "special.polygamma",
    "nn.functional.embedding",
    "nn.functional.embedding_bag",
)


def entry_name(op: Any) -> str:
    name = op.name.removeprefix("torch.ops.aten.").removeprefix("torch.").removesuffix(".default")
    return f"{name}@{op.variant_test_name}" if op.variant_test_name else name


def reason_left_out(op: Any) -> str | None:
    if "sparse" in op.name:
        return "sparse"
    if op.name.startswith("jiterator") or not op.supported_dtypes("cpu"):
        return "CUDA-only"
    if all("float8" in str(dtype) for dtype in op.supported_dtypes("cpu")):
        return "float8 only"
    return None


ENTRIES = {entry_name(op): op for op in op_db if not reason_left_out(op)}
LEFT_OUT = {entry_name(op): reason_left_out(op) for op in op_db if reason_left_out(op)}


def exists(path: str) -> bool:
    try:
        calls.resolve(torch, path)
    except AttributeError:
        return False
    return True


def call_of(op: Any) -> str:
    name = op.name.removeprefix("torch.")
    return _CALLS.get(entry_name(op)) or next(p for p in (name, f"Tensor.{name}", f"ops.aten.{name}") if exists(p))


def is_unary(entry: str) -> bool:
    return isinstance(ENTRIES.get(entry), UnaryUfuncInfo)


def supports(op: Any, dtype: str) -> bool:
    return getattr(torch, dtype) in op.supported_dtypes("cpu")


@contextlib.contextmanager
def drawing(*key: Any) -> Iterator[None]:
    """Makes the samples drawn inside depend on the key alone."""
    seed = zlib.crc32(repr(key).encode())
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    # Some samples are made with `empty`, which this setting fills.
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def samples(op: Any, dtype: str, seed: int, requires_grad: bool = False) -> list[Draft]:
    with drawing(seed, entry_name(op), dtype):
        return [_draft(op, s) for s in op.sample_inputs_func(op, "cpu", getattr(torch, dtype), requires_grad)]


def differentiable(op: Any, dtype: str) -> bool:
    inexact = getattr(torch, dtype).is_floating_point or getattr(torch, dtype).is_complex
    return inexact and op.supports_autograd and getattr(torch, dtype) in op.supported_backward_dtypes("cpu")


def error_inputs(op: Any, seed: int) -> list[Draft]:
    if op.error_inputs_func is None:
        return []
    with drawing(seed, entry_name(op)):
        return [_draft(op, error.sample_input) for error in op.error_inputs_func(op, "cpu")]


def _draft(op: Any, sample: Any) -> Draft:
    args, kwargs = [sample.input, *sample.args], dict(sample.kwargs)
    if (op.name in _SWAPPED or entry_name(op) == "normal@number_mean") and len(args) > 1:
        args[:2] = args[1], args[0]
    if op.name == "max_pool2d_with_indices_backward":
        args, kwargs = _pooling_backward_arguments(sample.input, kwargs), {}
    return Draft(call_of(op), args, kwargs)


def _pooling_backward_arguments(x: Any, options: Record) -> list[Any]:
    window = [options[key] for key in ("kernel_size", "stride", "padding", "dilation", "ceil_mode")]
    window[1] = window[1] or window[0]
    pooled, indices = torch.nn.functional.max_pool2d(x.detach(), *window, return_indices=True)
    return [torch.rand_like(pooled).requires_grad_(x.requires_grad), x, *window, indices]


def spellings(op: Any) -> list[Record]:
    """Other ways to make the entry's call. Recording keeps those that a sample's arguments fit."""
    found: list[Record] = []
    call = call_of(op)
    if call.startswith("programs.") or call.endswith("_") and not call.endswith("__"):
        return found
    for name in (spelling.name.removeprefix("torch.") for spelling in [op, *op.aliases]):
        swap = {"swap": True} if op.name in _SWAPPED else {}
        candidates = [("method", name, {}), ("method", f"Tensor.{name}", swap), ("inplace", f"Tensor.{name}_", swap)]
        candidates += [("inplace", f"{name}_", {}), *([("out", name, {})] if op.supports_out else [])]
        for mode, path, extra in candidates:
            if path != call and exists(path) and callable(calls.resolve(torch, path)):
                found.append({"mode": mode, "call": path, **extra})
    if op.name.startswith("nn.functional.") and op.inplace_variant is not None:
        found.append({"mode": "inplace", "call": call, "kwargs": {"inplace": True}})
    for mode, function in (("method", op.operator_variant), ("inplace", op.inplace_operator_variant)):
        if function is not None:
            found.append({"mode": mode, "call": f"operator.{function.__name__}"})
    if op.supports_out:
        found.append({"mode": "out", "call": call})
    return found
