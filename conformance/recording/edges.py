"""Edge cases made by rule for whole classes of operators. Small random samples miss all of these."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, ReductionOpInfo, UnaryUfuncInfo

from conformance.recording.draft import Draft

_NAN, _INF = math.nan, math.inf
# The kinks of the activations and the ties of rounding.
_KINKS = [0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -2.0, 3.0, -3.0, 6.0, 0.25]
_EXTREMES = [_NAN, _INF, -_INF, 0.0, -0.0, 1e-4, -1e-4, 20.5, -20.5, 100.0, -100.0, 1e4]
# XLA's CPU reductions change algorithm at 4,096 elements.
_LARGE = 4100
# Reductions and scans that OpInfo does not class as reductions, with the arguments that follow the input.
_REDUCTIONS = {
    **dict.fromkeys(["max@reduction_no_dim", "min@reduction_no_dim", "aminmax", "norm", "msort"], ()),
    **dict.fromkeys(["max@reduction_with_dim", "min@reduction_with_dim", "median", "nanmedian", "mode"], (-1,)),
    **dict.fromkeys(["cummax", "cummin", "cumsum", "cumprod", "logcumsumexp", "logsumexp"], (-1,)),
    **dict.fromkeys(["softmax", "log_softmax", "sort", "argsort", "var_mean", "std_mean"], (-1,)),
    **dict.fromkeys(["topk", "kthvalue"], (1,)),
    **dict.fromkeys(["quantile", "nanquantile"], (0.5,)),
}


def generate(name: str, op: Any, dtype: str, typical: Draft) -> Iterator[Draft]:
    """`typical` is an ordinary sample of the entry in this dtype, which lends its other arguments."""
    kind = getattr(torch, dtype)
    if isinstance(op, UnaryUfuncInfo):
        yield from _unary(typical, kind)
    elif isinstance(op, BinaryUfuncInfo):
        yield from _binary(typical.call, kind)
    elif isinstance(op, ReductionOpInfo) and not name.startswith("masked."):
        yield from _reduction(typical.call, (), kind)
    elif name in _REDUCTIONS:
        yield from _reduction(typical.call, _REDUCTIONS[name], kind)
    # `as_strided` reads the storage as it lies, and random fills of a strided tensor are written one by one.
    if dtype == "float32" and not name.startswith(("as_strided", "resize")):
        yield from _strided(typical)


def _tensor(values: Any, dtype: Any, grad: bool = False) -> Any:
    return torch.tensor(values, dtype=torch.float64).to(dtype).requires_grad_(grad and dtype.is_floating_point)


def _unary(typical: Draft, dtype: Any) -> Iterator[Draft]:
    def draft(note: str, x: Any) -> Draft:
        args = [x if argument is first else argument for argument in typical.args]
        return Draft(typical.call, args, typical.kwargs, {"note": note})

    first = next(argument for argument in typical.args if isinstance(argument, torch.Tensor))
    if dtype.is_floating_point:
        yield draft("kinks", _tensor(_KINKS, dtype, grad=dtype == torch.float32))
        yield draft("NaN, infinities and extremes", _tensor(_EXTREMES, dtype))
    if dtype == torch.float32:
        yield draft("0-d", _tensor(0.75, dtype, grad=True))
        yield draft("empty", torch.zeros(0, 3, requires_grad=True))


def _binary(call: str, dtype: Any) -> Iterator[Draft]:
    def grid(note: str, values: list[float], grad: bool = False) -> Draft:
        left, right = [[v] * len(values) for v in values], [values] * len(values)
        return Draft(call, [_tensor(left, dtype, grad), _tensor(right, dtype, grad)], {}, {"note": note})

    if dtype in (torch.float32, torch.float64):
        yield grid("ties and kinks", [0.0, 1.0, -1.0, 2.0, -2.5], grad=dtype == torch.float32)
        yield grid("NaN and infinities", [_NAN, _INF, -_INF, 0.0, -1.5])
    if dtype == torch.int64:
        yield grid("signs", [1, -1, 2, -3, 7])
        pairs = {
            "int32 with a 0-d int64": (_tensor([1, 2, 3], torch.int32), _tensor(2, torch.int64)),
            "uint8 with int8": (_tensor([1, 2, 3], torch.uint8), _tensor([3, 2, 1], torch.int8)),
            "int64 with a Python float": (_tensor([1, 2, 3], dtype), 2.5),
        }
    elif dtype == torch.float32:
        pairs = {
            "float32 with a 0-d float64": (_tensor([1, 2, 3], dtype), _tensor(2, torch.float64)),
            "float32 with int64": (_tensor([1, 2, 3], dtype), _tensor([3, 2, 1], torch.int64)),
            "float32 with a Python int": (_tensor([1, 2, 3], dtype, grad=True), 2),
            "a Python float with float32": (2.5, _tensor([1, 2, 3], dtype, grad=True)),
        }
    else:
        return
    yield from (Draft(call, pair, {}, {"note": note}) for note, pair in pairs.items())


def _reduction(call: str, rest: tuple[Any, ...], dtype: Any) -> Iterator[Draft]:
    inputs = {}
    if dtype in (torch.float32, torch.int64):
        inputs["ties"] = _tensor([[1, 3, 3, 1], [2, 2, 2, 2], [0, -1, 0, 3]], dtype, grad=True)
    if dtype == torch.float32:
        large = torch.ones(_LARGE)
        large[_LARGE // 3] = _NAN
        inputs["NaN"] = _tensor([[1, _NAN, 3, 2], [4, 3, 1, 2], [_NAN] * 4], dtype)
        inputs["infinities"] = _tensor([[1, _INF, 3, 2], [4, -_INF, 1, 2], [-_INF] * 4], dtype)
        inputs["NaN in a large tensor"] = large
        inputs["infinity in a large tensor"] = large.nan_to_num(nan=_INF)
        inputs["empty"] = torch.zeros(3, 0)
        inputs["0-d"] = _tensor(0.75, dtype, grad=True)
    yield from (Draft(call, [x, *rest], {}, {"note": note}) for note, x in inputs.items())


def _strided(typical: Draft) -> Iterator[Draft]:
    def reversed_dims(x: Any) -> Any:
        order = list(reversed(range(x.ndim)))
        return x.permute(order).contiguous().permute(order)

    def channels_last(x: Any) -> Any:
        return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x

    def gaps(x: Any) -> Any:
        return torch.stack([torch.zeros_like(x), x], dim=-1)[..., 1]

    def relaid(value: Any, layout: Any) -> Any:
        if isinstance(value, list):
            return [relaid(item, layout) for item in value]
        if not isinstance(value, torch.Tensor):
            return value
        result = layout(value.detach()).detach().requires_grad_(value.requires_grad)
        moved.append(result.stride() != value.stride())
        return result

    for note, layout in (("transposed", reversed_dims), ("channels last", channels_last), ("with gaps", gaps)):
        moved: list[bool] = []
        args = [relaid(argument, layout) for argument in typical.args]
        if any(moved):
            yield Draft(typical.call, args, typical.kwargs, {"note": note})
