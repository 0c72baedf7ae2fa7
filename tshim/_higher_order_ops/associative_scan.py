"""Running totals under any associative function."""

from collections.abc import Callable
from typing import Any

from tshim._higher_order_ops import scan
from tshim._registry import aten
from tshim.utils._pytree import tree_leaves, tree_map


def associative_scan(
    combine_fn: Callable[[Any, Any], Any], xs: Any, dim: int, reverse: bool = False, combine_mode: str = "pointwise"
) -> Any:
    """Each slice of `xs` along `dim`, combined with all before it. They are combined in turn, in either mode."""
    if combine_mode not in ("pointwise", "generic"):
        raise ValueError(f"combine_mode must be 'pointwise' or 'generic', not {combine_mode!r}")
    rows = tree_map(lambda x: x.movedim(dim, 0).flip(0) if reverse else x.movedim(dim, 0), xs)
    if len(tree_leaves(rows)[0]) > 1:
        first, rest = tree_map(lambda x: x[0], rows), tree_map(lambda x: x[1:], rows)
        _, totals = scan(lambda total, x: (combine_fn(total, x),) * 2, first, rest)
        rows = tree_map(lambda head, tail: aten.cat([head[None], tail]), first, totals)
    return tree_map(lambda x: (x.flip(0) if reverse else x.clone()).movedim(0, dim), rows)
