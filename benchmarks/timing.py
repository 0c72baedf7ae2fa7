"""Timing one unit of work."""

import statistics
import time
from collections.abc import Callable
from typing import Any

Figures = dict[str, Any]
# The passes after which an eager loop is fused.
UNTIL_FUSED = 100


def timed(unit: Callable[[], Any], rounds: int, batch: int = 1, warm: int = 0) -> Figures:
    """`first` is the first two rounds together, since an eager optimizer's second step differs. `steady` is a median.

    Between the two come `warm` rounds that count in neither. Reading the last result of a round waits for the work.
    The first is kept, to check that all sides agree.
    """
    samples, results = [], []
    for _ in range(2 + warm + rounds):
        start = time.perf_counter()
        for _ in range(batch):
            result = unit()
        results.append(result.item() if result.ndim == 0 else result.flatten()[0].item())
        samples.append(time.perf_counter() - start)
    return {"first": sum(samples[:2]), "steady": statistics.median(samples[2 + warm :]) / batch, "result": results[0]}
