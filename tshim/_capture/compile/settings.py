"""What steers every compiled function, and the logs of what happened to them."""

import logging
import os
import types
from typing import Any

# `_dynamo.config` takes its place once it is imported.
config: Any = types.SimpleNamespace(
    accumulated_recompile_limit=256,
    disable="1" in (os.environ.get("TORCH_COMPILE_DISABLE"), os.environ.get("TORCHDYNAMO_DISABLE")),
    error_on_recompile=False,
    fail_on_recompile_limit_hit=False,
    recompile_limit=8,
    suppress_errors=False,
)
stance = "default"

LOGS = {topic: logging.getLogger(f"torch._dynamo.{topic}") for topic in ("graph_breaks", "recompiles")}
_HANDLER = logging.StreamHandler()


def show(topic: str, is_shown: bool) -> None:
    log = LOGS[topic]
    log.setLevel(logging.DEBUG if is_shown else logging.WARNING)
    (log.addHandler if is_shown else log.removeHandler)(_HANDLER)


for _topic in LOGS:
    show(_topic, _topic in os.environ.get("TORCH_LOGS", "").replace("+", "").split(","))


class TorchDynamoException(RuntimeError):
    """The base of the errors of `compile`."""


class Unsupported(TorchDynamoException):
    """A function that was to be one graph has a graph break."""


class RecompileError(TorchDynamoException):
    """A call needs a new trace, and the settings forbid that."""


class FailOnRecompileLimitHit(Exception):
    """A call needs a new trace past the limit, and the settings forbid running its Python instead."""
