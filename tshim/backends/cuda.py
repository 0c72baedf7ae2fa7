"""The switches of matrix products, and the backends that attention may use."""

import contextlib
import warnings
from collections.abc import Callable
from typing import NamedTuple

from tshim._core import numerics
from tshim._core import precision as _precision
from tshim._core.device import available
from tshim._core.tensor import Tensor
from tshim.nn.attention import SDPBackend, sdpa_kernel


class cuBLASModule:
    """The precision that products are allowed to lose. 16-bit ones are always summed in float32."""

    allow_fp16_reduced_precision_reduction = True
    allow_bf16_reduced_precision_reduction = True
    allow_fp16_accumulation = False
    fp32_precision = _precision.setting("matmul")

    @property
    def allow_tf32(self) -> bool:
        return _precision.read("matmul") == "tf32"

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        _precision.set_for_matmul("high" if allowed else "highest")


matmul = cuBLASModule()


def is_built() -> bool:
    """Whether JAX has a GPU."""
    return bool(available("cuda"))


def is_flash_attention_available() -> bool:
    """False: fused attention is cuDNN's."""
    return False


class SDPAParams(NamedTuple):
    """The arguments of an attention call, to ask which kernel could take it."""

    query: Tensor
    key: Tensor
    value: Tensor
    attn_mask: Tensor | None
    dropout: float
    is_causal: bool
    enable_gqa: bool


def can_use_flash_attention(params: SDPAParams, debug: bool = False) -> bool:
    """False, whatever the call. With `debug`, a warning says why."""
    if debug:
        warnings.warn(f"No flash attention for a query on {params.query.device}: tshim uses cuDNN's", stacklevel=2)
    return False


def _switch(backend: SDPBackend) -> tuple[Callable[[bool], None], Callable[[], bool]]:
    def enable(enabled: bool) -> None:
        order = numerics.Numerics().attention
        allowed = [each for each in order if (enabled if each == backend else each in numerics.current.attention)]
        numerics.change(attention=tuple(allowed))

    return enable, lambda: backend in numerics.current.attention


enable_cudnn_sdp, cudnn_sdp_enabled = _switch(SDPBackend.CUDNN_ATTENTION)
enable_flash_sdp, flash_sdp_enabled = _switch(SDPBackend.FLASH_ATTENTION)
enable_math_sdp, math_sdp_enabled = _switch(SDPBackend.MATH)
enable_mem_efficient_sdp, mem_efficient_sdp_enabled = _switch(SDPBackend.EFFICIENT_ATTENTION)


def sdp_kernel(
    enable_flash: bool = True, enable_math: bool = True, enable_mem_efficient: bool = True, enable_cudnn: bool = True
) -> contextlib.AbstractContextManager[object]:
    """The older form of `nn.attention.sdpa_kernel`."""
    chosen = {
        SDPBackend.FLASH_ATTENTION: enable_flash,
        SDPBackend.MATH: enable_math,
        SDPBackend.EFFICIENT_ATTENTION: enable_mem_efficient,
        SDPBackend.CUDNN_ATTENTION: enable_cudnn,
    }
    return sdpa_kernel([backend for backend, enabled in chosen.items() if enabled])
