"""Flattening trees, and mapping over their leaves."""

import functools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from tshim.utils._pytree.keys import KeyPath
from tshim.utils._pytree.registry import SUPPORTED_NODES, NodeDef, PyTree, _get_node_type
from tshim.utils._pytree.spec import LEAF, TreeSpec

Function: TypeAlias = Callable[..., Any]
# Where it gives true, a node counts as a leaf.
IsLeaf: TypeAlias = Callable[[PyTree], bool] | None


def _node(tree: PyTree, is_leaf: IsLeaf) -> NodeDef | None:
    return None if is_leaf is not None and is_leaf(tree) else SUPPORTED_NODES.get(_get_node_type(tree))


def _collect(tree: PyTree, is_leaf: IsLeaf, leaves: list[Any]) -> TreeSpec:
    if (node := _node(tree, is_leaf)) is None:
        leaves.append(tree)
        return LEAF
    children, context = node.flatten_fn(tree)
    return TreeSpec(node.type, context, [_collect(child, is_leaf, leaves) for child in children])


def tree_flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves, and the structure that puts them together again."""
    leaves: list[Any] = []
    return leaves, _collect(tree, is_leaf, leaves)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """The inverse of `tree_flatten`."""
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"Expected `treespec` to be an instance of TreeSpec, but got {type(treespec).__name__}")
    return treespec.unflatten(leaves)


def tree_iter(tree: PyTree, is_leaf: IsLeaf = None) -> Iterator[Any]:
    """The leaves, one at a time."""
    if (node := _node(tree, is_leaf)) is None:
        yield tree
    else:
        for child in node.flatten_fn(tree)[0]:
            yield from tree_iter(child, is_leaf)


def tree_leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves."""
    return list(tree_iter(tree, is_leaf))


def arg_tree_leaves(*args: PyTree, **kwargs: PyTree) -> list[Any]:
    """The leaves of a call's arguments."""
    return tree_leaves((args, kwargs))


def tree_structure(tree: PyTree, is_leaf: IsLeaf = None) -> TreeSpec:
    """The structure."""
    return _collect(tree, is_leaf, [])


def _rows(tree: PyTree, rests: Iterable[PyTree], is_leaf: IsLeaf) -> tuple[Iterable[tuple[Any, ...]], TreeSpec]:
    leaves, spec = tree_flatten(tree, is_leaf)
    return zip(leaves, *map(spec.flatten_up_to, rests), strict=True), spec


def tree_map(func: Function, tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """A tree of `func(leaf, *others)`. The other trees may go deeper than the first."""
    rows, spec = _rows(tree, rests, is_leaf)
    return spec.unflatten([func(*row) for row in rows])


def tree_map_(func: Function, tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """Call `func` as `tree_map` does, for its effects, and return the tree itself."""
    for row in _rows(tree, rests, is_leaf)[0]:
        func(*row)
    return tree


def map_only(type_or_types_or_pred: Any, /) -> Callable[[Function], Function]:
    """Decorator: values that are not of these types, or fail this test, pass through unchanged."""
    wanted = type_or_types_or_pred
    by_type = isinstance(wanted, type | tuple | types.UnionType)
    if not by_type and not callable(wanted):
        raise TypeError(f"expected a type, a tuple of types or a predicate, but got {wanted!r}")

    def decorate(func: Function) -> Function:
        return functools.wraps(func)(lambda x: func(x) if (isinstance(x, wanted) if by_type else wanted(x)) else x)

    return decorate


def tree_map_only(type_or_types_or_pred: Any, /, func: Function, tree: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """`tree_map` on the leaves that are of these types, or pass this test."""
    return tree_map(map_only(type_or_types_or_pred)(func), tree, is_leaf=is_leaf)


def tree_map_only_(type_or_types_or_pred: Any, /, func: Function, tree: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """`tree_map_` on the leaves that are of these types, or pass this test."""
    return tree_map_(map_only(type_or_types_or_pred)(func), tree, is_leaf=is_leaf)


def tree_all(pred: Function, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf passes."""
    return all(map(pred, tree_iter(tree, is_leaf)))


def tree_any(pred: Function, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether some leaf passes."""
    return any(map(pred, tree_iter(tree, is_leaf)))


def tree_all_only(type_or_types: Any, /, pred: Function, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf of these types passes."""
    return tree_all(lambda leaf: not isinstance(leaf, type_or_types) or pred(leaf), tree, is_leaf)


def tree_any_only(type_or_types: Any, /, pred: Function, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    """Whether some leaf of these types passes."""
    return tree_any(lambda leaf: isinstance(leaf, type_or_types) and pred(leaf), tree, is_leaf)


def _with_paths(path: KeyPath, tree: PyTree, is_leaf: IsLeaf) -> Iterator[tuple[KeyPath, Any]]:
    if (node := _node(tree, is_leaf)) is None:
        yield path, tree
    elif node.flatten_with_keys_fn is None:
        raise ValueError(f"{node.type} has no key paths: pass a flatten_with_keys_fn to register_pytree_node")
    else:
        for key, child in node.flatten_with_keys_fn(tree)[0]:
            yield from _with_paths((*path, key), child, is_leaf)


def tree_leaves_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    """A `(path, leaf)` pair for each leaf."""
    return list(_with_paths((), tree, is_leaf))


def tree_flatten_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    """`tree_flatten`, with `(path, leaf)` pairs."""
    return tree_leaves_with_path(tree, is_leaf), tree_structure(tree, is_leaf)


def tree_map_with_path(func: Function, tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """A tree of `func(path, leaf, *others)`."""
    paths = (path for path, _ in tree_leaves_with_path(tree, is_leaf))
    return tree_map(lambda *row: func(next(paths), *row), tree, *rests, is_leaf=is_leaf)


def _broadcast_to_and_flatten(tree: PyTree, treespec: TreeSpec, is_leaf: IsLeaf = None) -> list[Any] | None:
    """One value for each leaf of `treespec`, from a tree that may stop short of them. None if the two disagree."""
    leaves, spec = tree_flatten(tree, is_leaf)
    try:
        subtrees = spec.flatten_up_to(treespec.unflatten(range(treespec.num_leaves)))
    except ValueError:
        return None
    values = {index: leaf for leaf, subtree in zip(leaves, subtrees, strict=True) for index in tree_iter(subtree)}
    return [values[index] for index in range(treespec.num_leaves)]
