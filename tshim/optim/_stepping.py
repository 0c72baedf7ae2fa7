"""What the built-in optimizers share: gathering a group's tensors and handing them to an update rule."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import tshim
from tshim import Tensor
from tshim._core import writing
from tshim._core.state import state as thread_state
from tshim._core.tensor import brought_by, sharding_of
from tshim._execute import checks
from tshim._ops.optimizers.rule import COUNTERS, Rule
from tshim.optim.optimizer import Group, Optimizer, ParamsT, place_of_counters

Tensors: TypeAlias = list[Tensor]
Columns: TypeAlias = Mapping[str, Sequence[Any]]

# Options that old checkpoints lack, with the values that they had in effect.
_LATER_OPTIONS: dict[str, Any] = {"foreach": None, "fused": None, "momentum": 0} | dict.fromkeys(
    ("amsgrad", "capturable", "centered", "decoupled_weight_decay", "differentiable", "maximize", "nesterov"), False
)


class Batch(NamedTuple):
    """Parameters that take one step together. `state` has, for each name, a list with an item for each of them."""

    params: Sequence[Tensor]
    grads: Sequence[Tensor]
    state: Columns
    settings: dict[str, Any]

    def only(self, positions: Sequence[int]) -> "Batch":
        def pick(items: Sequence[Any]) -> list[Any]:
            return [items[n] for n in positions]

        state = {name: pick(column) for name, column in self.state.items()}
        return Batch(pick(self.params), pick(self.grads), state, self.settings)


def apply(rule: Rule, batches: Sequence[Batch]) -> None:
    """Run the rule on each batch. If one of them is invalid, none runs."""
    if any([grad._spec.kind for batch in batches for grad in batch.grads]):
        _apply_with_sparse(rule, batches)
        return
    operator = rule.operator
    calls = [rule.arguments(*part[:3], **part.settings) for batch in batches for part in _independent(batch)]
    for call in calls if len(calls) > 1 else ():
        plan, _, numbers = operator.overloads.resolve(call, {})
        if plan is not None:
            plan.learn(numbers)
    for call in calls:
        operator(*call)


def _apply_with_sparse(rule: Rule, batches: Sequence[Batch]) -> None:
    from tshim.optim._sparse_steps import step_for

    if any(batch.settings.get("found_inf") for batch in batches):
        return
    dense, sparse = [], []
    for batch in batches:
        if positions := [n for n, grad in enumerate(batch.grads) if grad._spec.kind is None]:
            dense.append(batch.only(positions))
        sparse += [(step_for(rule.name, batch.settings), batch, n) for n, g in enumerate(batch.grads) if g._spec.kind]
    apply(rule, dense)
    for step, (params, grads, state, settings), n in sparse:
        step(params[n], grads[n], {name: column[n] for name, column in state.items()}, settings)


def _independent(batch: Batch) -> list[Batch]:
    """The batch, in parts that each are on one device or mesh and write no memory twice. That is usually one part."""
    params = batch.params
    if len(params) != len(batch.grads):
        raise RuntimeError(f"got {len(params)} parameters, but {len(batch.grads)} gradients")
    if len({param._storage for param in params}) == len(params) and len({p._spec.device for p in params}) == 1:
        if not brought_by(params):
            return [batch]
    parts: dict[Any, list[int]] = {}
    claimed: dict[Any, list[tuple[int, int, int]]] = {}
    for position, param in enumerate(params):
        start, earlier = param._offset * param.itemsize, claimed.setdefault(param._storage, [])
        end = start + param._spec.span * param.itemsize
        turn = max((turn + 1 for low, high, turn in earlier if low < end and start < high), default=0)
        earlier.append((start, end, turn))
        sharding = sharding_of(param)
        parts.setdefault((param.device, sharding and sharding.mesh._devices, turn), []).append(position)
    return [batch.only(positions) for positions in parts.values()]


def may_act(value: Any) -> bool:
    """Whether an option may be other than zero. Comparing a compiled step's input would fix it at one value."""
    return isinstance(value, Tensor) or hasattr(value, "traced") or bool(value != 0)


def decay(weight_decay: Any, decoupled: bool = False) -> dict[str, Any]:
    """The settings for weight decay."""
    if decoupled:
        return {"weight_decay": weight_decay, "decoupled": True}
    return {"weight_decay": weight_decay, "decays": True} if may_act(weight_decay) else {}


