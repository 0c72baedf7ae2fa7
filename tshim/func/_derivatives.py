"""Derivatives of functions, in reverse and in forward mode."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tshim._core import dtypes
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._registry import aten
from tshim._tape import history
from tshim._tape.node import DEAD_END, Node, reachable
from tshim._tape.transforms import Transform, TransformType
from tshim._tensor import passes
from tshim.autograd import enable_grad, forward_ad
from tshim.utils import _pytree as pytree

ArgNums = int | tuple[int, ...]


def with_arguments(func: Callable[..., Any], args: Sequence[Any], kwargs: Any, argnums: ArgNums) -> tuple[Any, Any]:
    """The chosen arguments, and `func` as a function of those alone."""
    chosen = (argnums,) if isinstance(argnums, int) else argnums
    if (
        not isinstance(chosen, tuple)
        or not chosen
        or not all(type(n) is int and -len(args) <= n < len(args) for n in chosen)
    ):
        raise RuntimeError(f"argnums={argnums} does not pick from the {len(args)} positional arguments")
    positions = [n % len(args) for n in chosen]
    if len(set(positions)) < len(positions):
        raise RuntimeError(f"argnums elements must be unique, got {argnums}")

    def restricted(*values: Any) -> Any:
        given = dict(zip(positions, values, strict=True))
        return func(*(given.get(n, value) for n, value in enumerate(args)), **kwargs)

    return tuple(args[n] for n in positions), restricted


def _split(result: Any, has_aux: bool) -> tuple[Any, Any]:
    if has_aux and not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError("the function should return a tuple (output, aux) if has_aux is True")
    return result if has_aux else (result, None)


def _tensors(tree: Any, what: str) -> tuple[list[Tensor], Any]:
    leaves, structure = pytree.tree_flatten(tree)
    if not leaves or not all(isinstance(leaf, Tensor) for leaf in leaves):
        raise RuntimeError(f"expected {what} to be tensors, but got {[type(leaf).__name__ for leaf in leaves]}")
    return leaves, structure


class _Pass:
    """A recorded call. Its inputs stand in for the arguments, so gradients stop there and touch no `.grad`."""

    def __init__(self, func: Callable[..., Any], primals: Sequence[Any], has_aux: bool) -> None:
        leaves, self.structure = _tensors(tuple(primals), "the arguments to differentiate by")
        self.own: set[Node] = {DEAD_END[0]}
        self.inputs = list(map(self._stand_in, leaves))
        self.edges = [tensor._edge for tensor in self.inputs]
        with enable_grad(), Transform(TransformType.Grad):
            self.output, self.aux = _split(func(*pytree.tree_unflatten(self.inputs, self.structure)), has_aux)
        self.outputs, self.output_structure = _tensors(self.output, "the function's results")

    def _stand_in(self, tensor: Tensor) -> Tensor:
        twin = history.twin(tensor)
        if twin._edge is None:
            self.own.add(twin.requires_grad_()._edge[0])
            with enable_grad():
                return history.twin(twin)
        return twin

    def _reaches_outside(self, tensors: Sequence[Any]) -> bool:
        edges = [history.edge_of(tensor) for tensor in tensors if isinstance(tensor, Tensor)]
        nodes = reachable([edge for edge in edges if edge is not None], ()) if state.grad_enabled else ()
        return any(not node.edges and node not in self.own for node in nodes)

    def released(self, tree: Any) -> Any:
        """The values for the caller: with history only if that leads to something of the caller's."""

        def release(tensor: Tensor) -> Tensor:
            return tensor if self._reaches_outside([tensor]) else history.twin(tensor, recorded=False)

        return pytree.tree_map_only(Tensor, release, tree)

    def pull(self, cotangents: Sequence[Any], retain_graph: bool, create_graph: bool | None) -> Any:
        if create_graph is None:
            create_graph = self._reaches_outside([*self.outputs, *cotangents])
        pairs = [pair for pair in zip(self.outputs, cotangents, strict=True) if pair[0].requires_grad]
        found: Sequence[Any] = [None] * len(self.inputs)
        if pairs:
            outputs, seeds = zip(*pairs, strict=True)
            retain = retain_graph or create_graph
            found = passes.grad(outputs, self.edges, seeds, retain, create_graph, allow_unused=True)
        grads = [aten.zeros_like(x) if grad is None else grad for x, grad in zip(self.inputs, found, strict=True)]
        return pytree.tree_unflatten(self.released(grads) if create_graph else grads, self.structure)


def vjp(func: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and the function from cotangents of that result to the gradients of `primals`."""
    recorded = _Pass(func, primals, has_aux)
    if any(output.dtype.kind < dtypes.FLOATING for output in recorded.outputs):
        raise RuntimeError("vjp(f, ...): All outputs of f must be floating-point or complex Tensors")

    def pull(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        leaves, structure = pytree.tree_flatten(cotangents)
        if structure != recorded.output_structure:
            raise RuntimeError(f"expected cotangents of the structure {recorded.output_structure}, got {structure}")
        return recorded.pull(leaves, retain_graph, create_graph)

    return recorded.released(recorded.output), pull, *([recorded.released(recorded.aux)] if has_aux else [])


def grad_and_value(func: Callable[..., Any], argnums: ArgNums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A function that gives the gradient of `func`'s scalar result by the arguments `argnums`, and that result."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        primals, restricted = with_arguments(func, args, kwargs, argnums)
        recorded = _Pass(restricted, primals, has_aux)
        if not isinstance(recorded.output, Tensor) or recorded.output.ndim:
            raise RuntimeError(
                "grad: Expected f(*args) to return a scalar Tensor. For other results use vjp or jacrev."
            )
        value = recorded.released((recorded.output, recorded.aux) if has_aux else recorded.output)
        grads = recorded.pull([None], retain_graph=False, create_graph=None)
        return grads[0] if isinstance(argnums, int) else grads, value

    return differentiated


def grad(func: Callable[..., Any], argnums: ArgNums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A function that gives the gradient of `func`'s scalar result by the arguments `argnums`."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        grads, value = grad_and_value(func, argnums, has_aux)(*args, **kwargs)
        return (grads, value[1]) if has_aux else grads

    return differentiated


def jvp(func: Callable[..., Any], primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False) -> Any:
    """`func(*primals)`, and its derivative in the direction `tangents`."""
    if not isinstance(primals, tuple):
        raise RuntimeError("jvp(f, primals, tangents): Expected primals to be a tuple.")
    (points, structure), (directions, other) = _tensors(primals, "primals"), _tensors(tangents, "tangents")
    if structure != other:
        raise RuntimeError(
            "jvp(f, primals, tangents): Expected primals and tangents to have the same python structure."
        )
    with forward_ad.dual_level(), Transform(TransformType.Jvp):
        arguments = pytree.tree_unflatten(list(map(forward_ad.make_dual, points, directions)), structure)
        output, aux = _split(func(*arguments), has_aux)
        leaves, structure = _tensors(output, "the function's results")
        values, found = zip(*map(forward_ad.unpack_dual, leaves), strict=True)
    if strict and any(tangent is None for tangent in found):
        raise RuntimeError("jvp(f, primals, tangents, strict=True): The output of f is independent of the inputs.")
    slopes = [aten.zeros_like(value) if slope is None else slope for value, slope in zip(values, found, strict=True)]
    return *(pytree.tree_unflatten(list(each), structure) for each in (values, slopes)), *([aux] if has_aux else [])


def linearize(func: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[..., Any]]:
    """`func(*primals)`, and the function from tangents to its derivative there. That one runs `func` on each call."""
    return func(*primals), lambda *tangents: jvp(func, primals, tangents)[1]
