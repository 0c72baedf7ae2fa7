"""The memory options of `linear_cross_entropy`."""

import re
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class LinearCrossEntropyOptions:
    """How to split the batch so that the logits are never held whole, and in which dtype to accumulate.

    Every `acc_policy` accumulates in at least float32, and the graph can always be retained.
    """

    allow_retain_graph: bool = False
    batch_chunk_size: int | None = None
    chunking_method: str | None = "auto"
    acc_policy: str = "auto"
    acc_dtype: Any = None

    def __post_init__(self) -> None:
        size, method = self.batch_chunk_size, self.chunking_method
        if self.acc_policy not in ("auto", "accurate", "balanced", "compact"):
            raise ValueError(f"invalid acc_policy: {self.acc_policy!r}")
        if method is not None and not re.fullmatch(r"auto|aspect_ratio(:[1-9]\d*)?", method):
            raise ValueError(f"invalid chunking_method: {method!r}")
        if size is not None and (not isinstance(size, int) or size <= 0):
            raise ValueError(f"batch_chunk_size must be positive int or None, got {size!r}")

    def rows_per_chunk(self, rows: int, features: int, classes: int) -> int:
        """By default a chunk's logits take as much memory as the input, or 1/n of it under "aspect_ratio:n"."""
        if self.batch_chunk_size is not None or self.chunking_method is None:
            return self.batch_chunk_size or max(rows, 1)
        parts = int(self.chunking_method.partition(":")[2] or 1)
        return max(min(rows, rows * features // max(classes * parts, 1)), 1)
