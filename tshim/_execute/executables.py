"""Jitted functions, counted and kept to a bounded number."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax

from tshim._core import backends, faults, numerics, writing
from tshim._core.backends import SIMULATED
from tshim._core.counts import counts
from tshim._core.device import CPU, device, to_jax
from tshim._core.numerics import Product
from tshim._core.state import forbid_skipping, state
from tshim._execute import allocator, capacity, constants, disk_cache, equations, lowering, options

# An executable holds about 12 memory maps, and Linux allows a process 65,530 maps.
limit = int(os.environ.get("TSHIM_MAX_KERNELS") or 1024)
# The most memory that they may hold together. XLA does not say how much one does, so that is estimated from its length.
most_bytes = int(float(os.environ.get("TSHIM_KERNELS_MB") or 2048) * 2**20)
_BYTES_EACH, _BYTES_IF_JITTED, _BYTES_PER_EQUATION = 400_000, 1_700_000, 8_000
# After a program of so many equations, the memory that the compiler has freed is worth giving back.
_LONG = 1000
# `pauses.cut`, once a trace has paused. Until then no program needs to be searched.
cut: Callable[..., Any] | None = None
# Each is called with an executable and its operands, before that is compiled.
observers: list[Callable[[Executable, Sequence[Any]], None]] = []


class _Compiles(NamedTuple):
    kernels_compiled: int
    compile_seconds: float
    kernels_cached: int


class Stats(_Compiles):
    """What this process has compiled, as a tuple of three. An executable loaded from the disk cache counts too.

    The attributes `programs_run` and `waits` count calls of XLA programs, and waits of the host for an accelerator.
    `fused_runs` counts the calls among those that were a run of kernels, and `fused_kernels` the kernels in them.
    """

    programs_run: int
    waits: int
    fused_runs: int
    fused_kernels: int

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | vars(self)

    def __repr__(self) -> str:
        return f"Stats({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"


_loaded: collections.deque[Executable] = collections.deque()
_lock = threading.Lock()
_count, _seconds, _bytes = 0, 0.0, 0
_is_forked = _had_started = False
_FORKED = (
    "this process was forked after JAX had started, and XLA cannot run without the threads that stayed behind. Start "
    "it with torch.multiprocessing, or with multiprocessing.get_context('spawn'), or fork before the first operator, "
    "query of a device or call of JAX."
)


def stats() -> Stats:
    """How many XLA programs were compiled, the seconds that took, and how many are held in memory now."""
    forbid_skipping("it reads tshim's counts")
    found = Stats(_count, _seconds, len(_loaded))
    vars(found).update({name: getattr(counts, name) for name in Stats.__annotations__})
    return found


@contextlib.contextmanager
def tracing_settings() -> Iterator[None]:
    """The JAX settings that kernels are written for, whatever the user has chosen for their own code."""
    with jax.enable_x64(True), jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


@contextlib.contextmanager
def tracing_for(place: device, product: Product | None = None) -> Iterator[None]:
    """Make `place` the target of the kernels that are traced, with the precision that is set for this product."""
    outer, state.target, precisions = state.target, place, place.policy.precisions
    try:
        allowed = "ieee" if product is None else getattr(numerics.current, product)
        with jax.default_matmul_precision(None if precisions is None else precisions[allowed]):
            yield
    finally:
        state.target = outer


def is_wide() -> bool:
    """Whether JAX has 64-bit dtypes here."""
    return bool(jax.dtypes.canonicalize_dtype(float) == "float64")


def jax_placement(place: device) -> Any:
    """The JAX device to run on, or None where JAX has no other."""
    return None if place is CPU and [to_jax(CPU)] == jax.devices() else to_jax(place)


def _in_settings(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """A new function each time. JAX keys its caches weakly on it, so dropping it frees everything."""

    def traced(*arguments: Any) -> Any:
        with tracing_settings():
            return function(*arguments)

    traced.__name__ = traced.__qualname__ = name
    return traced


def stablehlo(function: Callable[..., Any], name: str, place: device, operands: Sequence[Any]) -> str:
    """A program's text for the platform of `place`, simulated or not. The operands may be abstract."""
    with jax.enable_x64(True):
        types = [each if isinstance(each, jax.core.ShapedArray) else jax.typeof(each) for each in operands]
        traced = jax.jit(_in_settings(function, name)).trace(*types)
        # The GPUs that `cuda` stands for may be AMD's, which JAX lowers for by default.
        return str(traced.lower(lowering_platforms=(place.policy.platform,) if SIMULATED else None).as_text())


