"""Makes one call and describes all that it did. Recording and replaying both look through this one function."""

import contextlib
import functools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance import arrays, calls, encoding, placement, properties, structured
from conformance.store import Record

SEED = 1234


class CallRaised(Exception):
    """The call itself raised `error`. An error in building inputs or reading results is never an expected one."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error


def observe(torch: Any, entry: str, case: Record, mode: str, device: str = "cpu", widen: bool = False) -> Record:
    """The outcome of a case: its outputs, the inputs that it changed and, in `grad` mode, its gradients."""
    device = "meta" if mode == "meta" else device
    specs = case["inputs"]["tensors"]

    def run(*tensors: Any) -> Any:
        args, kwargs = encoding.decode_arguments(torch, case["inputs"], tensors, device)
        if "portable" in case:
            return case["portable"](*args, **kwargs)
        result = calls.invoke(torch, case["call"], args, kwargs)
        return tuple(result[position] for position in case["kept"]) if "kept" in case else result

    with warnings.catch_warnings(), placement.full_precision(torch, device):
        warnings.simplefilter("ignore")
        tensors = encoding.build_tensors(torch, specs, placement.devices_of_tensors(case, device), widen)
        if mode == "grad":
            tensors = [t.detach().requires_grad_() if i in case["leaves"] else t for i, t in enumerate(tensors)]
        if case.get("random"):
            torch.manual_seed(SEED)
        try:
            with placement.default_device(torch, case, device):
                result = (torch.compile(run, fullgraph=True) if mode == "compile" else run)(*tensors)
            if mode == "grad":
                found = gradients(torch, entry, result, [tensors[i] for i in case["leaves"]])
            placement.synchronize(torch, device)
        except Exception as error:
            # A check that failed earlier in the call must not be reported to the next one.
            with contextlib.suppress(Exception):
                placement.synchronize(torch, device)
            raise CallRaised(error) from error
        structure, leaves = flatten(torch, result)
        aliased = () if mode == "grad" or widen else tensors
        outcome: Record = {"structure": structure, "outputs": [_describe(torch, leaf, aliased) for leaf in leaves]}
        for leaf, output in zip(leaves, outcome["outputs"], strict=True) if placement.is_accelerator(device) else ():
            if isinstance(leaf, torch.Tensor) and not leaf.is_meta:
                output["device"] = leaf.device.type
        if mode == "grad":
            outcome["gradients"] = [_describe(torch, gradient, ()) for gradient in found]
        elif mode != "meta" and not widen:
            outcome["changed"] = _changed_inputs(torch, specs, tensors)
    return outcome


def flatten(torch: Any, result: Any) -> tuple[str, list[Any]]:
    """A result's shape as text, such as `(values=Tensor, indices=Tensor)`, and its leaves."""
    if not isinstance(result, (tuple, list)):
        return ("Tensor" if isinstance(result, torch.Tensor) else type(result).__name__), [result]
    parts = [flatten(torch, item) for item in result]
    labels = [f"{field}=" for field in getattr(result, "__match_args__", ())] or [""] * len(parts)
    inside = ", ".join(label + text for label, (text, _) in zip(labels, parts, strict=True))
    return (f"[{inside}]" if isinstance(result, list) else f"({inside})"), [x for _, leaves in parts for x in leaves]


def gradients(torch: Any, entry: str, result: Any, inputs: Sequence[Any]) -> Sequence[Any]:
    """The vector-Jacobian product of a result with fixed cotangents."""
    _, leaves = flatten(torch, properties.differentiable_part(entry, result))
    outputs = [structured.densified(torch, x) for x in leaves if isinstance(x, torch.Tensor) and x.requires_grad]
    if not outputs:
        return []
    cotangents = [_cotangent(torch, output, position) for position, output in enumerate(outputs)]
    return torch.autograd.grad(outputs, inputs, cotangents, allow_unused=True)


def _cotangent(torch: Any, output: Any, position: int) -> Any:
    real, imaginary = _draws(tuple(output.shape), position)
    dtype = arrays.name_of(output.dtype)
    values = np.asarray(real + np.complex64(1j) * imaginary if dtype.startswith("complex") else real)
    values = values if dtype in ("bfloat16", "complex32") else values.astype(dtype)
    return arrays.from_numpy(torch, values, dtype, str(output.device))


@functools.lru_cache(maxsize=64)
def _draws(shape: tuple[int, ...], seed: int) -> np.ndarray:
    # Odd multiples of 1/32 are never zero and are exact in every dtype. RandomState's stream is frozen.
    draws = np.random.RandomState(seed).randint(-16, 16, (2, *shape), dtype=np.int32)
    return ((2 * draws + 1) / 32).astype(np.float32)


def _describe(torch: Any, leaf: Any, inputs: Sequence[Any]) -> Record:
    if not isinstance(leaf, torch.Tensor):
        if isinstance(leaf, (bool, int, float, complex)):
            return {"dtype": type(leaf).__name__, "shape": [], "values": np.array(leaf)}
        return {"dtype": "None" if leaf is None else arrays.name_of(leaf), "shape": []}
    found: Record = {"requires_grad": True} if leaf.requires_grad else {}
    if structured.kind_of(leaf):
        found.update(("is", index) for index, tensor in enumerate(inputs) if leaf is tensor)
        return {**structured.describe(torch, leaf), **found}
    found = {"dtype": arrays.name_of(leaf.dtype), "shape": list(leaf.shape), "stride": list(leaf.stride()), **found}
    if leaf.device.type == "meta":
        return {**found, "meta": True}
    for index, tensor in enumerate(inputs):
        if leaf is tensor:
            found["is"] = index
        if "alias" not in found and (leaf is tensor or _share_memory(leaf, tensor)):
            found["alias"] = [index, leaf.storage_offset()]
    return {**found, "values": arrays.to_numpy(torch, leaf)}


def _share_memory(left: Any, right: Any) -> bool:
    if structured.kind_of(right) or 0 in left.shape or 0 in right.shape or left.device != right.device:
        return False
    return bool(left.untyped_storage().data_ptr() == right.untyped_storage().data_ptr())


def _changed_inputs(torch: Any, specs: list[Record], tensors: list[Any]) -> Record:
    changed = {}
    for index, (before, tensor) in enumerate(zip(encoding.build_arrays(specs), tensors, strict=True)):
        if specs[index].get("meta"):
            continue
        if structured.kind_of(tensor):
            changed[str(index)] = structured.describe(torch, tensor)
            continue
        after = arrays.to_numpy(torch, tensor)
        if after.shape != before.shape or not np.array_equal(after, before, equal_nan=True):
            changed[str(index)] = {"dtype": arrays.name_of(tensor.dtype), "shape": list(after.shape), "values": after}
    return changed
