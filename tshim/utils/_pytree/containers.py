"""Python's containers as nodes. A dict keeps its order."""

import importlib
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Iterable
from typing import Any

from tshim._core.sizes import Size
from tshim.utils._pytree import registry
from tshim.utils._pytree.keys import GetAttrKey, MappingKey
from tshim.utils._pytree.registry import Context, keyed, positions

Flat = tuple[list[Any], Context]

STANDARD_DICT_TYPES = frozenset({dict, OrderedDict, defaultdict})
BUILTIN_TYPES = STANDARD_DICT_TYPES | {tuple, list, namedtuple, deque}


def _dict_flatten(d: Any) -> Flat:
    return list(d.values()), list(d.keys())


def _dict_unflatten(values: Iterable[Any], context: Context) -> dict[Any, Any]:
    return dict(zip(context, values, strict=True))


_dict_flatten_with_keys = keyed(_dict_flatten, lambda node, keys: map(MappingKey, keys))


def _register_namedtuple(cls: type, *, serialized_type_name: str) -> None:
    """Name a namedtuple class, so that a structure which holds it can be serialised."""
    registry.SUPPORTED_SERIALIZED_TYPES[cls] = registry._SerializeNodeDef(cls, serialized_type_name, None, None)
    registry.SERIALIZED_TYPE_TO_PYTHON_TYPE[serialized_type_name] = cls


def _namedtuple_name(cls: type) -> str | None:
    if cls not in registry.SUPPORTED_SERIALIZED_TYPES:
        raise NotImplementedError(f"Can't serialize TreeSpec of {cls}: name it first with _register_namedtuple")
    return registry.SUPPORTED_SERIALIZED_TYPES[cls].serialized_type_name


def named_type(name: str) -> Any:
    if name not in registry.SERIALIZED_TYPE_TO_PYTHON_TYPE:
        raise NotImplementedError(f"Deserializing {name} in pytree is not registered.")
    return registry.SERIALIZED_TYPE_TO_PYTHON_TYPE[name]


def _dump_factory(context: Context) -> dict[str, Any]:
    factory, keys = context
    return dict(default_factory_module=factory.__module__, default_factory_name=factory.__qualname__, dict_context=keys)


def _load_factory(dumped: dict[str, Any]) -> Context:
    module = importlib.import_module(dumped["default_factory_module"])
    return [getattr(module, dumped["default_factory_name"]), dumped["dict_context"]]


def _register(cls: Any, flatten: Any, unflatten: Any, keys: Any, dump: Any = None, load: Any = None) -> None:
    registry.register_pytree_node(
        cls,
        flatten,
        unflatten,
        serialized_type_name=f"{cls.__module__}.{cls.__name__}",
        to_dumpable_context=dump,
        from_dumpable_context=load,
        flatten_with_keys_fn=keyed(flatten, keys),
    )


def _mapping_keys(node: Any, context: Context) -> Iterable[MappingKey]:
    return map(MappingKey, node)


registry.register_sequence(tuple, "builtins.tuple")
registry.register_sequence(list, "builtins.list")
_register(dict, _dict_flatten, _dict_unflatten, _mapping_keys)
_register(OrderedDict, _dict_flatten, lambda values, keys: OrderedDict(_dict_unflatten(values, keys)), _mapping_keys)
_register(deque, lambda node: (list(node), node.maxlen), deque, positions)
_register(
    namedtuple,
    lambda node: (list(node), type(node)),
    lambda values, cls: cls(*values),
    lambda node, cls: map(GetAttrKey, cls._fields),
    _namedtuple_name,
    named_type,
)
_register(
    defaultdict,
    lambda node: (list(node.values()), [node.default_factory, list(node)]),
    lambda values, context: defaultdict(context[0], _dict_unflatten(values, context[1])),
    _mapping_keys,
    _dump_factory,
    _load_factory,
)
# A size comes back as a plain tuple, since its leaves may no longer be integers.
registry.register_pytree_node(
    Size,
    *registry.SUPPORTED_NODES[tuple][1:3],
    serialized_type_name="torch.Size",
    flatten_with_keys_fn=registry.SUPPORTED_NODES[tuple].flatten_with_keys_fn,
)
