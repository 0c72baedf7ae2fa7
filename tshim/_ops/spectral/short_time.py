"""The short-time Fourier transform and its inverse."""

from typing import Any

import jax.numpy as jnp

from tshim._core import dtypes, sizes, strides
from tshim._core.mistakes import warn_once
from tshim._core.sizes import Shape
from tshim._ops.helpers import Array, require
from tshim._ops.linalg.common import LAPACK_TYPES
from tshim._ops.spectral.fourier import BY_COUNT, BY_ROOT, UNSCALED, Kind, Signal, transform
from tshim._registry import kernel
from tshim._registry.definitions import at_each_call

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_LEAST_OVERLAP = 1e-11


def _framing(name: str, n_fft: int, hop: int | None, width: int | None) -> tuple[int, int]:
    """The distance between frames, and the window's length."""
    hop, width = n_fft // 4 if hop is None else hop, n_fft if width is None else width
    if hop <= 0:
        raise RuntimeError(f"{name}: expected hop_length > 0, but got {hop}")
    if not 0 < width <= n_fft:
        raise RuntimeError(f"{name}: expected 0 < win_length <= n_fft, but got {width} and {n_fft}")
    return hop, width


def _centred(name: str, window: Array | None, width: int, n_fft: int, dtype: Any) -> Array:
    window = jnp.ones(width, dtype) if window is None else window
    if window.shape != (width,):
        raise RuntimeError(f"{name}: expected a 1D window of win_length={width} points, but got {list(window.shape)}")
    before = (n_fft - width) // 2
    return jnp.pad(window, (before, n_fft - width - before))


def _positions(count: int, hop: int, n_fft: int) -> Array:
    """Where in the signal each point of each frame lies."""
    return hop * jnp.arange(count)[:, None] + jnp.arange(n_fft)


def _pad_last(x: Array, before: int, after: int, mode: str = "constant") -> Array:
    return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)], mode)


def _padded_for_centring(x: Array, amount: int, mode: str) -> Array:
    if mode not in _PAD_MODES:
        raise NotImplementedError(f"stft: Unrecognised padding mode {mode!r}")
    length = x.shape[-1]
    if (mode == "reflect" and not sizes.less(amount, length)) or (mode == "circular" and sizes.less(length, amount)):
        raise RuntimeError(f"stft: Padding size should be less than the signal's {length} points, but got {amount}")
    return _pad_last(x, amount, amount, _PAD_MODES[mode])


def _check_window(call: dict[str, Any]) -> None:
    if call["window"] is None:
        at_each_call(
            call,
            warn_once,
            "A window was not provided, so a rectangular one is used. Pass torch.ones(n_fft) to mean that.",
        )


def _check_stft(call: dict[str, Any]) -> None:
    x = call["x"]
    if x.dtype is dtypes.bool and call.get("center"):
        raise NotImplementedError("\"stft\" not implemented for 'Bool'")
    if x.ndim not in (1, 2) or x.dtype not in LAPACK_TYPES:
        raise RuntimeError(f"stft: expected a 1D or 2D tensor of 32-bit or 64-bit floating point or complex, not {x}")
    if call["return_complex"] is False:
        at_each_call(
            call,
            warn_once,
            "stft with return_complex=False is deprecated. Use torch.view_as_real on the complex result.",
        )
    _check_window(call)


def _frame_by_frame(call: dict[str, Any], shape: Shape, position: int) -> Shape:
    order, bins = list(range(len(shape))), call["x"].ndim - 1
    order[bins], order[bins + 1] = bins + 1, bins
    return strides.in_order(shape, order)


