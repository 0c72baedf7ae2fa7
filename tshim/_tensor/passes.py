"""`backward` and `grad`: checking their arguments, and starting the engine."""

import warnings
from collections.abc import Mapping
from typing import Any

from tshim._core.mistakes import warn
from tshim._core.state import state
from tshim._core.tensor import Tensor, access
from tshim._dispatch.vmap import VMAP
from tshim._registry import aten
from tshim._tape import batches, engine, history
from tshim._tape.batches import Level
from tshim._tape.node import Edge, Node


def _is_edge(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], Node)


def _listed(values: Any) -> list[Any]:
    if isinstance(values, Mapping):
        return list(values.values())
    return [values] if isinstance(values, Tensor) or _is_edge(values) else list(values)


def _edge(tensor: Any, problem: str) -> Edge:
    if _is_edge(tensor):
        return tensor[0], tensor[1]
    if not isinstance(tensor, Tensor):
        raise TypeError(f"gradients are taken of tensors and with respect to tensors, not {type(tensor).__name__}")
    edge = history.edge_of(access(tensor))
    if edge is None:
        raise RuntimeError(problem)
    return edge


def _seed(output: Any, grad: Any) -> Tensor:
    if _is_edge(output):
        spec = output[0].variable._spec if output[0].is_leaf else output[0].outputs[output[1]]
        output = aten.empty((), dtype=spec.dtype, device=spec.device).expand(spec.shape)
    if grad is None:
        if output.numel() != 1:
            raise RuntimeError("grad can be implicitly created only for scalar outputs")
        if output.is_complex():
            raise RuntimeError(f"grad can be implicitly created only for real scalar outputs but got {output.dtype}")
        return aten.ones(output._spec.shape, dtype=output.dtype, device=output.device)
    if not isinstance(grad, Tensor):
        raise TypeError(f"gradients can be either Tensors or None, but got {type(grad).__name__}")
    if grad.shape != output.shape:
        raise RuntimeError(f"Mismatch in shape: a gradient has {grad.shape} and its output has {output.shape}.")
    if grad.is_complex() != output.is_complex():
        raise RuntimeError(f"Mismatch in dtype: a gradient has {grad.dtype} and its output has {output.dtype}.")
    return grad.to(output.device, output.dtype)


def _roots(outputs: Any, grads: Any) -> list[tuple[Edge, Tensor]]:
    if state.trace is not None:
        state.trace.ran_backward = True
    outputs = _listed(outputs)
    grads = [None] * len(outputs) if grads is None else _listed(grads)
    if len(grads) != len(outputs):
        raise RuntimeError(f"got {len(outputs)} tensors and {len(grads)} gradients")
    return [
        (
            _edge(output, f"element {n} of tensors does not require grad and does not have a grad_fn"),
            _seed(output, grad),
        )
        for n, (output, grad) in enumerate(zip(outputs, grads, strict=True))
    ]


def _sinks(inputs: list[Tensor]) -> list[Edge]:
    if not inputs:
        raise RuntimeError("`inputs` argument cannot be empty.")
    return [_edge(tensor, "One of the differentiated Tensors does not require grad") for tensor in inputs]


def backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: Any = None,
    inputs: Any = None,
) -> None:
    """Add the gradients of `tensors` to the `.grad` of the leaves that they depend on, or of `inputs` alone."""
    if grad_variables is not None and grad_tensors is not None:
        raise RuntimeError("give either `grad_tensors` or its old name `grad_variables`, not both")
    roots = _roots(tensors, grad_variables if grad_tensors is None else grad_tensors)
    sinks = None
    if inputs is not None:
        inputs = _listed(inputs)
        sinks = _sinks(inputs)
        for tensor in inputs:
            if isinstance(tensor, Tensor):
                tensor.retain_grad()
    if create_graph:
        warn(
            "Using backward() with create_graph=True makes each .grad hold the graph, which holds the tensor. "
            "Prefer autograd.grad, or set .grad to None after use."
        )
    retain = create_graph if retain_graph is None else retain_graph
    engine.run(roots, create_graph=create_graph, retain_graph=retain, sinks=sinks)


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """A tuple with the gradient of `outputs` with respect to each of `inputs`. No `.grad` is changed.

    Formula:
        result[j] = sum over i of grad_outputs[i] * d outputs[i] / d inputs[j]

    Args:
        outputs: A tensor, or several.
        inputs: A tensor that requires grad, or several. They need not be leaves.
        grad_outputs: A weight for each output, of its shape. One with a single element needs none.
        retain_graph: Keep the graph for another pass. By default it follows `create_graph`.
        create_graph: Record this pass, so that the gradients can be differentiated.
        only_inputs: Deprecated. Leave it True.
        allow_unused: Give None for an input that no output depends on, and do not raise.
        is_grads_batched: `grad_outputs` have a leading batch dimension, and so will the results.
        materialize_grads: Give zeros for an unused input.

    Shape:
        Each gradient has the shape of its input.

    Example:
        >>> import tshim as torch
        >>> x = torch.tensor(2.0, requires_grad=True)
        >>> (slope,) = torch.autograd.grad(x**3, x, create_graph=True)
        >>> slope.item(), torch.autograd.grad(slope, x)
        (12.0, (tensor(12.),))
    """
    if not only_inputs:
        warnings.warn(
            "only_inputs is deprecated and has no effect: `backward` fills in `.grad`", FutureWarning, stacklevel=2
        )
    if is_grads_batched:
        seeds = _listed(grad_outputs)
        level = Level(len(seeds[0]), "error")
        with VMAP.using((*state.levels, level)):
            seeds = [batches.hide(seed, level) for seed in seeds]
            options = retain_graph, create_graph, True, allow_unused, False, materialize_grads
            return tuple(g if g is None else batches.reveal(g, level) for g in grad(outputs, inputs, seeds, *options))
    if materialize_grads and allow_unused is False:
        raise ValueError("Expected allow_unused to be True or not passed when materialize_grads=True")
    listed = _listed(inputs)
    roots, sinks = _roots(outputs, grad_outputs), _sinks(listed)
    retain = create_graph if retain_graph is None else retain_graph
    found = engine.run(roots, create_graph=create_graph, retain_graph=retain, sinks=sinks, accumulate=False)
    grads = [found.get(sink) for sink in sinks]
    for position, tensor in enumerate(listed):
        if grads[position] is None and materialize_grads:
            grads[position] = aten.zeros_like(tensor).requires_grad_(create_graph)
        elif grads[position] is None and not allow_unused:
            raise RuntimeError(
                f"The differentiated Tensor at index {position} appears to not have been used in the graph. "
                "Set allow_unused=True to get None for it."
            )
    return dict(zip(inputs, grads, strict=True)) if isinstance(inputs, Mapping) else tuple(grads)
