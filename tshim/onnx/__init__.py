"""Export to ONNX is not implemented. Libraries can still declare their rules for it, which nothing runs."""

import enum
from collections.abc import Callable
from typing import Any

from tshim._compat.placeholders import declare, submodule
from tshim.onnx import operators as operators

OperatorExportTypes = enum.Enum("OperatorExportTypes", "ONNX ONNX_ATEN ONNX_ATEN_FALLBACK ONNX_FALLTHROUGH", start=0)
TrainingMode = enum.Enum("TrainingMode", "EVAL PRESERVE TRAINING", start=0)
TensorProtoDataType = enum.IntEnum(
    "TensorProtoDataType",
    """UNDEFINED FLOAT UINT8 INT8 UINT16 INT16 INT32 INT64 STRING BOOL FLOAT16 DOUBLE UINT32 UINT64 COMPLEX64 COMPLEX128
    BFLOAT16 FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ""",
    start=0,
)


def is_in_onnx_export() -> bool:
    """False, since no export can start."""
    return False


def register_custom_op_symbolic(symbolic_name: str, symbolic_fn: Callable[..., Any], opset_version: int) -> None:
    """Accept a rule for exporting an operator. Only `export` would read it."""


def _parse_args(*arg_descriptors: str) -> Callable[[Any], Any]:
    return lambda rule: rule


declare(
    __name__,
    "torch.export and torch.jit.save write StableHLO.",
    {
        "": "ONNXProgram export",
        "ops": "symbolic symbolic_multi_out",
        "symbolic_opset9": "masked_fill softmax",
        "symbolic_opset11": "select squeeze unsqueeze",
        "symbolic_opset12": "dropout",
    },
)
vars(submodule(__name__, "symbolic_helper")).update(parse_args=_parse_args)
