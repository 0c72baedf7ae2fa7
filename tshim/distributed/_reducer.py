"""Averaging the gradients of some parameters over a process group, at the end of a backward pass."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tshim
from tshim import Tensor
from tshim._core.state import forbid_tracing, state
from tshim._tape import engine, history
from tshim.distributed import _exchanges as exchanges
from tshim.distributed._collectives import all_reduce
from tshim.distributed._groups import BaseGroup
from tshim.distributed._options import ReduceOp
from tshim.distributed._work import perform
from tshim.distributed.utils import buckets

# Kept outside the reducers, where `compile` does not look. A pass that raised drops out by itself.
_AWAITED: weakref.WeakValueDictionary[Reducer, engine.Pass] = weakref.WeakValueDictionary()


class GradBucket:
    """The gradients that a communication hook is given at one time, joined into a vector."""

    def __init__(self, index: int, buffer: Tensor, parameters: list[Tensor], is_last: bool) -> None:
        self._index, self._buffer, self._parameters, self._is_last = index, buffer, parameters, is_last

    def index(self) -> int:
        return self._index

    def buffer(self) -> Tensor:
        return self._buffer

    def set_buffer(self, buffer: Tensor) -> None:
        self._buffer = buffer

    def parameters(self) -> list[Tensor]:
        return list(self._parameters)

    def gradients(self) -> list[Tensor]:
        """A view of the buffer for each parameter."""
        parts = self._buffer.split([parameter.numel() for parameter in self._parameters])
        return [part.view(parameter.shape) for part, parameter in zip(parts, self._parameters, strict=True)]

    def is_last(self) -> bool:
        return self._is_last


def _tell(reference: weakref.ref[Reducer], position: int) -> None:
    if (reducer := reference()) is not None:
        reducer._arrived(position)


class Reducer:
    """Its state is plain data, which `compile` can replay. With `lenient`, a parameter may go without a gradient."""

    def __init__(
        self, named: dict[str, Tensor], group: BaseGroup, limit: Callable[[int], float], lenient: bool
    ) -> None:
        self.names, self.parameters, self.group, self.lenient = list(named), list(named.values()), group, lenient
        self.buckets = list(buckets(self.parameters, limit))
        self.hook: Callable[[GradBucket], Any] | None = None
        self.divisor = group.size()
        self.armed = False
        # The parameters that got a gradient since the forward pass, and since the last exchange.
        self.ready: set[int] = set()
        self.used: set[int] = set()
        self.watch()

    def watch(self) -> None:
        """Hear of the parameters' gradients. A trace has graph nodes of its own for them."""
        for position, parameter in enumerate(self.parameters):
            if (edge := history.edge_of(parameter)) is not None:
                edge[0].watcher = functools.partial(_tell, weakref.ref(self), position)

    def _rebuild_buckets(self) -> bool:
        return False  # they are exchanged after the backward pass, so the order of its gradients does not matter

    def check_finished(self) -> None:
        if self.armed and self.ready:
            missing = [name for position, name in enumerate(self.names) if position not in self.ready]
            raise RuntimeError(
                "Expected to have finished reduction in the prior iteration before starting a new one. These "
                f"parameters got no gradient: {', '.join(missing)}. If that is intended, pass "
                "find_unused_parameters=True to DistributedDataParallel."
            )

    def prepare_for_backward(self, outputs: Iterable[Tensor]) -> None:
        """Exchange the gradients after the next backward pass."""
        self.check_finished()
        self.armed = True
        _AWAITED.pop(self, None)
        if self.lenient and state.trace is None:
            # A reentrant checkpoint runs passes of its own, and the one to wait for is that of the outputs.
            for output in outputs:
                if output.grad_fn is not None:
                    output.register_hook(lambda grad: self._await_pass())

    def _arrived(self, position: int) -> None:
        if self.lenient:
            self.used.add(position)
        if self.armed:
            self.ready.add(position)
            if self.lenient or len(self.ready) == len(self.parameters):
                self._await_pass()

    def _await_pass(self) -> None:
        """Of passes within passes, only the first to ask ends with an exchange."""
        if self not in _AWAITED:
            _AWAITED[self] = engine.current()
            engine.current().callbacks.append(self._finish)

    def _finish(self) -> None:
        _AWAITED.pop(self, None)
        if self.armed and self.ready:
            self.armed = False
            self.ready.clear()
            with tshim.no_grad():
                self._exchange()

    def _exchange(self) -> None:
        parameters = self.parameters
        wanted = self._used_anywhere() if self.lenient else [True] * len(parameters)
        layouts = {n: p.grad.sparse_dim() for n, p in enumerate(parameters) if p.grad is not None and p.grad.is_sparse}
        grads = [tshim.zeros_like(p) if p.grad is None else p.grad.detach() for p in parameters]
        grads = [grad.to_dense() if n in layouts else grad for n, grad in enumerate(grads)]
        self.average(grads)
        for position, (parameter, grad) in enumerate(zip(parameters, grads, strict=True)):
            if position in layouts:
                parameter.grad = grad.to_sparse(layouts[position])
            elif parameter.grad is None and wanted[position]:
                parameter.grad = grad

    def _used_anywhere(self) -> list[bool]:
        flags = [position in self.used for position in range(len(self.parameters))]
        self.used = set()
        found = self.count_users(flags)
        if all(flag or parameter.grad is not None for flag, parameter in zip(flags, self.parameters, strict=True)):
            return flags
        forbid_tracing("only the other ranks know whether a parameter that this one has not used gets a gradient")
        return [count > 0 for count in found.tolist()]

    def count_users(self, flags: Sequence[bool]) -> Tensor:
        counts = tshim.tensor(flags, dtype=tshim.int32, device="cpu")
        all_reduce(counts, group=self.group)
        return counts

    def average(self, grads: Sequence[Tensor]) -> None:
        """Replace the values of one dense tensor for each parameter."""
        for number, positions in enumerate(self.buckets):
            tensors = [grads[position] for position in positions]
            if self.hook is None:
                perform(self.group, self._mean, tensors, tensors, async_op=False)
                continue
            flat, parameters = (
                tshim.cat([each.reshape(-1) for each in tensors]),
                [self.parameters[n] for n in positions],
            )
            bucket = GradBucket(number, flat, parameters, number == len(self.buckets) - 1)
            future = self.hook(bucket)
            if not isinstance(future, tshim.futures.Future):
                raise RuntimeError(f"a communication hook must return a torch.futures.Future, not {type(future)}")
            result = future.wait()
            bucket.set_buffer(result[0] if isinstance(result, list) else result)
            for tensor, values in zip(tensors, bucket.gradients(), strict=True):
                tensor.data.copy_(values)

    def _mean(self, communicator: Any, *vectors: Any) -> list[Any]:
        flat = exchanges.joined(vectors)
        total = exchanges.all_reduce(communicator, (flat / self.divisor).astype(flat.dtype), ReduceOp.SUM)
        return exchanges.pieces(total, list(map(len, vectors)))
