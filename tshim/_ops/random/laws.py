"""The primitive draws, and the choice of their source.

A law is a function of a source, a dtype and some numbers. It is called as `uniform(spec, generator, low, high)`, and
gives a new tensor with the spec's shape, dtype, device and memory order.
"""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

from tshim._core import dtypes, formats, strides
from tshim._core.casting import cast
from tshim._core.device import CPU, META, resolve
from tshim._core.device import device as Device
from tshim._core.generator import Generator, default_for
from tshim._core.sizes import Shape, check_sizes
from tshim._core.spec import Spec, spec_of
from tshim._core.state import TRACES, state
from tshim._core.tensor import Tensor, from_host, wrap
from tshim._ops.helpers import Array, Scalar
from tshim._ops.random.sources import Keyed, Source, Stream, working
from tshim._registry import aten, kernel

_KEYED_SIGNATURE = "(Tensor key, int[] size, int[] stride, ScalarType dtype, Device device, Scalar[] numbers) -> Tensor"


def check_dtype(name: str, dtype: dtypes.dtype, accepted: Collection[dtypes.dtype]) -> None:
    if dtype not in accepted:
        raise NotImplementedError(f"\"{name}\" not implemented for '{dtype.label}'")


def new_spec(size: Sequence[int], dtype: dtypes.dtype | None, device: Device | None) -> Spec:
    return spec_of(dtype or dtypes.get_default_dtype(), resolve(device), check_sizes(size))


def spec_like(
    like: Tensor, dtype: dtypes.dtype | None = None, device: Device | None = None, memory_format: Any = None
) -> Spec:
    spec = like._spec
    if memory_format in (None, formats.preserve_format):
        steps = spec.preserved_strides()
    else:
        steps = strides.in_order(spec.shape, strides.format_order(memory_format, spec.ndim))
    return spec_of(dtype or spec.dtype, spec.device if device is None else resolve(device), spec.shape, steps)


def follows_stream(device: Device) -> bool:
    """Whether a draw made now, on this device, comes from PyTorch's stream."""
    return device is CPU and not (TRACES and state.trace is not None)


def generator_for(device: Device, generator: Generator | None) -> Generator:
    if generator is None:
        return default_for(device)
    if generator.device.type != device.type:
        raise RuntimeError(f"Expected a '{device.type}' device type for generator but found '{generator.device.type}'")
    return generator


def next_key(device: Device, generator: Generator | None) -> Tensor:
    """The two words of a fresh `jax.random` key."""
    generator = generator_for(device, generator)
    if TRACES and state.trace is not None:
        return state.trace.next_key(generator)  # type: ignore[no-any-return]
    return from_host(generator.words(2))


def law(sample: Callable[..., Array]) -> Callable[..., Tensor]:
    name = f"_draw_{sample.__name__}"

    @kernel(name + _KEYED_SIGNATURE, layout=lambda call, shape, position: call["stride"])
    def keyed(key: Array, /, size: Shape, stride: Shape, dtype: Any, numbers: Sequence[Scalar]) -> Array:
        return cast(sample(Keyed(key, size), dtype, *numbers), dtype)

    def streamed(source: Stream, dtype: Any, numbers: Sequence[Scalar]) -> Array:
        return cast(sample(source, dtype, *numbers), dtype)

    def draw(like: Spec, generator: Generator | None, *numbers: Scalar) -> Tensor:
        spec = spec_of(like.dtype, like.device, like.shape, like.preserved_strides())
        if spec.device is META:
            return wrap(None, spec)
        if not follows_stream(spec.device):
            key = next_key(spec.device, generator)
            return getattr(aten, name)(key, spec.shape, spec.strides, spec.dtype, spec.device, numbers)
        source = Stream(generator_for(CPU, generator), spec.numel, like.contiguous)
        values = state.quiet.run(streamed, source, spec.numpy, numbers)
        values = values if values.base is None else values.copy()
        values.resize(spec.physical, refcheck=False)  # unlike a reshaped view, the array still owns its memory
        return wrap(values, spec)

    return draw


@law
def uniform(source: Source, dtype: Any, low: Scalar, high: Scalar) -> Array:
    xp, unit = source.xp, source.uniform(dtype)
    low, high = xp.asarray(low, unit.dtype), xp.asarray(high, unit.dtype)
    values = cast(source.affine(unit, high - low, low), dtype)
    # Rounding can reach the upper bound, which the interval leaves out.
    return xp.where(values == cast(high, dtype), cast(low, dtype), values)


@law
def fine_uniform(source: Source, dtype: Any, low: Scalar, high: Scalar) -> Array:
    unit = source.fine_uniform(dtype)
    low, high = (cast(cast(source.xp.asarray(bound), dtype), unit.dtype) for bound in (low, high))
    return unit * (high - low) + low


@law
def normal(source: Source, dtype: Any, mean: Scalar, std: Scalar) -> Array:
    return source.affine(source.normal(dtype), std, mean)


@law
def log_normal(source: Source, dtype: Any, mean: Scalar, std: Scalar) -> Array:
    return source.xp.exp(source.affine(source.fine_normal(dtype), std, mean))


@law
def exponential(source: Source, dtype: Any, rate: Scalar) -> Array:
    return -1 / rate * source.xp.log1p(-source.fine_uniform(dtype))


@law
def cauchy(source: Source, dtype: Any, median: Scalar, sigma: Scalar) -> Array:
    return source.affine(source.xp.tan(math.pi * (source.fine_uniform(dtype) - 0.5)), sigma, median)


@law
def geometric(source: Source, dtype: Any, p: Scalar) -> Array:
    xp, unit = source.xp, source.fine_uniform(dtype)
    return xp.ceil(xp.log(unit) / cast(xp.log1p(-p), unit.dtype))


@law
def bernoulli(source: Source, dtype: Any, p: Scalar) -> Array:
    return source.fine_uniform(dtype) < p


@law
def dropout_factor(source: Source, dtype: Any, p: Scalar) -> Array:
    """0 with probability `p`, and otherwise the factor that makes up for it."""
    keep = cast(source.xp.asarray(1 - p), working(dtype))
    return cast(source.fine_uniform(dtype) < 1 - p, dtype) * cast(source.xp.where(keep > 0, 1 / keep, 0), dtype)


@law
def integers(source: Source, dtype: Any, first: Scalar, last: Scalar, wide: bool) -> Array:
    return source.integers(first, last, wide)


@law
def permutation(source: Source, dtype: Any) -> Array:
    return source.permutation()
