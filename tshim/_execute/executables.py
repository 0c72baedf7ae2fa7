"""Jitted functions, counted and kept to a bounded number."""

from __future__ import annotations

import collections
import contextlib
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend.core import jaxprs_in_params

from tshim._core import backends, faults, numerics, writing
from tshim._core.backends import SIMULATED
from tshim._core.counts import counts
from tshim._core.device import CPU, device, to_jax
from tshim._core.numerics import Product
from tshim._core.state import forbid_skipping, state
from tshim._execute import capacity, constants, disk_cache, lowering, options

# An executable holds about 1.7 MB and 12 memory maps, and Linux allows a process 65,530 maps.
limit = int(os.environ.get("TSHIM_MAX_KERNELS") or 1024)
# The most memory that they may hold together. XLA does not say how much one does, so that is estimated from its length.
most_bytes = int(float(os.environ.get("TSHIM_KERNELS_MB") or 2048) * 2**20)
_BYTES_EACH, _BYTES_PER_EQUATION = 1_700_000, 8_000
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
        # The settings of the last call, and the jitted function for them.
        self._latest: tuple[numerics.Numerics | None, Any] = None, None

    def __call__(self, operands: Sequence[Any]) -> Any:
        settings, jitted = self._latest
        if settings is not numerics.current:
            jitted = self.prepare(operands)
        self.used = True
        counts.programs_run += 1
        try:
            with jax.enable_x64(True):
                if self.target is None and self.allocates is not None and self.allocates < capacity.asked_from:
                    return jitted(*operands)
                with self._on_target():
                    self._admit()
                    results = jitted(*operands)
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
        settings, jitted = self._latest
        if settings is None or settings[:-1] != numerics.current[:-1]:
            jitted = jax.jit(_in_settings(self.function, self.name))
        jitted = getattr(jitted, "before_lowering", jitted)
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
        """The jitted function for the present settings, compiled for these operands, which may be abstract."""
        if _is_forked:
            raise RuntimeError(_FORKED)
        settings, precisions = numerics.current, self.place.policy.precisions
        key: tuple[Any, ...] = ()
        if precisions is not None:
            key = self._is_deterministic(), *(precisions[getattr(settings, product)] for product in self.products)
        if (jitted := self._by_settings.get(key)) is None:
            # A trace may need `writing.lock`, so the holder of that compiles for itself rather than wait for one.
            with contextlib.nullcontext() if writing.lock._is_owned() else self._compiling:  # type: ignore[attr-defined]
                jitted = self._by_settings.get(key) or self._compile(key, operands)
        with _lock:
            if key in self._by_settings:  # or it was dropped at once, and must hold no program that is not counted
                self._latest = settings, jitted
        return jitted

    def _jitted(self, function: Callable[..., Any]) -> Any:
        function = _in_settings(function, self.name)
        return jax.jit(function, donate_argnums=self.donated, compiler_options=self.options(), **self._placed)

    def _lowered(self, plain: Any) -> Any:
        def function(*operands: Any) -> list[Any]:
            return lowering.evaluate(plain.trace(*operands).jaxpr, operands, self.place)

        self.keeps_barriers = True
        jitted = self._jitted(function)
        jitted.before_lowering = plain
        return jitted

    def _compile(self, key: tuple[Any, ...], operands: Sequence[Any]) -> Any:
        """Compile without running, since a program may call Python or wait for other processes."""
        global _count, _seconds, _bytes
        start = time.perf_counter()
        disk_cache.before_compile()
        for observer in observers:
            observer(self, operands)
        chosen, jitted = self.options(), self._jitted(self.function)
        self.target = jax_placement(self.place)
        self._admit()  # XLA's autotuning would otherwise be the first to run out of memory
        try:
            with jax.enable_x64(True), self._on_target():
                if cut is not None and self.largest is None:
                    jitted = cut(jitted, operands, chosen)
                # JAX keeps what is compiled here for the call. A program that is cut compiles its pieces as it runs.
                traced = jitted.trace(*operands) if hasattr(jitted, "trace") else None
                if self.lowers and traced and lowering.applies(traced.jaxpr.jaxpr, self.place):
                    jitted = self._lowered(jitted)
                    traced = jitted.trace(*operands)
                compiled = traced and traced.lower().compile()
        except jax.errors.JaxRuntimeError as error:
            self._raise_if_out_of_memory(error)
            raise
        if self.allocates is None:
            sizes = compiled and compiled.memory_analysis()
            made = sizes.output_size_in_bytes + sizes.temp_size_in_bytes - sizes.alias_size_in_bytes if sizes else 0
            self.allocates = int(made)
        held = _BYTES_EACH + _BYTES_PER_EQUATION * (_length(traced.jaxpr) if traced else 0)
        with _lock:
            self.bytes, _bytes = self.bytes + held, _bytes + held
            if not self._by_settings:
                _loaded.append(self)
            jitted, self.used = self._by_settings.setdefault(key, jitted), True
            _count, _seconds = _count + 1, _seconds + time.perf_counter() - start
            _evict(limit)
        return jitted


warnings.filterwarnings("ignore", "Some donated buffers were not usable", module=r"jax\..*|tshim\..*", append=True)


def _length(jaxpr: Any) -> int:
    return sum(1 + sum(map(_length, jaxprs_in_params(equation.params))) for equation in jaxpr.eqns)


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
