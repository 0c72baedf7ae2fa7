"""Limited-memory BFGS."""

from collections.abc import Callable
from typing import Any

import tshim
from tshim import Tensor
from tshim.optim._line_search import Point, StrongWolfe
from tshim.optim._stepping import check_non_negative
from tshim.optim.optimizer import Optimizer, ParamsT

__all__ = ["LBFGS"]

State = dict[str, Any]


def _real(tensor: Tensor) -> Tensor:
    return tshim.view_as_real(tensor) if tensor.is_complex() else tensor


def _largest(vector: Tensor) -> float:
    return float(vector.abs().max())


class LBFGS(Optimizer):
    """A quasi-Newton method on all parameters as one vector. Each `step` runs up to `max_iter` iterations.

    It branches on the loss, so it runs eagerly. All state is kept under the first parameter.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if isinstance(lr, Tensor) and lr.numel() != 1:
            raise ValueError(f"Tensor lr must be 1-element, but has the shape {list(lr.shape)}")
        check_non_negative({"learning rate": lr})
        options: State = dict(lr=lr, max_iter=max_iter, max_eval=max_iter * 5 // 4 if max_eval is None else max_eval)
        options |= dict(tolerance_grad=tolerance_grad, tolerance_change=tolerance_change)
        super().__init__(params, options | dict(history_size=history_size, line_search_fn=line_search_fn))
        if len(self.param_groups) != 1:
            raise ValueError("LBFGS doesn't support per-parameter options: give it one parameter group")

    @property
    def _params(self) -> list[Tensor]:
        return self.param_groups[0]["params"]  # type: ignore[no-any-return]

    def _gather_flat_grad(self) -> Tensor:
        grads = (tshim.zeros_like(param) if param.grad is None else param.grad for param in self._params)
        return tshim.cat([_real(grad).reshape(-1) for grad in grads])

    def _move(self, t: float, direction: Tensor) -> None:
        targets = [_real(param) for param in self._params]
        pieces = direction.split([target.numel() for target in targets])
        tshim._foreach_add_(targets, [a.view(b.shape) for a, b in zip(pieces, targets, strict=True)], alpha=t)

    def _evaluate(self, closure: Callable[[], Any], state: State) -> tuple[Any, float, Tensor]:
        with tshim.enable_grad():
            loss = closure()
        state["func_evals"] += 1
        return loss, float(loss.detach() if isinstance(loss, Tensor) else loss), self._gather_flat_grad()

    def _remember(self, state: State, grad: Tensor) -> None:
        """Add the last move, and the change in the gradient that it caused, to the history."""
        change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
        curvature = change.dot(move)
        if curvature > 1e-10:
            for name, value in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
                state[name] = [*state[name], value][-self.param_groups[0]["history_size"] :]
            state["H_diag"] = curvature / change.dot(change)

    def _direction(self, state: State, grad: Tensor) -> Tensor:
        """The estimated inverse Hessian times the negative gradient, by the two-loop recursion."""
        if state["n_iter"] == 1:
            state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
            return -grad
        self._remember(state, grad)
        history = list(enumerate(zip(state["old_dirs"], state["old_stps"], state["ro"], strict=True)))
        weights = state.setdefault("al", [None] * self.param_groups[0]["history_size"])
        direction = -grad
        for n, (change, move, scale) in reversed(history):
            weights[n] = move.dot(direction) * scale
            direction = direction.addcmul(change, weights[n], value=-1)
        direction = direction * state["H_diag"]
        for n, (change, move, scale) in history:
            direction = direction.addcmul(move, weights[n] - change.dot(direction) * scale)
        return direction

    def _search(self, closure: Callable[[], Any], state: State, start: Point, retries: int) -> Point:
        origin, direction = tshim._foreach_clone(self._params), state["d"]

        def measure(t: float) -> Point:
            self._move(t, direction)
            try:
                _, loss, grad = self._evaluate(closure, state)
            finally:
                tshim._foreach_copy_(self._params, origin)
            return Point(t, loss, float(grad.dot(direction)), grad)

        return StrongWolfe(measure, start, _largest(direction), retries).search(state["t"])

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Iterate until a limit or a tolerance is reached. Returns the loss that `closure` gave at the start."""
        if len(self.param_groups) != 1:
            raise AssertionError(f"LBFGS takes exactly one parameter group, but has {len(self.param_groups)}")
        if self.param_groups[0]["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError("only 'strong_wolfe' is supported as the line_search_fn")
        state = self.state[self._params[0]]
        state.update({name: state.get(name, 0) for name in ("func_evals", "n_iter")})
        budget = state["func_evals"] + self.param_groups[0]["max_eval"]
        with tshim.no_grad():
            first, loss, grad = self._evaluate(closure, state)
            if not _largest(grad) <= self.param_groups[0]["tolerance_grad"]:
                self._iterate(closure, state, loss, grad, budget)
        return first

    def _iterate(self, closure: Callable[[], Any], state: State, loss: float, grad: Tensor, budget: int) -> None:
        options = self.param_groups[0]
        least = options["tolerance_change"]
        for left in reversed(range(options["max_iter"])):
            state["n_iter"] += 1
            direction, t = self._direction(state, grad), float(options["lr"])
            if state["n_iter"] == 1:
                t /= max(1.0, float(grad.abs().sum()))
            state.update(d=direction, t=t, prev_flat_grad=grad, prev_loss=loss)
            slope = float(grad.dot(direction))
            if slope > -least:
                return
            searches = options["line_search_fn"] is not None
            if searches:
                t, loss, _, grad = self._search(
                    closure, state, Point(0, loss, slope, grad), budget - state["func_evals"]
                )
                state["t"] = t
            self._move(t, direction)
            if not left:
                return
            if not searches:
                _, loss, grad = self._evaluate(closure, state)
            converged = _largest(grad) <= options["tolerance_grad"] or _largest(direction) * abs(t) <= least
            if converged or state["func_evals"] >= budget or abs(loss - state["prev_loss"]) < least:
                return
