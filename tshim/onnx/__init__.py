"""Exporting a model as ONNX. See docs/onnx.md. Only `export` needs the `onnx` extra.

Outputs without a name are `output`, `output_1` and so on. The file is written for its opset and not converted, so an
operator that needs a later opset says which. Dead and repeated nodes are always dropped. torchvision's `nms` and
`roi_align` have translations.

To add an operator, write a rule. Those in `_core.py` and `_layers.py` make ONNX's nodes, and those in
`_decompositions` are written with them:

    @rule("stack")
    def stack(parts: Sequence[Value], dim: int) -> Value:
        return cat([unsqueeze(part, dim) for part in parts], dim)

A rule gets the schema's arguments, and also serves the in-place and `out=` forms. `_translate.py` runs tshim's own
operator beside it, which settles the result's dtype and whether it is a view. A size may be a `Number`, which is known
only when the file runs; `fixed(size)` gives the example's value and makes the file check it. Add a case to
`tests/onnx_export/test_operators.py`, which `make test-libraries` runs.
"""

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
