"""The types that count as the nodes of a tree. Anything else is a leaf, None included."""

import dataclasses
import warnings
from collections import namedtuple
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tshim._registry.results import NamedResult
from tshim.utils._pytree.keys import GetAttrKey, KeyEntry, SequenceKey

PyTree: TypeAlias = Any
Context: TypeAlias = Any
DumpableContext: TypeAlias = Any
FlattenFn: TypeAlias = Callable[[PyTree], tuple[list[Any], Context]]
UnflattenFn: TypeAlias = Callable[[Iterable[Any], Context], PyTree]
FlattenWithKeysFn: TypeAlias = Callable[[PyTree], tuple[list[tuple[KeyEntry, Any]], Context]]
ToDumpableContextFn: TypeAlias = Callable[[Context], DumpableContext]
FromDumpableContextFn: TypeAlias = Callable[[DumpableContext], Context]


class NodeDef(NamedTuple):
    type: Any
    flatten_fn: FlattenFn
    unflatten_fn: UnflattenFn
    flatten_with_keys_fn: FlattenWithKeysFn | None


class _SerializeNodeDef(NamedTuple):
    typ: Any
    serialized_type_name: str | None
    to_dumpable_context: ToDumpableContextFn | None
    from_dumpable_context: FromDumpableContextFn | None


SUPPORTED_NODES: dict[Any, NodeDef] = {}
SUPPORTED_SERIALIZED_TYPES: dict[Any, _SerializeNodeDef] = {}
SERIALIZED_TYPE_TO_PYTHON_TYPE: dict[str, Any] = {}
CONSTANT_NODES: set[type] = set()


def register_pytree_node(
    cls: Any,
    flatten_fn: FlattenFn,
    unflatten_fn: UnflattenFn,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: ToDumpableContextFn | None = None,
    from_dumpable_context: FromDumpableContextFn | None = None,
    flatten_with_keys_fn: FlattenWithKeysFn | None = None,
) -> None:
    """Make a class a node. `flatten_fn` gives `(children, context)`, and `unflatten_fn` takes those two."""
    if cls in SUPPORTED_NODES:
        raise ValueError(f"{cls} is already registered as pytree node.")
    if (to_dumpable_context is None) != (from_dumpable_context is None):
        raise ValueError(f"give both to_dumpable_context and from_dumpable_context for {cls}, or neither")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)
    serial = _SerializeNodeDef(cls, serialized_type_name, to_dumpable_context, from_dumpable_context)
    SUPPORTED_SERIALIZED_TYPES[cls] = serial
    if serialized_type_name is not None:
        SERIALIZED_TYPE_TO_PYTHON_TYPE[serialized_type_name] = cls


def _register_pytree_node(cls: Any, flatten_fn: FlattenFn, unflatten_fn: UnflattenFn, **options: Any) -> None:
    """The older name of `register_pytree_node`, which replaces an earlier registration."""
    if cls in SUPPORTED_NODES:
        warnings.warn(f"{cls} is already registered as pytree node, and is now registered anew", stacklevel=2)
        _deregister_pytree_node(cls)
    register_pytree_node(cls, flatten_fn, unflatten_fn, **options)


def _deregister_pytree_node(cls: Any) -> None:
    del SUPPORTED_NODES[cls]
    SERIALIZED_TYPE_TO_PYTHON_TYPE.pop(SUPPORTED_SERIALIZED_TYPES.pop(cls).serialized_type_name or "", None)
    CONSTANT_NODES.discard(cls)


def keyed(flatten: FlattenFn, keys: Callable[[Any, Context], Iterable[KeyEntry]]) -> FlattenWithKeysFn:
    """A `flatten_with_keys_fn`, given the keys as a function of the node and its context."""

    def flatten_with_keys(node: Any) -> tuple[list[tuple[KeyEntry, Any]], Context]:
        children, context = flatten(node)
        return list(zip(keys(node, context), children, strict=True)), context

    return flatten_with_keys


