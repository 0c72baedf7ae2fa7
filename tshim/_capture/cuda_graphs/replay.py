"""Running a recording: as one compiled program, or else step by step."""

from collections.abc import Callable
from typing import Any

from tshim._capture.compile.compiled import Compiled, Options
from tshim._capture.cuda_graphs.recording import Operand, Recording, Step
from tshim._compat.torch_dispatch.common import recording as grad_mode
from tshim._core.spec import Spec
from tshim._core.storage import Counter, Storage
from tshim._core.tensor import Tensor, alias, point_at, wrap
from tshim._core.trees import tensors_in
from tshim._dispatch import autocast, overrides
from tshim._execute import memory
from tshim._execute.computation import assign
from tshim._registry import aten


def _over(storage: Storage) -> Tensor:
    """All of a storage. As in PyTorch, a replay's writes do not count in the versions of the user's tensors."""
    tensor = point_at(wrap(None, storage.spec), storage, storage.spec, 0)
    tensor._counter = Counter()
    return tensor


def _laid_out(result: Tensor, spec: Spec) -> Tensor:
    """The values on a storage of their own, of the layout that the capture foresaw."""
    if result._spec is spec and result._storage.spec is spec:
        return memory.snapshot(result)
    return aten._copy_as(result, spec.shape, spec.strides, dtype=spec.dtype, device=spec.device)


def _with_operands(value: Any, change: Callable[[Operand], Any]) -> Any:
    if type(value) is dict:
        return {key: _with_operands(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_with_operands(item, change) for item in value)
    return change(value) if type(value) is Operand else value


def _last_uses(steps: list[Step], kept: list[int]) -> list[set[int]]:
    """For each step, the slots that nothing needs after it."""
    needed, finished = set(kept), []
    for step in reversed(steps):
        operands: list[Operand] = []
        _with_operands((step.arguments, step.results), operands.append)
        finished.append({each.slot for each in operands} - needed)
        needed |= finished[-1]
    return finished[::-1]


class Replay:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._inputs = list(map(_over, recording.inputs.values()))
        # The slots that someone may read. The first replay settles them, when the capture's temporaries are gone.
        self._kept: list[int] | None = None
        self._compiled = Compiled("a CUDA graph", None, Options(dynamic=False))
        self._compiled.quiet = True

    def run(self) -> None:
        recording = self.recording
        if self._kept is None:
            self._kept = list(recording.outputs)
            self._finished = _last_uses(recording.steps, self._kept)
        arguments = self._inputs, recording.generators
        with grad_mode(False), autocast.AUTOCAST.using(()), overrides.switched_off(modes_too=True):
            # A tape cannot pass from one compiled program to another.
            if recording.continues or any(call.is_shared for call in recording.taped):
                results = self._compute(*arguments)
            else:
                results = self._compiled(self._compute, arguments, {})
            for slot, result in zip(self._kept, results, strict=True):
                if (storage := recording.outputs.get(slot)) is not None:
                    target = alias(_over(storage), result._spec, 0)
                    assign(target, result._storage.buffer, result._storage.spec)

    def _compute(self, inputs: list[Tensor], generators: list[Any]) -> list[Tensor]:
        """`generators` are in the steps already. They are arguments so that `compile` sees them."""
        steps, kept = self.recording.steps, self._kept or []
        values = dict(zip(self.recording.inputs, inputs, strict=True))
        for step, finished in zip(steps, self._finished, strict=True):
            args, kwargs = _with_operands(step.arguments, lambda each: alias(values[each.slot], each.spec, each.offset))
            for output, result in zip(step.results, tensors_in(step.function(*args, **kwargs)), strict=True):
                if output is not None:
                    values[output.slot] = _laid_out(result, output.spec)
            for slot in finished:
                del values[slot]
        for call in self.recording.taped:
            if not call.is_shared:
                call.release()
        return [values[slot] for slot in kept]
