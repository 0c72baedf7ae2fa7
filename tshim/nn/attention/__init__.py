"""The choice of backend for `scaled_dot_product_attention`."""

import contextlib
import enum
from collections.abc import Iterator

from tshim._ops.nn import attention as _attention
from tshim.nn.attention import bias

__all__ = ["WARN_FOR_UNFUSED_KERNELS", "SDPBackend", "bias", "sdpa_kernel"]

WARN_FOR_UNFUSED_KERNELS = False


class SDPBackend(enum.IntEnum):
    """PyTorch's implementations of attention. In tshim one XLA kernel serves them all."""

    ERROR = -1
    MATH = _attention.MATH
    FLASH_ATTENTION = _attention.FLASH
    EFFICIENT_ATTENTION = _attention.EFFICIENT
    CUDNN_ATTENTION = _attention.CUDNN
    OVERRIDEABLE = _attention.OVERRIDEABLE


@contextlib.contextmanager
def sdpa_kernel(backends: list[SDPBackend] | SDPBackend, set_priority: bool = False) -> Iterator[dict[str, object]]:
    """Allow only these backends, in every thread. On the CPU, a call that none of them takes in PyTorch then raises.

    The values are the same under every backend, so their order of priority makes no difference.
    """
    chosen = backends if isinstance(backends, list) else [backends]
    if not all(isinstance(backend, SDPBackend) for backend in chosen):
        raise AssertionError(f"Backend must be an instance of SDPBackend or a list of them, not {backends!r}")
    before, _attention.allowed_backends = _attention.allowed_backends, set(chosen)
    try:
        yield {}
    finally:
        _attention.allowed_backends = before
