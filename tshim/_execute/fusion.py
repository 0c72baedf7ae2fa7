"""Which runs of kernels keep coming back, and when each is fused.

Runs are kept in a tree of their prefixes. On the CPU only counts decide what is fused and when, so a script gives the
same bits each time that it is run.

docs/fusion.md has the basic counts. These rules refine them:

- Inside a compiled function whose Python runs, a run is compiled and used the second time.
- A run that records gradients counts once for each backward pass, however many layers repeat it. That ends 256 runs
  after the last pass.
- On an accelerator, once one loop is being compiled, the runs between its passes are compiled the third time they come.
- If a fused loop does something new, such as evaluating, those kernels go one by one until they have a program too.
- While nearly every run is new, the thread notes only a sample of its kernels.
- Past 50,000 noted kernels, or 32,768 in programs, all runs are forgotten and learnt again.
- On the CPU, a ragged step with a product or convolution of 2¹⁹ elements is compiled only after 400 passes in its
  bucket, since it gains little.
"""

from __future__ import annotations

import collections
import functools
import os
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tshim._core.device import CPU
from tshim._core.state import state
from tshim._execute import allocator, checks
from tshim._execute.fused_programs import Program, wait_for_compiles
from tshim._execute.passing import Variants
from tshim._execute.steps import Step

if TYPE_CHECKING:
    from tshim._execute.computation import Computation

mode = os.environ.get("TSHIM_FUSE") or "auto"
if mode not in ("auto", "off", "always"):
    raise ValueError(f"TSHIM_FUSE must be auto, off or always, not {mode!r}")

# A run's compile starts, in another thread, when it has been seen this often. It is used from the second count on.
# A loop's runs can change until its 17th pass, as small tensors move to XLA, and it is to be fused by its 100th.
COMPILE_AT, FUSE_AT = 25, 80
# A compiled function's run is compiled and used as soon as it repeats.
HURRIED_AT = 2
# On an accelerator, what comes between the passes of a loop that has got so far is compiled sooner, such as a prompt
# between its tokens. It is used once it is ready, which for a short run is waited for.
EARLY_AT, SHORT = 3, 128
# Past either number everything is forgotten, and learnt again. A program counts as at least `_LEAST_FUSED` kernels.
MOST_PREFIXES, MOST_FUSED, _LEAST_FUSED = 50_000, 32_768, 64
# For so many runs after a backward pass, one that records gradients counts once, however often a step repeats it.
_RUNS_IN_A_STEP = 256
# A thread rests from the queue when, of at least so many runs and kernels, nearly all were new. Each rest in a row is
# twice as long, in kernels, up to a limit.
_SAMPLE_RUNS, _SAMPLE_KERNELS, _NEARLY_ALL = 32, 4096, 0.8
_SHORTEST_REST, _LONGEST_REST = 8192, 65_536
# A run of this many kernels is cut when its first comes again, which is how a loop that reads nothing shows.
SHORTEST_LOOP = 64
# A kernel heads a loop once it has come in new runs so many different numbers of times, and at least so often.
_DIFFERENT_COUNTS, _FEWEST_PASSES = 5, 16
# In kernels of a run, and in elements of a tensor.
_LONG, _LARGE = 16, 1 << 16
# A run with a padded product of so many elements must come so many times as often before it is compiled.
_HEAVY, _PATIENCE = 1 << 19, 16


class Prefix:
    """Some kernels in a row, and how they are wired. Inputs and results have slots, numbered as they first appear."""

    __slots__ = (
        "at_once",
        "children",
        "defers",
        "fusion",
        "length",
        "newcomers",
        "parent",
        "reads",
        "shardings",
        "size",
        "step",
    )
    step: Step

    def __init__(self, parent: Prefix | None, reads: tuple[int, ...], size: int, at_once: bool) -> None:
        # `reads` has the slots of the last kernel's operands. Its results have the last of the `size` slots.
        self.parent, self.reads, self.size = parent, reads, size
        self.length: int = 0 if parent is None else parent.length + 1
        self.children: dict[tuple[Any, ...], Prefix] = {}
        # Whether its runs are fused at first sight, and whether one has a program, so that its kernels can wait.
        self.at_once = self.defers = at_once
        # The run that ends here.
        self.fusion: Fusion | None = None
        # On a mesh, once the last kernel has run: the shardings of its operands, and those of its results.
        self.shardings: tuple[tuple[Any, ...], tuple[Any, ...]] = (), ()
        # The kernels whose first call came next, by their distance from here and their name.
        self.newcomers: dict[tuple[int, str], Variants] | None = None

    @property
    def results(self) -> range:
        return range(self.size - len(self.step.outputs), self.size)

    def extend(self, key: tuple[Any, ...], step: Step, reads: tuple[int, ...], size: int) -> Prefix:
        global _prefixes
        child, _prefixes = Prefix(self, reads, size, self.at_once), _prefixes + 1
        child.step = step
        return self.children.setdefault(key, child)

    def path(self) -> list[Prefix]:
        found, prefix = [], self
        while prefix.parent is not None:
            found.append(prefix)
            prefix = prefix.parent
        return found[::-1]


