"""Finding the step of a backward pass that first makes a NaN, and the line that recorded it."""

import traceback
import warnings
from typing import Any

from tshim._core.mistakes import PACKAGE

# For the whole process, as in PyTorch.
enabled = False
checks_nan = True


def origin() -> str:
    frames = [frame for frame in traceback.extract_stack() if not frame.filename.startswith(PACKAGE)]
    return "".join(traceback.format_list(frames))


def apply(node: Any, step: Any, grads: Any, needed: tuple[bool, ...]) -> Any:
    try:
        results = step(grads, needed)
        for number, result in enumerate(results):
            if checks_nan and result is not None and result.isnan().any():
                raise RuntimeError(f"Function '{node.name()}' returned nan values in its {number}th output.")
    except Exception:
        where = node.origin or "  (unknown: turn anomaly detection on for the forward pass too)"
        warnings.warn(f"Error detected in {node.name()}, which was recorded at:\n{where}", stacklevel=2)
        raise
    return results
