"""torchaudio's recursive filters. Its Python gives `lfilter` its gradient, with more calls of the same loop."""

import jax.numpy as jnp
from jax import lax

from tshim._core import dtypes
from tshim._core.sizes import equal
from tshim._core.tensor import Tensor
from tshim._ops.helpers import Array, conformed
from tshim._registry import Promote, aten, composite, kernel


@kernel(
    "torchaudio::_lfilter_core_loop(Tensor input_signal_windows, Tensor a_coeff_flipped, "
    "Tensor(a!) padded_output_waveform) -> Tensor(a!)",
    promote=Promote.SAME,
    accepts=dtypes.FULL_FLOATS,
)
def lfilter_core_loop(x: Array, flipped: Array, padded: Array, /) -> Array:
    """y[t] = x[t] - Σ a[k] y[t - k], where `flipped` is `a` backwards and `padded` starts with the earlier outputs."""
    order = flipped.shape[-1] - 1 if flipped.ndim == 2 else -1
    fits = x.ndim == padded.ndim == 3 and order >= 0 and equal(flipped.shape[0], x.shape[1])
    if not fits or not all(map(equal, padded.shape, (*x.shape[:2], x.shape[2] + order))):
        raise RuntimeError(
            "lfilter takes a signal of shape (B, C, T), coefficients of (C, K) and an output of (B, C, T + K - 1), but "
            f"got {list(x.shape)}, {list(flipped.shape)} and {list(padded.shape)}"
        )
    start = conformed(padded[..., :order], (*x.shape[:2], order))

    def step(earlier: Array, sample: Array) -> tuple[Array, Array]:
        if order <= 16:  # written out, the sum fuses and keeps torchaudio's order
            for k in range(order):
                sample -= flipped[:, k] * earlier[..., k]
        else:
            sample -= (flipped[:, :order] * earlier).sum(-1)
        return jnp.concatenate([earlier, sample[..., None]], -1)[..., 1:], sample

    _, filtered = lax.scan(step, start, jnp.moveaxis(x, 2, 0))
    return conformed(jnp.concatenate([start, jnp.moveaxis(filtered, 0, 2)], -1), padded.shape)


@kernel(
    "_without_dc(Tensor signal, Tensor last_in, Tensor last_out) -> (Tensor, Tensor, Tensor)",
    promote=Promote.SAME,
    accepts=dtypes.FULL_FLOATS,
)
def without_dc(x: Array, /, last_in: Array, last_out: Array) -> tuple[Array, Array, Array]:
    """y[t] = x[t] - x[t - 1] + 0.995 y[t - 1] along the rows, and the last x and y."""

    def step(last: tuple[Array, Array], sample: Array) -> tuple[tuple[Array, Array], Array]:
        filtered = sample - last[0] + 0.995 * last[1]
        return (sample, filtered), filtered

    last, filtered = lax.scan(step, (last_in, last_out), x.T)
    return filtered.T, *last


@composite(
    "torchaudio::_overdrive_core_loop(Tensor waveform, Tensor temp, Tensor(a!) last_in, Tensor(b!) last_out, "
    "Tensor(c!) output_waveform) -> (Tensor(a!), Tensor(b!), Tensor(c!))"
)
def overdrive_core_loop(
    waveform: Tensor, distorted: Tensor, last_in: Tensor, last_out: Tensor, output: Tensor, /
) -> tuple[Tensor, Tensor, Tensor]:
    if waveform.ndim != 2 or not waveform.shape == distorted.shape == output.shape:
        raise RuntimeError(f"overdrive takes waveforms of one shape (C, T), but the first has {list(waveform.shape)}")
    filtered, new_in, new_out = aten._without_dc(distorted, last_in.clone(), last_out.clone())
    return last_in.copy_(new_in), last_out.copy_(new_out), output.copy_(waveform * 0.5 + filtered * 0.75)
