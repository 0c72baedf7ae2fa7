"""A pure function of arrays, run on tensors of fixed specs: on NumPy, as an XLA program, or on meta."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from tshim._core import dtypes, faults, writing
from tshim._core.buffer import Buffer, buffer_of
from tshim._core.counts import counts
from tshim._core.device import CPU, META, device
from tshim._core.faults import Site
from tshim._core.numerics import Product
from tshim._core.sizes import Shape
from tshim._core.spec import Spec, spec_of
from tshim._core.stack import send
from tshim._core.state import ANY_STACK, state
from tshim._core.storage import Storage
from tshim._core.tensor import Tensor, access, alias, brought_by, wrap
from tshim._core.window import Window, to_logical, to_physical, window_of
from tshim._execute import checks, errors, fusion, memory, passing, recompiles
from tshim._execute.executables import tracing_for, tracing_settings
from tshim._execute.padding.history import WIDTHS
from tshim._execute.queue import has_queued, is_deferring, submit
from tshim._execute.steps import Step, Windows
from tshim._ops.helpers import Check

if TYPE_CHECKING:
    from tshim._execute.padding.sizing import Sizing

Compute = Callable[[Any, Sequence[Any], Sequence[Any]], Any]
ndarray = np.ndarray
# For so many calls a kernel may still turn out to be a passing one.
_NEW_FOR = 72
_PACKABLE = frozenset({int, float})
# `write_through` for a view whose sizes keep changing. It says whether it has written.
write_padded: Callable[[Tensor, Buffer, Spec], bool] | None = None
# `execute` for a call that may read part of a padded storage. None if it does not.
over_padding: Callable[..., list[Tensor] | None] | None = None


def as_examples(numbers: Sequence[Any]) -> list[jax.Array]:
    """Numbers as arrays for a throwaway trace, inside which a stand-in of `compile` must not make its tracer."""
    return [jnp.asarray(getattr(number, "value", number)) for number in numbers]


class Computation:
    """`compute(xp, arrays, numbers)`, with each array in its tensor's own shape."""

    # True, False, or the positions of the large operands, which must all be on the host already.
    host: bool | tuple[int, ...] = False
    # Whether NumPy would give the same results, at any size.
    is_exact_on_host = False
    # The position of an operand that the host lane may edit in place.
    scratch: int | None = None
    # In a trace, XLA must not see that the numbers are constants.
    hides_numbers = False
    # In a trace, XLA must not reuse what it has computed from these operands before.
    hides_operands = False
    # Whether it computes parts of an earlier kernel again, as a backward pass does.
    repeats = False
    # The setting that its float32 products follow.
    precision: Product | None = None
    # On an accelerator, whether its writes are left out once a check has failed.
    gated = True
    # Whether its sizes are among many, as far as that is known, and whether its operands have no padding.
    keeps_changing, has_true_sizes = False, True
    # The structure of the results.
    tree: Any

    def __init__(self, name: str, compute: Compute, specs: Sequence[Spec], place: device) -> None:
        self.name, self.compute, self.specs, self.device = name, compute, tuple(specs), place
        # Learnt from the first run: the specs of the results and then of the written operands, and their positions.
        self.outputs: tuple[Spec, ...] | None = None
        self.targets: tuple[int, ...] = ()
        self.single: Spec | None = None  # set when there is one contiguous result and nothing else
        self._steps: dict[tuple[Windows, bool], Step] = {}
        # Set while it is padded, or may yet be.
        self.sizing: Sizing | None = None
        # Whether it joins the queue, once that is settled, and whether that is all there is to a call.
        self.queues: bool | None = None
        self.only_queues, self.calls = False, 0
        # Whether it is one of many that differ only in their shapes, and so has no place in a run that repeats.
        self.is_passing = False
        self.streak: passing.Streak | None = None
        # How often it came in runs that were new, and whether that has varied so much that runs are cut before it.
        self.repeats_seen: frozenset[int] = frozenset()
        self.heads_loop = False
        # Whether it only makes integers from integers, such as the ids and masks of a growing text.
        self.is_bookkeeping: bool | None = None
        # Plans that others derive from this one and that are to last as long, such as its form under `vmap`.
        self.derived: dict[Any, Any] = {}
        # Its checks on values, once it has been traced, and whether one of them must be read at once.
        self.sites: tuple[Site, ...] | None = None
        self._at_once = False
        # Operands leave an accelerator, whose flag cannot follow them.
        self._leaves = any(spec.device is not place and spec.device.policy.defers_checks for spec in self.specs)

    def split(self, returned: Any) -> tuple[Any, dict[int, Any]]:
        """What `compute` returned, as the results and the new values of written operands by position."""
        return returned, {}

    def strides(self, shape: Shape, position: int) -> Shape | None:
        return None

    def flat(self, returned: Any) -> list[Any]:
        results, updates = self.split(returned)
        leaves, tree = jax.tree.flatten(results)
        if self.outputs is None:
            for position, value in updates.items():
                spec = self.specs[position]
                if (value.shape, value.dtype) != (spec.shape, spec.numpy):
                    raise RuntimeError(f"{self.name} cannot write {value.dtype}{list(value.shape)} to a {spec} tensor")
            self.expect(tree, [(dtypes.from_numpy(leaf.dtype), tuple(leaf.shape)) for leaf in leaves], tuple(updates))
        return [*leaves, *updates.values()]

    def expect(self, tree: Any, results: Sequence[tuple[dtypes.dtype, Shape]], targets: tuple[int, ...]) -> None:
        specs = [spec_of(d, self.device, shape, self.strides(shape, n)) for n, (d, shape) in enumerate(results)]
        self.tree, self.targets = tree, targets
        self.outputs = (*specs, *(self.specs[position].packed() for position in targets))
        if not targets and jax.tree_util.treedef_is_leaf(tree) and specs and specs[0].order is None:
            self.single = specs[0]

    def evaluate(self, arrays: Sequence[Any], numbers: Sequence[Any]) -> list[jax.Array]:
        """The outputs as JAX values, inside a trace."""
        try:
            with tracing_for(self.device, self.precision):
                return [jnp.asarray(value) for value in self.flat(self.compute(jnp, arrays, numbers))]
        except Exception as error:
            errors.raise_for_user(error, self.name, self.specs)

    def learn(self, numbers: Sequence[Any]) -> tuple[Spec, ...]:
        """The outputs' specs. Wrong shapes and dtypes are reported here, before anything is compiled or written."""
        if self.outputs is None and (self.sizing is None or self.sizing.decide(self, (), numbers) is None):
            self.trace_shapes(numbers)
        return self.outputs  # type: ignore[return-value]

    def trace_shapes(self, numbers: Sequence[Any]) -> None:
        failure = None

        def attempt() -> None:
            nonlocal failure
            try:
                self.evaluate([jnp.zeros(spec.shape, spec.numpy) for spec in self.specs], as_examples(numbers))
            except Exception as error:
                failure = error  # raised outside, where JAX does not rewrite its traceback

        with tracing_settings(), checks.collecting() as found:
            jax.eval_shape(attempt)
        if failure is not None:
            raise failure
        self.note(found)

    def site(self, check: Check) -> Site:
        return Site(self.name, check.error, check.message)

    def note(self, found: Sequence[Check]) -> None:
        self.sites, self._at_once = tuple(map(self.site, found)), any(check.at_once for check in found)

    def _is_checked_at_once(self) -> bool:
        return bool(self.sites and (self._at_once or faults.at_once))

    def execute(self, tensors: Sequence[Tensor], numbers: Sequence[Any], donate: bool = True) -> list[Tensor]:
        """Run, and write the updated operands. Gives the results, followed by the tensors that were written."""
        is_interpreted = ANY_STACK and "kernel" in state.stack
        is_quick = self.only_queues and not (is_interpreted or state.resting)
        if is_quick and (buffers := submit(self, tensors, numbers, False)) is not None:
            return [wrap(buffers[0], self.single)] if self.single else list(map(wrap, buffers, self.outputs))  # type: ignore[arg-type]
        if numbers and not self.device.policy.cheap_float64 and complex in map(type, numbers):
            numbers = self.narrowed(numbers)
        if (brought := brought_by(tensors)) or is_interpreted:
            return send("kernel", self, self._execute, tensors, numbers, donate, brought=brought)
        return self._execute(tensors, numbers, donate)

    def _execute(self, tensors: Sequence[Tensor], numbers: Sequence[Any], donate: bool) -> list[Tensor]:
        if self.device is META:
            return self.deliver(tensors, [None] * len(self.learn(numbers)))
        on_host = self.host is True or (self.host is not False and self.runs_on_host(tensors))
        if (sizing := self.sizing) is not None:
            if (found := sizing.run(self, tensors, numbers, donate, on_host)) is not None:
                return found
        for tensor in tensors:
            if tensor._storage.buffer.padding and over_padding is not None:
                # A host kernel that cannot join the queue gains nothing from a program for each size.
                is_compiled = not on_host or (self.queues is not False and has_queued(tensors))
                if is_compiled and (found := over_padding(self, tensors, numbers, donate)) is not None:
                    return found
                break
        if state.resting:
            state.resting -= not on_host
        # The host lane stays out of the queue, unless it would have to cut that for an operand.
        elif (not on_host or (self.host is True and has_queued(tensors))) and (
            self.queues or self._joins_queue(numbers)
        ):
            # One write that donates nothing is whole or not made at all, whenever Ctrl-C comes.
            is_simple = len(self.targets) == 1 and (on_host or is_deferring())
            with _NO_LOCK if not self.targets else writing.lock if is_simple else writing.atomic:
                if (buffers := submit(self, tensors, numbers, donate and not is_simple)) is not None:
                    return self.deliver(tensors, buffers)
        if on_host:
            return self.on_host(tensors, numbers)
        return self.on_xla(tensors, numbers, donate, self.device.policy.defers_checks)

    def on_mesh(
        self, tensors: Sequence[Tensor], numbers: Sequence[Any], donate: bool, devices: tuple[Any, ...] | None
    ) -> list[Tensor]:
        """`execute` on a mesh. It is queued if these `devices` are given, which must all be this process's own."""
        if devices and (self.queues or self._joins_queue(numbers)) and not self.is_passing:
            with writing.atomic if self.targets else _NO_LOCK:
                if (buffers := submit(self, tensors, numbers, donate, "meshed", devices)) is not None:
                    return self.deliver(tensors, buffers)
        return self.on_xla(tensors, numbers, donate, defers=False)

    def _joins_queue(self, numbers: Sequence[Any]) -> bool:
        """Whether this call is queued. A first one is not, so that code which never repeats pays nothing."""
        if self.queues is False or fusion.mode == "off":
            return False
        self.calls += 1
        if fusion.mode != "always" and not self._is_fused_at_once():
            is_first = self.calls == 1 and not (self.host and self.outputs)  # the host lane counts no calls
            passing.note(self, is_first)
            if is_first and not self.is_passing:
                return False
        if self.sites is None:
            try:
                self.trace_shapes(numbers)
            except Exception:
                return False  # the call itself raises, or else only the host lane can make it
        if self.is_bookkeeping is None:
            is_integral = all(spec.dtype.kind < dtypes.FLOATING for spec in (*self.specs, *self.learn(numbers)))
            self.is_bookkeeping = is_integral and not (self.host or self.targets or self.sites)
        is_checked_now = self.device.policy.defers_checks and self._is_checked_at_once()
        joins = bool(self.outputs) and not (self._leaves or is_checked_now) and _PACKABLE.issuperset(map(type, numbers))
        if joins and self.is_passing:
            return self.is_bookkeeping
        if not joins or self.calls >= _NEW_FOR:
            self.queues, self.only_queues = joins, joins and self.host is False and not self.targets
        return joins

    def _is_fused_at_once(self) -> bool:
        """In a compiled function with changing sizes, every kernel is, but one that has a program for each of them."""
        changing = state.changing_sizes()
        own = (size for spec in self.specs for size in spec.shape if size not in WIDTHS) if self.has_true_sizes else ()
        return changing is not None and not self.keeps_changing and changing.isdisjoint(own)

    def narrowed(self, numbers: Sequence[Any]) -> Sequence[Any]:
        """Complex numbers in single precision, unless the call has a tensor in double. A TPU has no complex128."""
        if any(spec.dtype in (dtypes.float64, dtypes.complex128) for spec in (*self.specs, *self.learn(numbers))):
            return numbers
        return [np.complex64(number) if type(number) is complex else number for number in numbers]

    def on_host(self, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> list[Tensor]:
        """`execute` on NumPy, whatever the operands' sizes."""
        if self.outputs is not None and not self.targets:
            return self.deliver(tensors, self._on_host(tensors, numbers))
        with writing.lock if len(self.targets) < 2 else writing.atomic:
            return self.deliver(tensors, self._on_host(tensors, numbers))

    def runs_on_host(self, tensors: Sequence[Tensor]) -> bool:
        host = self.host
        if isinstance(host, bool):
            return host
        return all(tensors[position]._storage.buffer.on_host for position in host)

    def deliver(self, tensors: Sequence[Tensor], values: Sequence[Any]) -> list[Tensor]:
        """What `execute` gives, from an array or a buffer for each output."""
        specs: Any = self.outputs
        if not self.targets:
            return list(map(wrap, values, specs))
        count = len(specs) - len(self.targets)
        for position, value, spec in zip(self.targets, values[count:], specs[count:], strict=True):
            if value is _WRITTEN:
                tensors[position]._counter.version += 1
            else:
                self.assign(tensors[position], buffer_of(value), spec)
        return [*map(wrap, values[:count], specs), *(tensors[position] for position in self.targets)]

    def assign(self, target: Tensor, buffer: Buffer, spec: Spec) -> None:
        assign(target, buffer, spec)

    def call_on_host(self, arrays: Sequence[Any], numbers: Sequence[Any]) -> Any:
        try:
            return state.quiet.run(self.compute, np, arrays, numbers)
        except Exception as error:
            errors.raise_for_user(error, self.name, self.specs)

    def _on_host(self, tensors: Sequence[Tensor], numbers: Sequence[Any]) -> list[Any]:
        scratch: Any = None
        if self.scratch is not None:
            target = tensors[self.scratch]
            scratch = state.scratch = target._over(target._storage.writable_host())
        try:
            arrays = list(map(_host_array, tensors))
            if self.scratch is not None:
                arrays[self.scratch] = scratch
            return self.host_values(arrays, numbers, scratch)
        finally:
            state.scratch = None

    def host_values(self, arrays: Sequence[Any], numbers: Sequence[Any], scratch: Any = None) -> list[Any]:
        """An array for each output, computed by NumPy."""
        values = self.flat(self.call_on_host(arrays, numbers))
        specs: Any = self.outputs
        return [_WRITTEN if v is scratch else owned(to_physical(v, s)) for v, s in zip(values, specs, strict=True)]

    def on_xla(self, tensors: Sequence[Tensor], numbers: Sequence[Any], donate: bool, defers: bool) -> list[Tensor]:
        """`execute` outside the queue. With `defers`, checks and writes go by the device's flag."""
        if self.outputs is None or (defers and self.sites is None):
            self.trace_shapes(numbers)
        if self._leaves:
            counts.waits += self.device is CPU or faults.is_pending()
            faults.raise_pending()
        at_once = defers and self._is_checked_at_once()
        with writing.atomic if self.targets else _NO_LOCK:
            arrays, windows, scalars = _operands(tensors)
            step = self.step(windows, defers)
            scalars += numbers
            if step.flagged:
                faults.join_queue()
            if step.flagged and self.sites:
                scalars.append(faults.ticket(self.sites if at_once else checks.located(self.sites)))
            outputs = self.deliver(tensors, step.run(tensors, arrays, scalars, donate))
        if at_once:
            faults.wait_for_checks()
        return outputs

    def step(self, windows: Windows, defers: bool) -> Step:
        key = windows, defers
        if not self._steps and self.has_true_sizes:
            recompiles.note(self)
        return self._steps.get(key) or self._steps.setdefault(key, Step(self, windows, defers))


_WRITTEN = object()
_NO_LOCK = contextlib.nullcontext()


def _operands(tensors: Sequence[Tensor]) -> tuple[list[Any], Windows, list[Any]]:
    """The arrays for a program, the windows of those that need one, and their offsets."""
    arrays: list[Any] = []
    windows: Windows = ()
    offsets = []
    for tensor in tensors:
        buffer, window = memory.operand(tensor)
        if window is not None:
            windows += ((len(arrays), window),)
            offsets += [tensor._offset] * window.movable
        arrays.append(buffer.array)
    return arrays, windows, offsets


def _host_array(tensor: Tensor) -> Any:
    buffer, held = tensor._storage.buffer, tensor._storage.spec
    return buffer.array if tensor._spec is held and buffer.on_host and held.order is None else tensor._host()


def owned(value: Any) -> np.ndarray[Any, Any]:
    """A host result as a C-ordered array that is no view of an operand."""
    if type(value) is ndarray and value.base is None and value.flags.c_contiguous:
        return value
    return np.array(value, order="C")


def assign(target: Tensor, buffer: Buffer, spec: Spec) -> None:
    """Write values of the target's shape and dtype, given as a storage of `spec` would hold them."""
    with writing.lock:
        target = access(target) if ANY_STACK else target
        storage = target._storage
        if ANY_STACK or buffer.brings or storage.buffer.brings or storage.sharding is not None:
            send("write", None, _assign, target, buffer, spec, brought=buffer.brings | brought_by((target,)))
        else:
            _assign(target, buffer, spec)


def assign_exactly(target: Tensor, buffer: Buffer, spec: Spec) -> None:
    """`assign` for a plain tensor that is part of a padded call, and so is not padded again."""
    with writing.lock:
        _assign(target, buffer, spec, may_pad=False)


def _assign(target: Tensor, buffer: Buffer, spec: Spec, may_pad: bool = True) -> None:
    storage, own, pinned = target._storage, target._spec, target._storage.buffer.pinned
    if spec.device is META:
        pass
    elif not pinned and spec.order == own.order and (own is storage.spec or window_of(storage.spec, own).whole):
        storage.buffer, storage.spec, storage.reads = buffer, spec, 0
    elif pinned or (spec.device is CPU and buffer.is_plain and _is_written_on_host(storage)):
        values = to_logical(buffer.host(spec), spec)
        values = np.conj(values) if own.conj else values
        target._over(storage.writable_host())[...] = -values if own.neg else values
    else:
        if not (may_pad and write_padded is not None and write_padded(target, buffer, spec)):
            write_through(target, buffer, spec)
        return
    target._counter.version += 1


def _is_written_on_host(storage: Storage) -> bool:
    return storage.buffer.on_host or (storage.buffer.is_plain and storage.spec.numel <= memory.SMALL)


def write_through(target: Tensor, buffer: Buffer, spec: Spec) -> None:
    """`assign` by a kernel, which updates the whole storage."""
    held = target._storage.spec
    writer = _writer(window_of(held, target._spec).at(target._offset), spec)
    writer.execute([alias(target, held, 0), wrap(buffer, spec)], [target._offset])


class _Writer(Computation):
    gated = False  # the values were, when they were computed

    def __init__(self, window: Window, spec: Spec) -> None:
        held = window.held

        def compute(xp: Any, arrays: Sequence[Any], offsets: Sequence[Any]) -> Any:
            written = window.write(to_physical(arrays[0], held), arrays[1], offsets[0] if window.movable else 0)
            return to_logical(written, held)

        super().__init__("write_view", compute, (held, spec), spec.device)

    def split(self, returned: Any) -> tuple[Any, dict[int, Any]]:
        return None, {0: returned}


_writer = functools.lru_cache(maxsize=4096)(_Writer)
