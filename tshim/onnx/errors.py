"""The exceptions and the warning of `export`."""


class OnnxExporterWarning(UserWarning):
    """The file was made, but does less than the model."""


class OnnxExporterError(RuntimeError):
    """The model cannot be written as ONNX."""


class UnsupportedOperatorError(OnnxExporterError, NotImplementedError):
    """An operator has no translation, with these arguments or at this opset."""
