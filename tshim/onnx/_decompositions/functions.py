"""The functions that are one node of ONNX's."""

import functools

from tshim.onnx._builder import op

exp, log, sqrt, tanh, sigmoid, absolute, matmul = (
    functools.partial(op, kind) for kind in ("Exp", "Log", "Sqrt", "Tanh", "Sigmoid", "Abs", "MatMul")
)