def register_dataclass(
    cls: Any,
    *,
    field_names: Sequence[str] | None = None,
    drop_field_names: Sequence[str] | None = None,
    serialized_type_name: str | None = None,
) -> None:
    """Make a dataclass a node, whose children are its fields that are not None. Dropped fields take their defaults."""
    if dataclasses.is_dataclass(cls):
        accepted = [field.name for field in dataclasses.fields(cls) if field.init]
        if field_names is not None and {*field_names, *(drop_field_names or ())} != set(accepted):
            raise ValueError(f"field_names and drop_field_names must together be the fields {accepted}")
        field_names = accepted if field_names is None else field_names
    if field_names is None:
        raise ValueError(f"field_names must be given, since {cls} is not a dataclass")
    names = list(field_names)

    def flatten(node: Any) -> tuple[list[Any], Context]:
        present = [name for name in names if getattr(node, name) is not None]
        absent = [name for name in names if name not in present]
        return [getattr(node, name) for name in present], [present, absent]

    def unflatten(children: Iterable[Any], context: Context) -> Any:
        return cls(**dict.fromkeys(context[1]) | dict(zip(context[0], children, strict=True)))

    with_keys = keyed(flatten, lambda node, context: map(GetAttrKey, context[0]))
    _register_pytree_node(
        cls, flatten, unflatten, serialized_type_name=serialized_type_name, flatten_with_keys_fn=with_keys
    )


@dataclasses.dataclass(frozen=True)
class ConstantNode:
    value: Any


def register_constant(cls: type) -> None:
    """Make a class a node without leaves: an instance is part of the structure."""
    if cls.__eq__ is object.__eq__ or cls.__hash__ is None:
        raise TypeError(f"register_constant needs {cls.__name__} to define __eq__ and __hash__")

    def flatten(node: Any) -> tuple[list[Any], Context]:
        return [], ConstantNode(node)

    _register_pytree_node(cls, flatten, lambda _, context: context.value, flatten_with_keys_fn=flatten)
    CONSTANT_NODES.add(cls)


def is_constant_class(cls: type) -> bool:
    """Whether `register_constant` was called for it."""
    return isinstance(cls, type) and cls in CONSTANT_NODES


def is_namedtuple_class(cls: Any) -> bool:
    """Whether this class came from `namedtuple`, or derives from one that did."""
    is_tuple = isinstance(cls, type) and issubclass(cls, tuple)
    return is_tuple and isinstance(getattr(cls, "_fields", None), tuple) and hasattr(cls, "_make")


def is_structseq_class(cls: Any) -> bool:
    """Whether this is a named tuple of C's kind, such as `time.struct_time` or an operator's named results."""
    return isinstance(cls, type) and issubclass(cls, tuple) and isinstance(getattr(cls, "n_fields", None), int)


def is_namedtuple_instance(obj: Any) -> bool:
    """See `is_namedtuple_class`."""
    return is_namedtuple_class(type(obj))


def is_structseq_instance(obj: Any) -> bool:
    """See `is_structseq_class`."""
    return is_structseq_class(type(obj))


def is_namedtuple(obj: Any) -> bool:
    """Whether this is a namedtuple class or instance."""
    return is_namedtuple_class(obj) or is_namedtuple_instance(obj)


def is_structseq(obj: Any) -> bool:
    """Whether this is a struct sequence class or instance."""
    return is_structseq_class(obj) or is_structseq_instance(obj)


def _sequence_flatten(node: Any) -> tuple[list[Any], Context]:
    return list(node), None


def positions(node: Any, context: Context) -> Iterable[KeyEntry]:
    return map(SequenceKey, range(len(node)))


def register_sequence(cls: Any, name: str | None) -> None:
    with_keys = keyed(_sequence_flatten, positions)
    _register_pytree_node(
        cls, _sequence_flatten, lambda items, _: cls(items), serialized_type_name=name, flatten_with_keys_fn=with_keys
    )


def _get_node_type(tree: Any) -> Any:
    """The key in `SUPPORTED_NODES`. All namedtuples share one."""
    cls = type(tree)
    if cls is not tuple and issubclass(cls, tuple):
        if is_namedtuple_class(cls):
            return namedtuple
        # These classes are made on first use.
        if issubclass(cls, NamedResult) and cls not in SUPPORTED_NODES:
            register_sequence(cls, None)
    return cls


def tree_is_leaf(tree: PyTree, is_leaf: Callable[[PyTree], bool] | None = None) -> bool:
    """Whether flattening stops here."""
    return (is_leaf is not None and bool(is_leaf(tree))) or _get_node_type(tree) not in SUPPORTED_NODES
