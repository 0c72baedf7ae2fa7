"""Timing statements, and comparing the times in tables."""

from tshim._compat.placeholders import declare
from tshim.utils.benchmark._compare import Compare
from tshim.utils.benchmark._measurement import Measurement, TaskSpec, select_unit, trim_sigfig
from tshim.utils.benchmark._timer import Language, Timer, set_torch_threads, timer

__all__ = [
    "Compare",
    "Language",
    "Measurement",
    "TaskSpec",
    "Timer",
    "select_unit",
    "set_torch_threads",
    "timer",
    "trim_sigfig",
]

declare(__name__, "", {"": "CallgrindStats FunctionCounts FuzzedParameter FuzzedTensor Fuzzer ParameterAlias"})
