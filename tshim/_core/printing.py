"""The text of a tensor's repr, character for character as PyTorch lays it out."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tshim._core.dtypes import get_default_dtype
from tshim._core.state import forbid_skipping


@dataclass
class PrintOptions:
    """How many digits, elements and columns a printed tensor may take."""

    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


PRINT_OPTS = PrintOptions()
_PROFILES = {
    "default": PrintOptions(),
    "short": PrintOptions(precision=2, edgeitems=2),
    "full": PrintOptions(threshold=math.inf),
}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Change how tensors print. Options left as None keep their value, but `sci_mode` returns to automatic."""
    forbid_skipping("it sets the options of printing")
    if profile in _PROFILES:
        vars(PRINT_OPTS).update(vars(_PROFILES[profile]))
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "linewidth": linewidth}
    vars(PRINT_OPTS).update({name: value for name, value in given.items() if value is not None}, sci_mode=sci_mode)


class _Integers:
    """Right-aligns integers and booleans."""

    def __init__(self, shown: np.ndarray) -> None:
        self.width = max((len(str(value)) for value in shown.ravel().tolist()), default=1)

    def __call__(self, value: int) -> str:
        return str(value).rjust(self.width)


class _Reals:
    """Chooses one notation and width for all the floats shown; zeros, infinities and NaNs have no say."""

    def __init__(self, shown: np.ndarray) -> None:
        values = shown[np.isfinite(shown) & (shown != 0)]
        self.spec, self.width = ".0f", 1
        self.whole = True
        if values.size == 0:
            return
        scientific = PRINT_OPTS.sci_mode
        if scientific is None:
            low, high = float(np.abs(values).min()), float(np.abs(values).max())
            scientific = high / low > 1000 or high > 1e8 or low < 1e-4
        if scientific or (values != np.ceil(values)).any():
            self.spec, self.whole = f".{PRINT_OPTS.precision}{'e' if scientific else 'f'}", False
        self.width = max(len(self(value)) for value in values.tolist())

    def __call__(self, value: float) -> str:
        point = "." if self.whole and math.isfinite(value) else ""
        return (format(value, self.spec) + point).rjust(self.width)


class _Complexes:
    """Formats real and imaginary parts independently; only the real part is padded."""

    def __init__(self, shown: np.ndarray) -> None:
        self.real, self.imag = _Reals(shown.real), _Reals(shown.imag)
        self.width = self.real.width + self.imag.width + 1

    def __call__(self, value: complex) -> str:
        imag = self.imag(value.imag).lstrip()
        return f"{self.real(value.real)}{'' if imag[0] == '-' else '+'}{imag}j"


def _edges(values: np.ndarray) -> tuple[np.ndarray, list[bool]]:
    """Keep the ends of each long axis, and say which axes were cut."""
    edge = PRINT_OPTS.edgeitems
    cut = [values.size > PRINT_OPTS.threshold and size > 2 * edge for size in values.shape]
    for axis, size in enumerate(values.shape):
        if cut[axis]:
            values = values[(slice(None),) * axis + ([*range(edge), *range(size - edge, size)],)]
    return values, cut


def _nest(rows: Any, cut: list[bool], indent: int, element: Any) -> str:
    """Bracket nested lists, wrapping the innermost at the line width."""
    if not cut:
        return element(rows)
    innermost = len(cut) == 1
    parts = [_nest(row, cut[1:], indent + 1, element) for row in rows]
    if cut[0]:
        parts.insert(len(parts) // 2, " ..." if innermost and parts else "...")
    if innermost:
        per_line = max(1, (PRINT_OPTS.linewidth - indent) // (element.width + 2))
        parts = [", ".join(parts[start : start + per_line]) for start in range(0, len(parts), per_line)]
    separator = "," + "\n" * max(1, len(cut) - 1) + " " * (indent + 1)
    return f"[{separator.join(parts)}]"


def format_values(tensor: Any, indent: int) -> str:
    """The bracketed values of a dense tensor that has some."""
    shown, cut = _edges(np.asarray(tensor._host()))
    element: Any
    if tensor.dtype.is_complex:
        shown = shown.astype(np.complex128)
        element = _Complexes(shown)
    elif tensor.dtype.is_floating_point:
        with np.errstate(invalid="ignore", over="ignore"):
            shown = shown.astype(np.float64)
            if "float8" in str(tensor.dtype):  # PyTorch prints these through float16, whose range e8m0 exceeds
                shown = shown.astype(np.float16).astype(np.float64)
        element = _Reals(shown)
    else:
        element = _Integers(shown)
    return _nest(shown.tolist(), cut, indent, element)


def dtype_is_evident(dtype: Any) -> bool:
    """Whether `tensor(...)` would infer this dtype from the printed values."""
    default = str(get_default_dtype()).rpartition(".")[2]
    default_complex = "complex128" if default == "float64" else "complex64"
    return str(dtype).rpartition(".")[2] in (default, default_complex, "int64", "bool")


def append_suffixes(text: str, suffixes: list[str], indent: int, new_line: bool) -> str:
    # PyTorch counts the last line of the values two columns too long, which moves its line breaks.
    column = PRINT_OPTS.linewidth if new_line else len(text.rpartition("\n")[2]) + 2
    for suffix in suffixes:
        column += len(suffix) + 2
        if column > PRINT_OPTS.linewidth:
            text, column = f"{text},\n{' ' * indent}{suffix}", indent + len(suffix)
        else:
            text = f"{text}, {suffix}"
    return text + ")"


def _describe_dense(tensor: Any, prefix: str, given: str | None) -> tuple[str, list[str]]:
    shape, meta = tuple(tensor.shape), tensor.device.type == "meta"
    suffixes = [] if tensor.device.type == "cpu" else [f"device='{tensor.device}'"]
    if meta or 0 in shape:
        contents = "..." if meta else "[]"
        if meta or len(shape) != 1:
            suffixes.append(f"size={shape}")
        name_dtype = tensor.dtype != get_default_dtype()
    else:
        contents = format_values(tensor, len(prefix)) if given is None else given
        if not PRINT_OPTS.edgeitems:
            suffixes.append(f"size={shape}")
        name_dtype = not dtype_is_evident(tensor.dtype)
    if name_dtype:
        suffixes.append(f"dtype={tensor.dtype}")
    return prefix + contents, suffixes


def format_tensor(tensor: Any, contents: str | None = None) -> str:
    """Return `repr(tensor)`, with `contents` in place of a dense tensor's values if that is given."""
    cls, kind = type(tensor), tensor._spec.kind
    if kind is not None and kind.is_nested:
        return str(kind.format(tensor))
    plain = cls.__name__ == "Tensor" or getattr(cls, "_prints_as_tensor", False)
    prefix = "tensor(" if plain else f"{cls.__name__}("
    text, suffixes = _describe_dense(tensor, prefix, contents) if kind is None else kind.describe(tensor, prefix)
    if tensor.grad_fn is not None:
        suffixes.append(f"grad_fn=<{type(tensor.grad_fn).__name__}>")
    elif tensor.requires_grad:
        suffixes.append("requires_grad=True")
    return append_suffixes(text, suffixes, len(prefix), new_line=tensor.is_sparse)
