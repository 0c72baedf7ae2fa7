"""Warnings about what is likely to be a mistake in the user's code."""

import os
import sys
import warnings
from pathlib import Path

PACKAGE = str(Path(__file__).parent.parent) + os.sep


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called tshim, so that Python shows it once for each such line."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
