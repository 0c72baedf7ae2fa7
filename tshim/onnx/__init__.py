"""Exporting a model as ONNX. See docs/onnx.md. Only `export` needs the `onnx` extra."""

import enum
from collections.abc import Callable
from typing import Any

from tshim._compat.placeholders import declare, submodule
from tshim.onnx import errors, operators
from tshim.onnx._export import OperatorExportTypes, export, register_custom_op_symbolic
from tshim.onnx._program import ONNXProgram
from tshim.onnx._record import TrainingMode, is_in_onnx_export
from tshim.onnx.errors import OnnxExporterError

__all__ = [
    "ONNXProgram",
    "OnnxExporterError",
    "OperatorExportTypes",
    "TensorProtoDataType",
    "TrainingMode",
    "errors",
    "export",
    "is_in_onnx_export",
    "operators",
    "register_custom_op_symbolic",
]

TensorProtoDataType = enum.IntEnum(
    "TensorProtoDataType",
    """UNDEFINED FLOAT UINT8 INT8 UINT16 INT16 INT32 INT64 STRING BOOL FLOAT16 DOUBLE UINT32 UINT64 COMPLEX64 COMPLEX128
    BFLOAT16 FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ""",
    start=0,
)


def _parse_args(*arg_descriptors: str) -> Callable[[Any], Any]:
    return lambda rule: rule


declare(
    __name__,
    "torch.onnx.export translates ATen's operators by itself.",
    {
        "": "ExportableModule InputObserver",
        "ops": "symbolic symbolic_multi_out",
        "symbolic_opset9": "masked_fill softmax",
        "symbolic_opset11": "select squeeze unsqueeze",
        "symbolic_opset12": "dropout",
    },
)
vars(submodule(__name__, "symbolic_helper")).update(parse_args=_parse_args)
