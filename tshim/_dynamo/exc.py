"""The errors of `compile`, where PyTorch defines them."""

from tshim._capture.compile.settings import FailOnRecompileLimitHit, RecompileError, TorchDynamoException, Unsupported
from tshim.compiler._backends import BackendCompilerFailed, InvalidBackend

__all__ = [
    "BackendCompilerFailed",
    "FailOnRecompileLimitHit",
    "InvalidBackend",
    "RecompileError",
    "TorchDynamoException",
    "Unsupported",
]
