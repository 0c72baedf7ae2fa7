"""Lowers the programs that a check runs on a simulated accelerator for the real platform, and reads the result.

JAX lowers float64 and complex128 for every platform. But a TPU has no complex128 and emulates float64, and most GPUs
run it at a small fraction of float32's speed, so a call that asks for neither must not compute in them.
"""

import contextlib
import importlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from conformance import compare, store
from conformance.store import Record

_WIDE_DTYPES = ("float64", "complex128")
# A float64 with no dimensions is allowed, since that is how a Python number arrives.
_WIDE_TYPE = re.compile(r"tensor<(?:(?:[\d?]+x)*complex<f64>|(?:[\d?]+x)+f64)>")
# XLA folds the conversion of a constant, which is how JAX's own rules bring in their tables. Any other use still shows.
_FOLDED = re.compile(r"= stablehlo\.(?:constant |convert %cst).*xf64>.*")
_NUMBERS = re.compile(r"%arg0: tensor<\d+xf64>|stablehlo\.slice %arg0 .*|\(tensor<1xf64>\) -> tensor<f64>")


def wide_type_in(stablehlo: str) -> str | None:
    """The first type in a program's text that is complex128, or an array of float64."""
    found = _WIDE_TYPE.search(_FOLDED.sub("", stablehlo) if "f64>" in stablehlo else "")
    return found and found[0]


def _without_numbers(stablehlo: str, name: str) -> str:
    """A fused program takes its kernels' Python floats as its first argument, and slices that into numbers."""
    return _NUMBERS.sub("", stablehlo) if name == "fused" else stablehlo


def asks_for_double(case: Record) -> bool:
    """Whether the call has an operand, a `dtype` or a result of float64 or complex128."""
    nodes = list(store.records_in([case["inputs"], case["outcome"]]))
    # The suite holds the scale of a tensor that is quantized as a whole in a float64, but it is a Python number.
    numbers = {id(node["scales"]) for node in nodes if "scales" in node and not node["scales"]["shape"]}
    return any(
        node.get(key) in _WIDE_DTYPES for node in nodes if id(node) not in numbers for key in ("dtype", "constant")
    )


@contextlib.contextmanager
def lowering_programs(case: Record) -> Iterator[list[compare.Mismatch]]:
    """Collects what is wrong with the programs that first run inside the context."""
    executables = importlib.import_module("tshim._execute.executables")
    faults: list[compare.Mismatch] = []
    suspect = False

    def lower(executable: Any, operands: Sequence[Any]) -> None:
        nonlocal suspect
        platform = executable.place.policy.platform
        if platform == "cpu":
            return
        try:
            wide = wide_type_in(_without_numbers(executable.stablehlo(operands), executable.name))
        except Exception as error:
            suspect = True
            detail = f"{executable.name} has no lowering for {platform}: {compare.first_line(error)}"
            faults.append(compare.Mismatch(compare.UNLOWERED, detail))
            return
        suspect = suspect or wide is not None
        if wide is not None and not asks_for_double(case):
            faults.append(compare.Mismatch(compare.WIDENED, f"{executable.name} has a {wide} on {platform}"))

    executables.observers.append(lower)
    try:
        yield faults
    finally:
        executables.observers.remove(lower)
        if suspect:
            # A program is seen only before its first run. A later check that uses this one must see it too.
            executables.flush()
