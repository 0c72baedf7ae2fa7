"""The structure of a tree, without its leaves."""

from collections import namedtuple
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tshim.utils._pytree.containers import STANDARD_DICT_TYPES
from tshim.utils._pytree.registry import SUPPORTED_NODES, Context, PyTree, _get_node_type


def _hashable(context: Context) -> Any:
    if isinstance(context, list | tuple):
        return tuple(map(_hashable, context))
    return len(context) if isinstance(context, dict | set) else context


class TreeSpec:
    """A node's type and context, and its children's structures. A leaf has the type None."""

    def __init__(self, type: Any, context: Context, children_specs: Iterable["TreeSpec"]) -> None:
        self.type, self.context, self.children_specs = type, context, list(children_specs)
        self.num_children = len(self.children_specs)
        self.num_nodes: int = 1 + sum(child.num_nodes for child in self.children_specs)
        self.num_leaves: int = 1 if type is None else sum(child.num_leaves for child in self.children_specs)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TreeSpec):
            return NotImplemented
        return (self.type, self.context, self.children_specs) == (other.type, other.context, other.children_specs)

    def __hash__(self) -> int:
        return hash((self.type, _hashable(self.context), *self.children_specs))

    def __repr__(self, indent: int = 0) -> str:
        if self.type is None:
            return "*"
        children = f",\n{' ' * (indent + 2)}".join(child.__repr__(indent + 2) for child in self.children_specs)
        return f"TreeSpec({self.type.__name__}, {self.context}, [{children}])"

    def is_leaf(self) -> bool:
        """Whether the whole tree is one leaf."""
        return self.type is None

    def children(self) -> list["TreeSpec"]:
        """The children's structures."""
        return list(self.children_specs)

    def child(self, index: int) -> "TreeSpec":
        """One child's structure."""
        return self.children_specs[index]

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        """The tree that has these leaves."""
        listed = list(leaves)
        if len(listed) != self.num_leaves:
            raise ValueError(f"`leaves` has length {len(listed)}, but the spec holds {self.num_leaves} items: {self}")
        return self._build(iter(listed))

    def _build(self, leaves: Iterator[Any]) -> PyTree:
        if self.type is None:
            return next(leaves)
        children = [child._build(leaves) for child in self.children_specs]
        return SUPPORTED_NODES[self.type].unflatten_fn(children, self.context)

    def flatten_up_to(self, tree: PyTree) -> list[PyTree]:
        """The subtrees of `tree` at this structure's leaves. Dicts match by key, whatever their order or class."""
        if self.type is None:
            return [tree]
        pairs = zip(self.children_specs, self._children_of(tree), strict=True)
        return [subtree for spec, child in pairs for subtree in spec.flatten_up_to(child)]

    def _children_of(self, tree: PyTree) -> list[PyTree]:
        kind = _get_node_type(tree)
        if {kind, self.type} <= STANDARD_DICT_TYPES:
            keys = self.context[1] if hasattr(self.type, "default_factory") else self.context
            if set(keys) != set(tree):
                raise ValueError(f"Node keys mismatch; expected {keys}, but got {list(tree)}.")
            return [tree[key] for key in keys]
        if kind is not self.type:
            raise ValueError(f"Node type mismatch; expected {self.type!r}, but got {kind!r}.")
        children, context = SUPPORTED_NODES[kind].flatten_fn(tree)
        if len(children) != self.num_children:
            raise ValueError(f"Node arity mismatch; expected {self.num_children}, but got {len(children)}.")
        # A deque's greatest length is no part of its shape.
        if context != self.context and not hasattr(kind, "maxlen"):
            what = "type" if kind is namedtuple else "context"
            raise ValueError(f"Node {what} mismatch; expected {self.context!r}, but got {context!r}.")
        return children


class LeafSpec(TreeSpec):
    """The structure of a leaf."""

    def __init__(self) -> None:
        super().__init__(None, None, ())


LEAF = LeafSpec()


def treespec_leaf() -> LeafSpec:
    """The structure of a leaf."""
    return LEAF


def treespec_tuple(iterable: Iterable[TreeSpec] = (), /) -> TreeSpec:
    """The structure of a tuple of these structures."""
    return TreeSpec(tuple, None, iterable)


def treespec_dict(mapping: Mapping[Any, TreeSpec] | Iterable[Any] = (), /, **kwargs: TreeSpec) -> TreeSpec:
    """The structure of a dict of these structures."""
    children = dict(mapping, **kwargs)
    return TreeSpec(dict, list(children), children.values())
