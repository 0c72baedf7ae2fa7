"""A report on how a function is compiled, and on what is fused without that."""

import dataclasses
from collections.abc import Callable
from typing import Any

from tshim._capture.compile.calls import Arguments
from tshim._capture.compile.compiled import Obstacle, Options
from tshim._core.state import Untraceable
from tshim._execute import fusion
from tshim.compiler._wrappers import new_compiled, unwrapped

_MOST_RUNS = 32


@dataclasses.dataclass
class Explanation:
    """Print it. `obstacle` is why the function's Python runs on every call, and `history` why it has been traced.

    `runs` describes the runs of eager kernels that have come more than once in this process, largest first.
    """

    reads: list[str]
    writes: list[str]
    rebinds: list[str]
    history: list[str]
    obstacle: str | None
    stablehlo: str | None
    compiler_options: dict[str, Any] = dataclasses.field(default_factory=dict)
    runs: list[str] = dataclasses.field(default_factory=lambda: _runs())

    def __str__(self) -> str:
        lists = {"Reads": self.reads, "Writes": self.writes, "Rebinds": self.rebinds, "Earlier calls": self.history}
        lists["Compiler options"] = [f"{name}={value}" for name, value in self.compiler_options.items()]
        lists["Runs of eager kernels"] = self.runs
        parts = ["\n  ".join([f"{title}:", *items]) for title, items in lists.items() if items]
        ending = self.obstacle or (self.stablehlo and f"StableHLO:\n{self.stablehlo}")
        return "\n".join([*parts, ending] if ending else parts) or "No run of eager kernels has come twice."


def _runs() -> list[str]:
    recurring = [each for each in fusion.fusions() if each.count > 1]
    recurring.sort(key=lambda each: -each.count * each.end.length)
    return [each.describe() for each in recurring[:_MOST_RUNS]]


def explain(function: Callable[..., Any] | None = None, /, *args: Any, **kwargs: Any) -> Explanation:
    """Trace a function or module, compiled or not, for these arguments. It is not run, so no state changes.

    Without a function, the report has only the runs of eager kernels: which are fused, and what cuts each.
    """
    if function is None:
        return Explanation([], [], [], [], None, None)
    function, earlier = unwrapped(function)
    history, autotune = ([], False) if earlier is None else (list(earlier.history), earlier.options.autotune)
    compiled = new_compiled(function, Options(autotune=autotune))
    try:
        program, call = compiled.compile(Arguments(function, compiled.watched, args, kwargs))
    except Obstacle as obstacle:
        if not isinstance(obstacle.cause, Untraceable):
            raise obstacle.cause from None
        return Explanation([], [], [], history, str(obstacle), None)
    report = Explanation(
        *program.summary(call), history, earlier.given_up() if earlier else None, program.stablehlo(), program.options()
    )
    program.prepared.undo()
    return report