_roots: dict[Any, Prefix] = {}
_prefixes = _fused = 0
_has_loop = False


def root(key: tuple[Any, ...], at_once: bool) -> Prefix:
    """The empty prefix, for runs on one device and with one value of the settings."""
    if _prefixes > MOST_PREFIXES or _fused > MOST_FUSED:
        forget()
    key = key, at_once or mode == "always"
    return _roots.get(key) or _roots.setdefault(key, Prefix(None, (), 0, key[1]))


class _Sample(threading.local):
    """The runs that this thread has ended lately."""

    runs = kernels = new_kernels = rest = 0

    def add(self, length: int, is_new: bool) -> None:
        self.runs += 1
        self.kernels += length
        self.new_kernels += length * is_new
        if self.runs >= _SAMPLE_RUNS and self.kernels >= _SAMPLE_KERNELS:
            is_wasted = self.new_kernels > _NEARLY_ALL * self.kernels
            self.rest = min(2 * self.rest or _SHORTEST_REST, _LONGEST_REST) * is_wasted
            state.resting += self.rest
            self.runs = self.kernels = self.new_kernels = 0


_sample = _Sample()


def restart() -> None:
    """Forget all runs, and what this thread has learnt of its own. They must all have been cut."""
    wait_for_compiles()
    forget()
    vars(_sample).clear()
    state.resting, state.run, state.backward_passes, state.compiled_at = 0, None, 0, -1


def forget() -> None:
    global _prefixes, _fused, _has_loop
    _roots.clear()
    _prefixes, _fused, _has_loop = 0, 0, False


