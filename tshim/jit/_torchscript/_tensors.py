"""TorchScript's operators on tensors that have no entry in the table of ATen's, or another meaning than Python's."""

from collections.abc import Callable
from typing import Any

import tshim
from tshim._core import dtypes
from tshim._core.device import CPU, device
from tshim._core.tensor import Tensor
from tshim._registry import aten
from tshim.jit._torchscript._values import NUMBERS, from_number
from tshim.nn import functional

Builtin = Callable[..., Any]


def checked(value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"expected a Tensor, not a {type(value).__name__}")
    return value


def _attribute(name: str) -> Builtin:
    return lambda tensor: getattr(checked(tensor), name)


def _on(kind: str) -> Builtin:
    return lambda tensor: checked(tensor).device.type == kind


def _creating(function: Builtin) -> Builtin:
    def create(data: Any, *, dtype: int | None = None, device: device | None = None, **options: bool) -> Tensor:
        return function(data, dtype=from_number("ScalarType", dtype), device=device, **options)

    return create


def _without_grad(name: str) -> Builtin:
    def write(tensor: Tensor, *args: Any, generator: Any = None) -> Tensor:
        if name in ("normal_", "uniform_") and len(args) == 3:
            *args, generator = args  # type: ignore[assignment]
        with tshim.no_grad():
            return getattr(aten, name)(tensor, *args, **({} if generator is None else {"generator": generator}))

    return write


def _to(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """The forms that ATen lacks: a device with no dtype, a dtype of None, or neither."""
    names = ["device", "dtype", "non_blocking", "copy"]
    first = args[0] if args else None
    skipped = 2 if isinstance(first, bool) else 1 if isinstance(first, int) else 0
    if args and first is None and len(args) > 1 and isinstance(args[1], bool):
        skipped = 1
    given = dict(zip(names[skipped : skipped + len(args)], args, strict=True)) | kwargs
    if not isinstance(given.get("device"), device | None):
        raise TypeError(f"to() cannot take a {type(given['device']).__name__} for a device")
    return checked(tensor).to(**given | {"dtype": from_number("ScalarType", given.get("dtype"))})


def _quantized_recurrence(name: str) -> Builtin:
    def run(*args: Any, dtype: int | None = None, **kwargs: Any) -> Any:
        return getattr(tshim, name)(*args, dtype=from_number("ScalarType", dtype), **kwargs)

    return run


def _dequantize(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)(map(_dequantize, value))
    return value.dequantize() if isinstance(value, Tensor) else value


def _grad(outputs: Any, inputs: Any, gradients: Any = None, *options: Any) -> list[Tensor | None]:
    names = "retain_graph", "create_graph", "allow_unused"
    return list(tshim.autograd.grad(outputs, inputs, gradients, **dict(zip(names, options, strict=False))))


def _generator(*, device: device | None = None, seed: int | None = None) -> Any:
    generator = tshim.Generator(device or CPU)
    return generator if seed is None else generator.manual_seed(seed)


def _manual_seed(*args: Any) -> Any:
    seeded = tshim.manual_seed(*args) if len(args) == 1 else tshim.Generator.manual_seed(*args)
    return None if len(args) == 1 else seeded


def _set_grad_enabled(enabled: bool) -> None:
    tshim.set_grad_enabled(bool(enabled))


def as_tensor(number: Any) -> Tensor:
    kinds = (bool, dtypes.bool), (int, dtypes.int64), (float, dtypes.float64), (complex, dtypes.complex128)
    dtype = next((dtype for kind, dtype in kinds if isinstance(number, kind)), None)
    return aten.scalar_tensor(number, dtype=dtype, device=CPU)


# These come before ATen's operators of the same names.
FIRST: dict[str, Builtin] = {
    "size": lambda tensor, dim=None: list(checked(tensor).shape) if dim is None else checked(tensor).size(dim),
    "stride": lambda tensor, dim=None: list(checked(tensor).stride()) if dim is None else checked(tensor).stride(dim),
    "dim": lambda tensor: checked(tensor).dim(),
    "numel": lambda tensor: checked(tensor).numel(),
    "len": lambda value: value.size(0) if isinstance(value, Tensor) and value.ndim else len(value),
    # The lengths must be on the CPU, and a trace's move to there would follow the model.
    "_pack_padded_sequence": lambda x, lengths, first: aten._pack_padded_sequence(x, checked(lengths).cpu(), first),
}
FIRST |= {"sym_size": FIRST["size"], "sym_stride": FIRST["stride"]}

# These take the calls that no overload of ATen's does.
ATEN: dict[str, Builtin] = {
    **{f"_no_grad_{name}": _without_grad(name) for name in "embedding_renorm_ fill_ normal_ uniform_ zero_".split()},
    **{name: _quantized_recurrence(name) for name in ("quantized_lstm", "quantized_gru")},
    **{"to": _to, "dequantize": _dequantize, "grad": _grad, "Generator": _generator, "manual_seed": _manual_seed},
    "tensor": _creating(tshim.tensor),
    "as_tensor": _creating(tshim.as_tensor),
    "copy_": lambda tensor, number: aten.fill_(tensor, number),
    "cpu": lambda tensor: checked(tensor).cpu(),
    "cuda": lambda tensor: checked(tensor).cuda(),
    "element_size": lambda tensor: checked(tensor).element_size(),
    "backward": lambda tensors, *options: tshim.autograd.backward(tensors, *options),
    "einsum": lambda *operands: tshim.einsum(*operands),
    "_list_to_tensor": lambda numbers: tshim.tensor(numbers, dtype=dtypes.int32),
    "_tensor_to_list": lambda tensor: checked(tensor).tolist(),
    "__interpolate": functional.interpolate,
    "__upsample": functional.interpolate,
    "__upsample_nearest": functional.interpolate,
    "__upsample_bilinear": lambda x, size=None, scale=None: functional.interpolate(x, size, scale, "bilinear", True),
    "initial_seed": lambda generator: tshim.Generator.initial_seed(generator),
    "is_grad_enabled": lambda: tshim.is_grad_enabled(),
    "set_grad_enabled": _set_grad_enabled,
    "is_autocast_enabled": lambda: tshim.is_autocast_enabled(),
    "is_autocast_cpu_enabled": lambda: tshim.is_autocast_enabled("cpu"),
    "get_autocast_dtype": lambda kind: NUMBERS[tshim.get_autocast_dtype(kind)],
    "_get_cpu_capability": lambda: tshim.backends.cpu.get_cpu_capability(),
}

_FACTS = (
    "data device grad is_cuda is_mkldnn is_nested is_quantized is_sparse is_sparse_csr itemsize nbytes requires_grad"
)
PRIM: dict[str, Builtin] = {
    **{name: _attribute(name) for name in _FACTS.split()},
    **{f"is_{kind}": _on(kind) for kind in "cpu ipu maia meta mps mtia ort vulkan xla xpu".split()},
    "dtype": lambda tensor: NUMBERS[checked(tensor).dtype],
    "layout": lambda tensor: NUMBERS[checked(tensor).layout],
    "shape": FIRST["size"],
}
