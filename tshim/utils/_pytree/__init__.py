"""Nested containers as trees of leaves. Unlike in JAX, a dict keeps its order and None is a leaf."""

# ruff: noqa: F401

from tshim.utils._pytree.containers import (
    BUILTIN_TYPES,
    STANDARD_DICT_TYPES,
    _dict_flatten,
    _dict_flatten_with_keys,
    _dict_unflatten,
    _register_namedtuple,
)
from tshim.utils._pytree.keys import GetAttrKey, KeyEntry, KeyPath, MappingKey, SequenceKey, key_get, keystr
from tshim.utils._pytree.registry import (
    CONSTANT_NODES,
    SERIALIZED_TYPE_TO_PYTHON_TYPE,
    SUPPORTED_NODES,
    SUPPORTED_SERIALIZED_TYPES,
    ConstantNode,
    Context,
    DumpableContext,
    FlattenFn,
    FlattenWithKeysFn,
    FromDumpableContextFn,
    NodeDef,
    PyTree,
    ToDumpableContextFn,
    UnflattenFn,
    _deregister_pytree_node,
    _get_node_type,
    _register_pytree_node,
    is_constant_class,
    is_namedtuple,
    is_namedtuple_class,
    is_namedtuple_instance,
    is_structseq,
    is_structseq_class,
    is_structseq_instance,
    register_constant,
    register_dataclass,
    register_pytree_node,
    tree_is_leaf,
)
from tshim.utils._pytree.serialization import treespec_dumps, treespec_loads, treespec_pprint
from tshim.utils._pytree.spec import LeafSpec, TreeSpec, treespec_dict, treespec_leaf, treespec_tuple
from tshim.utils._pytree.traversal import (
    _broadcast_to_and_flatten,
    arg_tree_leaves,
    map_only,
    tree_all,
    tree_all_only,
    tree_any,
    tree_any_only,
    tree_flatten,
    tree_flatten_with_path,
    tree_iter,
    tree_leaves,
    tree_leaves_with_path,
    tree_map,
    tree_map_,
    tree_map_only,
    tree_map_only_,
    tree_map_with_path,
    tree_structure,
    tree_unflatten,
)

PyTreeSpec = TreeSpec
FlattenFunc, UnflattenFunc, FlattenWithKeysFunc = FlattenFn, UnflattenFn, FlattenWithKeysFn
_list_flatten, _list_unflatten, _list_flatten_with_keys = SUPPORTED_NODES[list][1:]
