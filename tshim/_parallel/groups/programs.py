"""XLA programs that hold collectives.

Each process traces and compiles a program of its own, and JAX 0.10 lets those differ as long as their collectives
match. A token runs through them all, so that XLA neither reorders one nor drops it as unused.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tshim._core import numerics
from tshim._core.counts import counts
from tshim._core.device import CPU, device
from tshim._execute import disk_cache, options
from tshim._execute.executables import tracing_settings
from tshim._parallel.groups.service import uncommitted

AXIS = "rank"
# Each takes a vector, or a matrix with one row for each rank.
_COLLECTIVES: dict[str, Callable[[Any], Any]] = {
    "sum": lambda vector: lax.psum(vector, AXIS),
    "gather": lambda vector: lax.all_gather(vector, AXIS),
    "swap": lambda rows: lax.all_to_all(rows, AXIS, 0, 0, tiled=True),
    "sum_rows": lambda rows: lax.psum_scatter(rows, AXIS),
}
# Gloo would give up after half an hour. The caller has a limit of its own, which may be longer.
_OPTIONS: dict[str, Any] = {"xla_cpu_collective_timeout_seconds": 2**20}
# The ranks would share the tuning of GPU kernels, and wait for ever for one that has its program on disk already.
_GPU_OPTIONS = _OPTIONS | {"xla_gpu_shard_autotuning": False}
_building, _compiling = threading.local(), threading.RLock()


def bucket(count: int) -> int:
    """The length at which a vector travels. Few lengths need few programs, and this adds an eighth at most."""
    step = 1 << max(6, count.bit_length() - 4)
    return max(step, -(-count // step) * step)


def _result_shape(shape: tuple[int, ...], kind: str, size: int) -> tuple[int, ...]:
    return (size, shape[-1]) if kind in ("gather", "swap") else shape[-1:]


class _Collective(Primitive):
    """Stands for a collective in a jaxpr, and becomes XLA's own when a `Collective` evaluates that."""

    def bind(self, *args: Any, **params: Any) -> Any:
        token = getattr(_building, "token", None)
        if token is None:
            return super().bind(*args, **params)
        (array,) = args
        count = array.shape[-1]
        widths = [(0, 0, 0)] * (array.ndim - 1) + [(0, bucket(count) + 1 - count, 0)]
        result = _COLLECTIVES[params["kind"]](lax.pad(array, token.astype(array.dtype), widths))
        _building.token = result.ravel()[-1] != 0
        return result[..., :count]


class _Rank(Primitive):
    """This process's number, as a value rather than a constant, so that the ranks' programs are equal."""

    def bind(self, *args: Any, **params: Any) -> Any:
        return super().bind() if getattr(_building, "token", None) is None else lax.axis_index(AXIS)


def _outside_a_program(*args: Any, **params: Any) -> Any:
    raise NotImplementedError(
        "a collective can run eagerly or under torch.compile, but not inside cond, scan, export or a JAX transform"
    )


collective = _Collective("tshim_collective")
collective.def_abstract_eval(
    lambda array, *, kind, size: jax.core.ShapedArray(_result_shape(array.shape, kind, size), array.dtype)
)
collective.def_impl(_outside_a_program)
mlir.register_lowering(collective, _outside_a_program)
rank = _Rank("tshim_rank")
rank.def_abstract_eval(lambda: jax.core.ShapedArray((), np.int32))
mlir.register_lowering(rank, _outside_a_program)


@contextlib.contextmanager
def _without_locations() -> Iterator[None]:
    """Source lines are part of a program's fingerprint, and one from the disk cache has those of an earlier caller."""
    option = "jax_traceback_in_locations_limit"
    with _compiling:
        limit = jax.config.values[option]
        jax.config.update(option, 0)
        try:
            yield
        finally:
            jax.config.update(option, limit)


class Collective:
    """`function` with this process's own arrays, on its device of `mesh`, which is `place`.

    JAX is told that operands and results are replicated, which makes it pass them through as they are. JAX 0.12
    matches collectives by a program's fingerprint and by how often the process has run it, so the communicator's
    `serial` is put in the program, to keep the counts of two communicators apart.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Sequence[Any]],
        mesh: Mesh,
        place: device,
        serial: int,
        autotune: bool = False,
        keeps_barriers: bool = False,
    ) -> None:
        def local(*operands: Any) -> list[Any]:
            with tracing_settings():
                closed = jax.make_jaxpr(function)(*operands)
            # Always False, but XLA cannot tell, nor take the operands of a collective to be the same on all ranks.
            _building.token = lax.axis_index(AXIS) == mesh.size + serial
            try:
                with tracing_settings():
                    return [
                        *map(jnp.asarray, jax.core.eval_jaxpr(closed.jaxpr, closed.consts, *operands)),
                        _building.token,
                    ]
            finally:
                _building.token = None

        local.__name__ = local.__qualname__ = name
        whole = PartitionSpec()
        self.function = jax.shard_map(local, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
        self._sharding, self._place = NamedSharding(mesh, whole), place
        self._compiled: Any = None
        self._autotune, self._keeps_barriers = autotune, keeps_barriers

    def options(self) -> dict[str, Any]:
        if self._place is CPU:
            return _OPTIONS
        return _GPU_OPTIONS | options.for_program(
            self._place, None, self._autotune, numerics.current.deterministic, self._keeps_barriers
        )

    def _operand(self, array: Any) -> Any:
        if self._place is CPU:
            # The mesh has a client of its own. NumPy's views carry arrays between that and JAX's, without a copy.
            return np.asarray(array)
        own = jax.device_put(array, *self._sharding.addressable_devices)
        return jax.make_array_from_single_device_arrays(array.shape, self._sharding, [own])

    def _result(self, array: Any) -> Any:
        """Waits for the program, so that a failure is seen here."""
        own = array.addressable_data(0)
        return np.asarray(own) if self._place is CPU else uncommitted(own.block_until_ready())

    def prepare(self, operands: Sequence[Any]) -> Callable[[], list[Any]]:
        """Compile in this thread if need be. The run that is returned may wait for other processes in another."""
        with jax.enable_x64(True):
            arrays = [self._operand(operand) if isinstance(operand, jax.Array) else operand for operand in operands]
        if self._compiled is None:
            disk_cache.before_compile()
            with jax.enable_x64(True), _without_locations():
                jitted = jax.jit(
                    self.function,
                    in_shardings=self._sharding,
                    out_shardings=self._sharding,
                )
                self._compiled = jitted.lower(*arrays).compile(self.options())

        def run() -> list[Any]:
            counts.programs_run += 1
            counts.waits += self._place is not CPU
            with jax.enable_x64(True):
                return list(map(self._result, self._compiled(*arrays)))[:-1]

        return run