@kernel("stft", check=_check_stft, layout=_frame_by_frame, node="TransposeBackward0")
def stft(
    x: Array,
    /,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: Array | None,
    normalized: bool,
    onesided: bool | None,
    return_complex: bool | None,
    align_to_window: bool | None,
    center: bool = False,
    pad_mode: str = "constant",
) -> Array:
    hop, width = _framing("stft", n_fft, hop_length, win_length)
    window = _centred("stft", window, width, n_fft, x.dtype)
    is_complex = jnp.iscomplexobj(x) or jnp.iscomplexobj(window)
    if return_complex is None and not is_complex:
        raise RuntimeError("stft requires the return_complex parameter for real inputs. Pass return_complex=True.")
    if onesided and is_complex:
        raise RuntimeError("stft: Cannot have onesided output if the window or the input is complex")
    if center and align_to_window is not None:
        raise RuntimeError("stft: align_to_window should only be set when center=False")
    x = _padded_for_centring(x, n_fft // 2, pad_mode) if center else x
    if sizes.less(x.shape[-1], n_fft):
        raise RuntimeError(f"stft: expected n_fft to be at most the signal's {x.shape[-1]} points, but got {n_fft}")
    if align_to_window:
        x = _pad_last(x, (n_fft - width) // 2, (n_fft - width + 1) // 2)
    frames = jnp.take(x, _positions(1 + (x.shape[-1] - n_fft) // hop, hop, n_fft), -1, mode="clip") * window
    kind = Kind.C2C if is_complex or onesided is False else Kind.R2C
    spectra = transform(frames, kind, Signal((x.ndim,), (n_fft,)), True, BY_ROOT if normalized else UNSCALED).mT
    return jnp.stack([spectra.real, spectra.imag], -1) if return_complex is False else spectra


def _overlap_add(frames: Array, hop: int) -> Array:
    *batch, count, n_fft = frames.shape
    total = jnp.zeros((*batch, n_fft + hop * (count - 1)), frames.dtype)
    return total.at[..., _positions(count, hop, n_fft)].add(frames)


def _is_onesided(frequencies: int, n_fft: int, onesided: bool | None) -> bool:
    """Whether the spectra lack their mirrored half. Raises if their size says otherwise."""
    onesided = frequencies != n_fft if onesided is None else onesided
    bins = n_fft // 2 + 1 if onesided else n_fft
    if frequencies != bins:
        raise RuntimeError(f"istft: expected {bins} frequencies for n_fft={n_fft}, but got {frequencies}")
    return onesided


def _check_istft(call: dict[str, Any]) -> None:
    x = call["x"]
    if x.ndim not in (2, 3) or not x.dtype.is_complex or x.numel == 0:
        raise RuntimeError(f"istft requires a complex-valued input of 2 or 3 dimensions that is not empty, not {x}")
    _check_window(call)
    n_fft, length = call["n_fft"], call["length"]
    hop, width = _framing("istft", n_fft, call["hop_length"], call["win_length"])
    if hop > width:
        raise RuntimeError(f"istft: expected 0 < hop_length <= win_length, but got {hop} and {width}")
    _is_onesided(x.shape[-2], n_fft, call["onesided"])
    points = n_fft + hop * (x.shape[-1] - 1) - (n_fft // 2 if call["center"] else 0)
    if length is not None and sizes.less(points, length):
        at_each_call(
            call, warn_once, "istft: The length of signal is shorter than `length`, so zeros are added at its end."
        )


@kernel("istft", check=_check_istft, node="DivBackward0")
def istft(
    x: Array,
    /,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: Array | None,
    center: bool,
    normalized: bool,
    onesided: bool | None,
    length: int | None,
    return_complex: bool,
) -> Array:
    hop, width = _framing("istft", n_fft, hop_length, win_length)
    onesided = _is_onesided(x.shape[-2], n_fft, onesided)
    window = _centred("istft", window, width, n_fft, x.real.dtype)
    if onesided if return_complex else jnp.iscomplexobj(window):
        raise RuntimeError("istft: a complex window needs return_complex=True, and that needs a two-sided input")
    kind = Kind.C2C if return_complex else Kind.C2R
    frames = transform(x.mT, kind, Signal((x.ndim - 1,), (n_fft,)), False, BY_ROOT if normalized else BY_COUNT)

    start = n_fft // 2 if center else 0
    kept = slice(start, (-start or None) if length is None else start + length)
    signal = _overlap_add(frames * window, hop)[..., kept]
    envelope = _overlap_add(jnp.broadcast_to(window * window, frames.shape[-2:]), hop)[kept]
    if envelope.size == 0:
        raise RuntimeError("istft: no point of the signal is left to return")
    message = "istft: window overlap add min: the windows leave some points of the signal with no weight"
    require(~(abs(envelope) < _LEAST_OVERLAP).any(), RuntimeError, message)
    if length is not None and length > envelope.size:
        return _pad_last(signal / envelope, 0, length - envelope.size)
    return signal / envelope
