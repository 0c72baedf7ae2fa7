"""Products whose 16-bit operands stay 16-bit on an accelerator, forward and backward, and are summed in float32."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from tshim._core.backends import SIMULATED
from tshim._core.device import target
from tshim._core.sizes import is_padded
from tshim._core.spec import Spec
from tshim._ops.helpers import Array

# A function of two arrays that is linear in each, and takes `precision` and `preferred_element_type`.
Product = Callable[..., Array]


def is_half(x: Array) -> bool:
    return bool(x.dtype.itemsize == 2 and x.dtype.kind != "i")


def on_cpu() -> bool:
    """Whether the kernel is traced for the CPU, which multiplies nothing narrower than float32."""
    return target().policy.platform == "cpu"


def as_rows(x: Array) -> Array:
    """`x` as a matrix, for a product over its last axis. Padded axes stay apart, since merging them is a copy."""
    return x if x.ndim > 2 and any(map(is_padded, x.shape)) else lax.collapse(x[None], 0, x.ndim)


def widens(call: dict[str, Any]) -> bool:
    """As the `opmath` of a kernel that is mostly products: only the CPU takes its 16-bit operands as float32."""
    return next(value for value in call.values() if isinstance(value, Spec)).device.policy.platform == "cpu"


def precision_of(x: Array) -> lax.Precision | None:
    """One pass for operands that the hardware multiplies exactly, which on a TPU float16 ones are not."""
    exact = x.dtype == jnp.bfloat16 or (is_half(x) and target().policy.platform == "cuda")
    return lax.Precision.DEFAULT if exact else None


def multiplied(product: Product, a: Array, b: Array) -> Array:
    """`product(a, b)`, rounded once to the operands' dtype."""
    if on_cpu() or not is_half(a):
        return accumulated(product, a, b).astype(a.dtype)
    return product(a, b, precision=precision_of(a))


def accumulated(product: Product, a: Array, b: Array) -> Array:
    """`product(a, b)` for a kernel that computes on with it: in float32, if the operands have 16 bits."""
    if not is_half(a):
        return product(*_as_tensor_cores_take(a, b))
    return (
        _widened(product, a, b) if on_cpu() else _unrounded(functools.partial(product, precision=precision_of(a)), a, b)
    )


def takes_bias(x: Array) -> bool:
    """Whether cuBLAS adds a vector to a rounded product of `x` before it rounds, which spares a float32 result."""
    return is_half(x) and target().policy.platform == "cuda"


@jax.custom_jvp
def plus_bias(product: Array, bias: Array) -> Array:
    """The sum, in the form that XLA gives to cuBLAS. The bias's gradient is summed in float32."""
    return product + bias


plus_bias.defjvp(lambda x, dx: (plus_bias(*x), jnp.add(*(d.astype(jnp.float32) for d in dx)).astype(x[0].dtype)))


def _widened(product: Product, a: Array, b: Array) -> Array:
    return product(a.astype(jnp.float32), b.astype(jnp.float32))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _unrounded(product: Product, a: Array, b: Array) -> Array:
    direct = functools.partial(product, preferred_element_type=jnp.float32)
    if SIMULATED:
        return lax.platform_dependent(a, b, cpu=functools.partial(_widened, product), default=direct)
    return direct(a, b)


@functools.partial(_unrounded.defjvp, symbolic_zeros=True)
def _unrounded_jvp(product: Product, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """JAX's own rule would multiply by a float32 cotangent, which the tensor cores do not take."""
    (a, b), (da, db) = primals, tangents
    pairs = [pair for pair in ((da, b), (a, db)) if jax.custom_derivatives.SymbolicZero not in map(type, pair)]
    return _unrounded(product, a, b), functools.reduce(jnp.add, [product(*pair).astype(jnp.float32) for pair in pairs])


def _as_tensor_cores_take(a: Array, b: Array) -> tuple[Array, Array]:
    """A simulated GPU rounds float32 operands to TF32's ten bits where a real one would."""
    if SIMULATED != "cuda" or jax.default_matmul_precision.value != "high" or a.dtype != jnp.float32:
        return a, b
    rounded = functools.partial(lax.reduce_precision, exponent_bits=8, mantissa_bits=10)
    return lax.platform_dependent(a, b, cpu=lambda a, b: (rounded(a), rounded(b)), default=lambda a, b: (a, b))