class _Program:
    """A jitted function keeps its MLIR, which is six times the size of the rest. So `jitted` is one that has not run.

    It takes over if `compiled` refuses other operands. `plain` is only ever traced.
    """

    __slots__ = ("jitted", "plain", "run")

    def __init__(self, plain: Any, jitted: Any, compiled: Any = None) -> None:
        self.plain, self.jitted, self.run = plain, jitted, compiled or jitted

    def __call__(self, operands: Sequence[Any]) -> Any:
        try:
            return (run := self.run)(*operands)
        except (TypeError, ValueError):
            if run is self.jitted:
                raise
        self.run = self.jitted
        return self.jitted(*operands)


class Executable:
    """One XLA program. It is compiled on its first call, and again if it was dropped to make room.

    On an accelerator it is compiled once for each value of the settings that it depends on: determinism, and the
    precision of its `products`. It `allocates` this many bytes, which with None are asked of XLA. On a mesh its results
    have these `shardings`, or else those that XLA chooses. With `lowers` its function has yet to pass `lowering`.

    Threads that need it while it is being compiled wait for that, but never for another thread's run of it.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        place: device,
        donated: Sequence[int] = (),
        largest: int | None = None,
        *,
        products: Sequence[Product] = (),
        allocates: int | None = 0,
        autotune: bool = False,
        shardings: list[Any] | None = None,
        keeps_barriers: bool = False,
        lowers: bool = False,
    ) -> None:
        self.name, self.function, self.donated, self.place = name, function, tuple(donated), place
        self.largest, self.products, self.allocates, self.autotune = largest, products, allocates, autotune
        self.target: Any = None
        self._placed: dict[str, Any] = {} if shardings is None else {"out_shardings": shardings}
        self.used, self.keeps_barriers, self.lowers = False, keeps_barriers, lowers
        self._compiling = threading.RLock()
        self.drop()

    def drop(self) -> None:
        self._by_settings: dict[tuple[Any, ...], Any] = {}
        self.bytes = 0
        # The settings of the last call, and the program for them.
        self._latest: tuple[numerics.Numerics | None, Any] = None, None

    def __call__(self, operands: Sequence[Any]) -> Any:
        settings, program = self._latest
        if settings is not numerics.current:
            program = self.prepare(operands)
        self.used = True
        counts.programs_run += 1
        try:
            with jax.enable_x64(True):
                if self.target is None and self.allocates is not None and self.allocates < capacity.asked_from:
                    return program(operands)
                with self._on_target():
                    self._admit()
                    results = program(operands)
                    # An accelerator runs its programs in order, and allocates at their launch. XLA's CPU does neither.
                    return jax.block_until_ready(results) if SIMULATED and self.place is not CPU else results
        except jax.errors.JaxRuntimeError as error:
            self._raise_if_out_of_memory(error)
            raise

    def _raise_if_out_of_memory(self, error: Exception) -> None:
        if "RESOURCE_EXHAUSTED" in str(error):
            raise faults.out_of_memory(self.place, f"In {self.name}: {error}") from None

    def _on_target(self) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext() if self.target is None else jax.default_device(self.target)

    def _admit(self) -> None:
        if self.allocates is not None and self.allocates >= capacity.asked_from:
            capacity.admit(self.place, self.allocates, self.name)

    def trace(self, types: Sequence[Any]) -> Any:
        """The closed jaxpr, not lowered, for operands of these types. JAX has it if the program has run with them."""
        settings, program = self._latest
        jitted = program.plain if settings is not None and settings[:-1] == numerics.current[:-1] else self._plain()
        self.target = jax_placement(self.place)
        with jax.enable_x64(True), self._on_target():
            return jitted.trace(*types).jaxpr

    def options(self) -> dict[str, Any]:
        return options.for_program(
            self.place, self.largest, self.autotune, self._is_deterministic(), self.keeps_barriers
        )

    def stablehlo(self, operands: Sequence[Any]) -> str:
        return stablehlo(self.function, self.name, self.place, operands)

    def _is_deterministic(self) -> bool:
        settings = numerics.current
        return settings.deterministic or (settings.cudnn_deterministic and not {"matmul"}.issuperset(self.products))

    def prepare(self, operands: Sequence[Any]) -> Any:
        """The program for the present settings, compiled for these operands, which may be abstract."""
        if _is_forked:
            raise RuntimeError(_FORKED)
        settings, precisions = numerics.current, self.place.policy.precisions
        key: tuple[Any, ...] = ()
        if precisions is not None:
            key = self._is_deterministic(), *(precisions[getattr(settings, product)] for product in self.products)
        if (program := self._by_settings.get(key)) is None:
            # A trace may need `writing.lock`, so the holder of that compiles for itself rather than wait for one.
            with contextlib.nullcontext() if writing.lock._is_owned() else self._compiling:  # type: ignore[attr-defined]
                program = self._by_settings.get(key) or self._compile(key, operands)
        with _lock:
            if key in self._by_settings:  # or it was dropped at once, and must hold no program that is not counted
                self._latest = settings, program
        return program

    def _compile(self, key: tuple[Any, ...], operands: Sequence[Any]) -> _Program:
        """Compile without running, since a program may call Python or wait for other processes."""
        global _count, _seconds, _bytes
        start = time.perf_counter()
        disk_cache.before_compile()
        for observer in observers:
            observer(self, operands)
        self.target = jax_placement(self.place)
        self._admit()  # XLA's autotuning would otherwise be the first to run out of memory
        try:
            with jax.enable_x64(True), self._on_target():
                program, compiled, length = self._built(operands)
        except jax.errors.JaxRuntimeError as error:
            self._raise_if_out_of_memory(error)
            raise
        if self.allocates is None:
            sizes = compiled and compiled.memory_analysis()
            made = sizes.output_size_in_bytes + sizes.temp_size_in_bytes - sizes.alias_size_in_bytes if sizes else 0
            self.allocates = int(made)
        if length >= _LONG:
            allocator.make_room_for_programs()
        held = (_BYTES_EACH if program.run is compiled else _BYTES_IF_JITTED) + _BYTES_PER_EQUATION * length
        with _lock:
            self.bytes, _bytes = self.bytes + held, _bytes + held
            if not self._by_settings:
                _loaded.append(self)
            program, self.used = self._by_settings.setdefault(key, program), True
            _count, _seconds = _count + 1, _seconds + time.perf_counter() - start
            _evict(limit)
        return program

    def _built(self, operands: Sequence[Any]) -> tuple[_Program, Any, int]:
        """The program, what JAX compiled for these operands, and its number of equations."""
        function, plain, place = self.function, self._plain(), self.place
        if self.lowers:
            self.keeps_barriers |= lowering.applies(plain.trace(*operands).jaxpr.jaxpr, place)
            function = lambda *given: lowering.evaluate(plain.trace(*given).jaxpr, given, place)  # noqa: E731
        chosen = self.options()
        jit = functools.partial(jax.jit, donate_argnums=self.donated, compiler_options=chosen, **self._placed)
        jitted = jit(_in_settings(function, self.name))
        if cut is not None and self.largest is None and (pieces := cut(jitted, operands, chosen)) is not jitted:
            return _Program(plain, pieces), None, 0  # they are compiled as they run
        traced = jitted.trace(*operands)
        compiled, length = traced.lower().compile(), sum(1 for _ in equations.nested(traced.jaxpr))
        # A program that was compiled for a mesh would move other operands there.
        if self._placed or any(map(_is_placed, operands)):
            return _Program(plain, jitted), compiled, length
        return _Program(plain, jit(_in_settings(function, self.name)), compiled), compiled, length

    def _plain(self) -> Any:
        return jax.jit(_in_settings(self.function, self.name))


def _is_placed(operand: Any) -> bool:
    return bool(operand.committed if isinstance(operand, jax.Array) else getattr(operand, "sharding", None))


warnings.filterwarnings("ignore", "Some donated buffers were not usable", module=r"jax\..*|tshim\..*", append=True)


def _evict(room: int) -> None:
    """Second-chance eviction: marking a use costs one store, where true LRU order would cost a dict update."""
    global _bytes
    while len(_loaded) > room or (_bytes > most_bytes and len(_loaded) > 1):
        oldest = _loaded.popleft()
        if oldest.used:
            oldest.used = False
            _loaded.append(oldest)
        else:
            _bytes -= oldest.bytes
            oldest.drop()


def flush() -> None:
    """Drop every executable, and the arrays that are kept for them."""
    faults.wait_for_checks()
    with _lock:
        _evict(0)
    constants.forget()
    faults.FLAGS.clear()


def _finish_before_fork() -> None:
    """A child can read an array only if it was complete."""
    global _had_started
    with writing.lock:
        _had_started = _is_forked or backends.have_started()
        for array in jax.live_arrays("cpu") if _had_started and not _is_forked else ():
            with contextlib.suppress(RuntimeError):  # its own reader hears of a failure
                array.block_until_ready()


def _refuse_programs() -> None:
    global _is_forked
    _is_forked = _had_started
    for executable in _loaded:
        executable._latest = None, None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_finish_before_fork, after_in_child=_refuse_programs)