class RuleOptimizer(Optimizer):
    """An optimizer whose step is one call of `_rule` for each parameter group."""

    _rule: ClassVar[Rule]
    # The names in each parameter's state, and the options that the rule reads as they are.
    _state: ClassVar[tuple[str, ...]] = ()
    _options: ClassVar[tuple[str, ...]] = ()
    # The kind of weight decay, where no option chooses it.
    _decoupled: ClassVar[bool] = False

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        lr = defaults["lr"]
        if isinstance(lr, Tensor) and lr.numel() != 1:
            raise ValueError(f"Tensor lr must be 1-element, but has the shape {list(lr.shape)}")
        check_non_negative({"learning rate": lr, "weight_decay value": defaults.get("weight_decay", 0)})
        if defaults.get("fused") and (defaults["foreach"] or defaults["differentiable"]):
            raise RuntimeError("`fused` cannot be `True` together with `foreach` or `differentiable`")
        super().__init__(params, defaults)
        self._offer_amp_scaling()

    def _offer_amp_scaling(self) -> None:
        """Tell a `GradScaler` that a fused step takes `found_inf`, and skips itself on the device."""
        if self.defaults.get("fused"):
            vars(self).setdefault("_step_supports_amp_scaling", True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._offer_amp_scaling()
        # A whole optimizer from an old release lacks the same options in its defaults.
        builtin = next(cls for cls in type(self).__mro__ if RuleOptimizer in cls.__bases__)
        later = _LATER_OPTIONS.keys() & {*self.defaults, *inspect.signature(builtin).parameters}
        for options in (self.defaults, *self.param_groups):
            options.update({name: _LATER_OPTIONS[name] for name in sorted(later - options.keys())})
        for group in self.param_groups:
            for param in group["params"]:
                own = self.state.get(param, {})
                for name in COUNTERS:
                    if name in own and not isinstance(own[name], Tensor):
                        own[name] = counter(own[name], param, group)

    def _state_names(self, group: Group) -> tuple[str, ...]:
        return self._state

    def _initial(self, name: str, param: Tensor, group: Group) -> Tensor | None:
        """The first value of a piece of state, or None if this parameter does without it."""
        return counter(0, param, group) if name == "step" else tshim.zeros_like(param)

    def _settings(self, group: Group) -> dict[str, Any]:
        settings = {name: group[name] for name in self._options}
        if "betas" in group:
            settings["beta1"], settings["beta2"] = group["betas"]
        if "weight_decay" in self.defaults:
            settings |= decay(group["weight_decay"], group.get("decoupled_weight_decay", self._decoupled))
        if (found_inf := vars(self).get("found_inf")) is not None:  # from a GradScaler
            settings["found_inf"] = found_inf
        return settings | {"maximize": bool(group.get("maximize"))}

    def _batches(self, group: Group, batch: Batch, created: Sequence[int]) -> Iterator[Batch]:
        """The calls that step a group. `created` has the positions of the parameters whose state is new."""
        yield batch

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with tshim.enable_grad():
                loss = closure()
        outer = thread_state.grad_enabled
        try:  # a context manager could be interrupted between changing the mode and taking charge of it
            thread_state.grad_enabled = bool(self.defaults.get("differentiable"))
            batches: list[Batch] = []
            fresh: dict[Tensor, dict[str, Tensor]] = {}
            for group in self.param_groups:
                batches += self._gather(group, fresh)
            if fresh:  # state that was made after a failed check would hold wrong values for good
                checks.settle()
            with writing.atomic:  # an interrupt finds every group before the step or after it
                apply(self._rule, batches)
                for param, created in fresh.items():
                    self.state[param].update(created)
        finally:
            thread_state.grad_enabled = outer
        return loss

    def _gather(self, group: Group, fresh: dict[Tensor, dict[str, Tensor]]) -> Iterator[Batch]:
        params, grads = [], []
        for param in group["params"]:
            if (grad := param.grad) is not None:
                params.append(param)
                grads.append(grad)
        if not params:
            return iter(())
        if (trace := thread_state.trace) is not None and self._may_prepare(group) and trace.may_prepare(self.state):
            self._prepare(trace, group, [param for param in params if param not in self.state])
        states = [self.state.get(param, _NO_STATE) for param in params]
        columns, created = {}, []
        for name in self._state_names(group):
            column = columns[name] = [state.get(name) for state in states]
            for position in [n for n, value in enumerate(column) if value is None]:
                param = params[position]
                # A parameter that is listed twice has one state.
                value = fresh.get(param, _NO_STATE).get(name)
                if value is None and (value := self._initial(name, param, group)) is not None:
                    fresh.setdefault(param, {})[name] = value
                    created.append(position)
                column[position] = value
        return self._batches(group, Batch(params, grads, columns, self._settings(group)), created)

    def _may_prepare(self, group: Group) -> bool:
        """Whether a first step is the same as a later one from the initial state."""
        return not self.defaults.get("differentiable")

    def _prepare(self, trace: Any, group: Group, params: Tensors) -> None:
        """Make state outside a trace, which can then serve the first step as well as the others."""
        if params and (names := self._state_names(group)):
            with trace.prepare():
                for param in params:
                    made = {name: value for name in names if (value := self._initial(name, param, group)) is not None}
                    self.state.update({param: made} if made else {})


_NO_STATE: dict[str, Any] = {}


def counter(value: Any, param: Tensor, group: Group | None = None) -> Tensor:
    """A 0-d piece of state, such as `step`: on the parameter's device, or where this group keeps its counters."""
    place = param.device if group is None else place_of_counters(param, group)
    dtype = tshim.float64 if tshim.get_default_dtype() is tshim.float64 else tshim.float32
    if isinstance(value, Tensor):
        return value.detach().to(device=place, dtype=dtype, copy=True).reshape(())
    return tshim.full((), value, dtype=dtype, device=place)


def filled_like(param: Tensor, value: Any) -> Tensor:
    """State that starts at `value` for each number being optimised: both parts, if the parameter is complex."""
    filled = tshim.zeros_like(param)
    (tshim.view_as_real(filled) if param.is_complex() else filled).fill_(
        value.detach().reshape(()) if isinstance(value, Tensor) else value
    )
    return filled


def check_non_negative(values: dict[str, Any]) -> None:
    for label, value in values.items():
        if not value >= 0:
            raise ValueError(f"Invalid {label}: {value}")


def check_betas(betas: Sequence[Any]) -> None:
    for index in (0, 1):
        if isinstance(betas[index], Tensor) and betas[index].numel() != 1:
            raise ValueError(f"Tensor betas[{index}] must be 1-element")
        if not 0 <= betas[index] < 1:
            raise ValueError(f"Invalid beta parameter at index {index}: {betas[index]}")
