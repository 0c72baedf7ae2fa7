"""Gradient clipping, in a fixed number of operator calls and with no branch on the data."""

import types
import warnings
from collections.abc import Iterable

import tshim
from tshim import Tensor

Tensors = Tensor | Iterable[Tensor]


def _listed(tensors: Tensors) -> list[Tensor]:
    listed = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    if not listed and isinstance(tensors, types.GeneratorType):
        warnings.warn("`parameters` is an empty generator, so nothing is clipped", stacklevel=3)
    return listed


def _gradients(parameters: Tensors) -> list[Tensor]:
    return [parameter.grad for parameter in _listed(parameters) if parameter.grad is not None]


def _by_device(tensors: list[Tensor]) -> list[list[Tensor]]:
    groups: dict[object, list[Tensor]] = {}
    for tensor in tensors:
        groups.setdefault(tensor.device, []).append(tensor)
    return list(groups.values())


def _scale(grads: list[Tensor], max_norm: float, total_norm: Tensor) -> None:
    with tshim.no_grad():
        factor = (float(max_norm) / (total_norm + 1e-6)).clamp(max=1.0)
        for group in _by_device(grads):
            tshim._foreach_mul_(group, factor.to(group[0].device))


def _get_total_norm(
    tensors: Tensors, norm_type: float = 2.0, error_if_nonfinite: bool = False, foreach: bool | None = None
) -> Tensor:
    """Return the norm of all these tensors' elements, taken as one vector."""
    groups, order = _by_device(_listed(tensors)), float(norm_type)
    if not groups:
        return tshim.tensor(0.0)
    with tshim.no_grad():
        norms = [tshim.stack(tshim._foreach_norm(group, order)) for group in groups]
        joined = norms[0] if len(norms) == 1 else tshim.cat([part.to(norms[0].device) for part in norms])
        total = tshim.linalg.vector_norm(joined, order)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(
            f"The total norm of order {order} for gradients from `parameters` is non-finite. "
            "Pass error_if_nonfinite=False to scale by it anyway."
        )
    return total


def _clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale gradients, whose norm is already known, down to at most `max_norm`."""
    _scale(_gradients(parameters), max_norm, total_norm)


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale gradients down to a joint norm of at most `max_norm`, and return the norm that they had.

    Call it between `backward()` and the optimizer's `step()`.

    Formula:
        grad *= min(1, max_norm / (norm + 1e-6)), where norm is that of all the gradients as one vector

    Args:
        parameters: A tensor, or several. Those with no gradient are passed over.
        max_norm: The largest norm to allow.
        norm_type: The order of the norm, which may be `inf`.
        error_if_nonfinite: Raise if the norm is NaN or infinite.
        foreach: Has no effect.

    Example:
        >>> import tshim as torch
        >>> weight = torch.nn.Parameter(torch.zeros(2))
        >>> weight.grad = torch.tensor([3.0, 4.0])
        >>> torch.nn.utils.clip_grad_norm_([weight], max_norm=1.0)
        tensor(5.)
        >>> weight.grad
        tensor([0.6000, 0.8000])
    """
    grads = _gradients(parameters)
    total = _get_total_norm(grads, norm_type, error_if_nonfinite)
    _scale(grads, max_norm, total)
    return total


def clip_grad_norm(
    parameters: Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The deprecated name of `clip_grad_norm_`."""
    warnings.warn("`clip_grad_norm` is now deprecated: write `clip_grad_norm_`", FutureWarning, stacklevel=2)
    return clip_grad_norm_(parameters, max_norm, norm_type, error_if_nonfinite, foreach)


def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamp each element of each gradient to ±clip_value."""
    with tshim.no_grad():
        for grad in _gradients(parameters):
            grad.clamp_(-float(clip_value), float(clip_value))
