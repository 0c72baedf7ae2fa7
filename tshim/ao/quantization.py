"""Quantization is not implemented. A model that is prepared for it still runs in floating point."""

from typing import Any

from tshim import Tensor, nn
from tshim._placeholders import declare


class _Stub(nn.Module):
    def __init__(self, qconfig: Any = None) -> None:
        super().__init__()
        if qconfig:
            self.qconfig = qconfig

    def forward(self, x: Tensor) -> Tensor:
        return x


class QuantStub(_Stub):
    """Marks where a converted model would quantize. Until then it is the identity."""


class DeQuantStub(_Stub):
    """Marks where a converted model would dequantize. Until then it is the identity."""


declare(
    __name__,
    "",
    {
        "": """QConfig convert fuse_modules fuse_modules_qat get_default_qat_qconfig get_default_qconfig prepare
            prepare_qat quantize quantize_dynamic"""
    },
)
