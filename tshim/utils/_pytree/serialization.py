"""A tree's structure as JSON, in PyTorch's format."""

import enum
import importlib
import json
import operator
from typing import Any

from tshim.utils._pytree.containers import named_type
from tshim.utils._pytree.registry import SUPPORTED_SERIALIZED_TYPES
from tshim.utils._pytree.spec import LEAF, TreeSpec

_PROTOCOL = 1


def _dump_enum(value: Any) -> dict[str, Any]:
    if not isinstance(value, enum.Enum):
        raise TypeError(f"Unable to serialize context {value!r}: register its node with a to_dumpable_context")
    return {"__enum__": True, "fqn": f"{type(value).__module__}:{type(value).__qualname__}", "name": value.name}


def _load_enum(value: dict[str, Any]) -> Any:
    if "__enum__" not in value:
        return value
    module, _, name = value["fqn"].partition(":")
    return operator.attrgetter(name)(importlib.import_module(module))[value["name"]]


def _dumped(spec: TreeSpec) -> dict[str, Any]:
    name = context = None
    if not spec.is_leaf():
        _, name, dump, _ = SUPPORTED_SERIALIZED_TYPES.get(spec.type, (None,) * 4)
        if name is None:
            raise NotImplementedError(f"{spec.type} cannot be serialized: register it with a serialized_type_name")
        context = dump(spec.context) if dump else json.dumps(spec.context, default=_dump_enum)
    return {"type": name, "context": context, "children_spec": list(map(_dumped, spec.children_specs))}


def _loaded(dumped: dict[str, Any]) -> TreeSpec:
    if dumped["type"] is None:
        return LEAF
    kind = named_type(dumped["type"])
    load = SUPPORTED_SERIALIZED_TYPES[kind].from_dumpable_context
    context = load(dumped["context"]) if load else json.loads(dumped["context"], object_hook=_load_enum)
    return TreeSpec(kind, context, map(_loaded, dumped["children_spec"]))


def _check_protocol(protocol: Any) -> None:
    if protocol != _PROTOCOL:
        raise ValueError(f"Unknown protocol {protocol}: the only one is {_PROTOCOL}")


def treespec_dumps(treespec: TreeSpec, protocol: int | None = None) -> str:
    """The structure as JSON. Each node type in it needs a `serialized_type_name`."""
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"Expected `treespec` to be an instance of TreeSpec, but got {type(treespec).__name__}")
    _check_protocol(_PROTOCOL if protocol is None else protocol)
    return json.dumps([_PROTOCOL, _dumped(treespec)], default=_dump_enum)


def treespec_loads(serialized: str) -> TreeSpec:
    """The inverse of `treespec_dumps`. It imports the modules that the text names, so give it only trusted text."""
    protocol, dumped = json.loads(serialized)
    _check_protocol(protocol)
    return _loaded(dumped)


class _Star:
    def __repr__(self) -> str:
        return "*"


def treespec_pprint(treespec: TreeSpec) -> str:
    """The repr of such a tree, with `*` for each leaf."""
    return repr(treespec.unflatten([_Star()] * treespec.num_leaves))