class Fusion:
    """What is known of one whole run: how often it has come, which of its results were still held, and its program."""

    def __init__(self, end: Prefix) -> None:
        self.end, self.count, self.held = end, 0, frozenset[int]()
        # The offsets of the views that it reads, with None for those that have varied. The others become constants.
        self.offsets: list[int | None] = []
        self.program: Program | None = None
        self.in_use = False
        self.cut_by = ""
        # Why it is to run kernel by kernel for good, if it is.
        self.obstacle: str | None = None
        self._counted_in = -1
        kernels = [prefix.step.computation for prefix in end.path()] if end.length >= SHORTEST_LOOP else []
        self.is_loop_body = bool(kernels) and kernels[0].heads_loop
        _find_loop_head(kernels)

    @functools.cached_property
    def patience(self) -> int:
        """On the CPU, fusing large products gains little, and with padded ones that is shared among the buckets."""
        steps = [prefix.step for prefix in self.end.path()] if self.end.step.computation.device is CPU else []
        padded = (step for step in steps if step.computation.precision and not step.computation.has_true_sizes)
        return _PATIENCE if any(step.largest >= _HEAVY for step in padded) else 1

    def note(self, held: frozenset[int], offsets: list[int], reason: str, is_hurried: bool) -> Program | None:
        """Count an end of this run, with these slots still held. Gives the program, if that is in use and will do."""
        program, at_once = self.program, self.end.at_once
        if not at_once:
            _sample.add(self.end.length, not self.count)
            state.long_runs += self.end.length >= _LONG
        if program is not None and self.in_use:
            if program.serves(held, offsets):
                self.count += 1
                return program
            self._learn(held, offsets)
            program.misses += 1
            if program.misses < COMPILE_AT and not at_once:
                return None
            self.program, self.in_use, self.count = None, False, 1
        if self.obstacle is not None or not (at_once or is_hurried or self._counts() or self.is_loop_body):
            return None
        self._learn(held, offsets)
        self.count += 1
        if self.count in (2, COMPILE_AT) or at_once:
            operator_name, line = checks.caller()
            self.cut_by = f"{reason}{f', in `{operator_name}`' if operator_name else ''}, at {line}"
        is_early = _has_loop and self.count >= EARLY_AT and self.end.step.computation.device is not CPU
        is_due = at_once or (is_hurried and self.count >= HURRIED_AT)
        if self.program is None:
            is_common = self.count >= COMPILE_AT and self.count >= COMPILE_AT * self.patience
            if is_due or is_common or (is_early and 2 * _fused < MOST_FUSED):
                self._compile(held)
            is_early = False
        if self.program is not None:
            is_quick = self.end.length <= SHORT or self.program.compiled.done()
            if (
                is_due
                or self.count >= FUSE_AT + COMPILE_AT * (self.patience - 1)
                or (is_early and self.program.is_early and is_quick)
            ):
                self._switch(self.program)
        return self.program if at_once else None

    def describe(self) -> str:
        first, *rest = [prefix.step.computation.name for prefix in self.end.path()]
        kernels = f"{1 + len(rest)} kernels from `{first}` to `{rest[-1]}`" if rest else f"`{first}` alone"
        status = "fused" if self.in_use else f"not fused, because {self.obstacle}" if self.obstacle else "not fused yet"
        return f"{kernels}, {self.count} times: {status}. The cut: {self.cut_by}"

    def _learn(self, held: frozenset[int], offsets: list[int]) -> None:
        known = self.offsets if self.count else [None] * len(offsets) if self.end.at_once else offsets
        self.held, self.offsets = self.held | held, [a if a == b else None for a, b in zip(known, offsets, strict=True)]

    def _counts(self) -> bool:
        state.runs_since_backward += 1
        in_a_step = state.runs_since_backward <= _RUNS_IN_A_STEP and (state.has_recorded or state.backward_pass)
        state.has_recorded = False
        seen, self._counted_in = self._counted_in, state.backward_passes
        return not (in_a_step and seen == self._counted_in != 0)

    def _compile(self, now_held: frozenset[int]) -> None:
        global _fused, _has_loop
        path = self.end.path()
        kept = _needed(path, self.held)
        if sum(self.end.at_once or p.step.computation.host is not True or bool(p.shardings[1]) for p in path) < 2:
            self.obstacle = "it has too few kernels to gain anything"
        elif 2 * sum(prefix.step.largest >= _LARGE for prefix in set(path) - set(kept)) > len(path):
            self.obstacle = "most of its results are never used, and XLA would leave out work that is being timed"
        else:
            self.program = Program(path, kept, self.held, now_held, self.offsets)
            self.program.is_early = self.count < COMPILE_AT
            _fused, _has_loop = _fused + max(len(path), _LEAST_FUSED), _has_loop or not self.program.is_early

    def _switch(self, program: Program) -> None:
        if (error := program.compiled.exception()) is not None:
            self.program, self.obstacle = None, f"compiling it raised {error!r:.200}"
            return
        if not self.end.at_once:
            allocator.make_room_for_programs()
        for prefix in self.end.path():
            prefix.defers = True
        self.in_use = True


def _find_loop_head(kernels: Sequence[Computation]) -> None:
    """A loop inside a run, whose count of passes keeps changing, makes each run new. Runs are then cut at its head."""
    counts = collections.Counter(kernels)
    for kernel, count in counts.items():
        if count >= _FEWEST_PASSES:
            kernel.repeats_seen |= {count}
    heads = [kernel for kernel in reversed(counts) if len(kernel.repeats_seen) >= _DIFFERENT_COUNTS]
    if heads:
        min(heads, key=counts.__getitem__).heads_loop = True
        for kernel in counts:
            kernel.repeats_seen = frozenset()


def _needed(path: Sequence[Prefix], held: frozenset[int]) -> list[Prefix]:
    """The kernels that a held result depends on, and those with checks that go by a flag."""
    wanted, found = set(held), []
    for prefix in reversed(path):
        if not wanted.isdisjoint(prefix.results) or (prefix.step.flagged and prefix.step.computation.sites):
            wanted.update(prefix.reads)
            found.append(prefix)
    return found[::-1]


def fusions() -> Iterator[Fusion]:
    """Every run that has ended since the tree was last forgotten."""
    waiting = list(_roots.values())
    while waiting:
        prefix = waiting.pop()
        waiting += prefix.children.values()
        if prefix.fusion is not None:
            yield prefix.fusion
