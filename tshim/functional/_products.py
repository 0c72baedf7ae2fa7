"""The Python forms of `einsum`, `tensordot` and `chain_matmul`."""

import string
from collections.abc import Sequence
from typing import Any

from tshim._core.tensor import Tensor
from tshim._registry import aten

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _term(sublist: Any) -> str:
    for label in sublist:
        if label is not Ellipsis and not 0 <= label < len(_LETTERS):
            raise ValueError(f"einsum(): the subscript {label} is not within the valid range [0, {len(_LETTERS)})")
    return "".join("..." if label is Ellipsis else _LETTERS[label] for label in sublist)


def equation_and_operands(args: Sequence[Any]) -> Sequence[Any]:
    """Any form of `einsum`'s arguments, as the equation followed by each operand."""
    if len(args) < 2:
        raise ValueError("einsum(): give an equation and its operands, or each operand followed by its subscripts")
    equation, *operands = args
    if isinstance(equation, Tensor):
        equation = ",".join(map(_term, args[1::2])) + (f"->{_term(args[-1])}" if len(args) % 2 else "")
        operands = list(args[:-1:2])
    elif len(operands) == 1 and isinstance(operands[0], (list, tuple)):
        operands = list(operands[0])
    return [equation, *operands]


def einsum(*args: Any) -> Tensor:
    """Multiply tensors and sum over the subscripts that the output leaves out.

    An equation gives each dimension a letter, and `...` stands for any others. Without `->`, the output has the letters
    that occur once, in alphabetical order.

    Formula:
        "ij,jk->ik" means y[i, k] = sum over j of a[i, j] * b[j, k]

    Args:
        *args: An equation and its operands, as in `einsum("ij,jk->ik", a, b)`, or each operand followed by its
            subscripts as numbers, as in `einsum(a, [0, 1], b, [1, 2], [0, 2])`.

    Shape:
        One dimension for each letter of the output. Sizes that share a letter must be equal, or 1.

    Example:
        >>> import tshim as torch
        >>> x = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
        >>> torch.einsum("ij,jk->ik", x, x)
        tensor([[ 7., 10.],
                [15., 22.]])
        >>> torch.einsum("ii", x)
        tensor(5.)
    """
    equation, *operands = equation_and_operands(args)
    return aten.einsum(equation, operands)


def tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: Tensor | None = None) -> Tensor:
    """Contract the last `dims` dimensions of `a` with the first of `b`, or the two lists of dimensions in `dims`."""
    if isinstance(dims, Tensor):
        dims = int(dims.item()) if dims.numel() == 1 else dims.tolist()
    if isinstance(dims, int):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise RuntimeError(f"tensordot expects dims from 0 to {min(a.ndim, b.ndim)}, but got dims={dims}")
        dims = list(range(-dims, 0)), list(range(dims))
    elif not isinstance(dims, (list, tuple)):
        raise RuntimeError(f"tensordot expects dims to be an int or two lists of dimensions, but got {dims!r}")
    dims_a, dims_b = dims
    return aten.tensordot(a, b, dims_a, dims_b, out=out)


def chain_matmul(*matrices: Tensor, out: Tensor | None = None) -> Tensor:
    """The product of the matrices, in the cheapest order. `linalg.multi_dot` replaces this."""
    return aten.chain_matmul(matrices, out=out)
