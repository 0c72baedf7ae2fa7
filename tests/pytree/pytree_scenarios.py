"""Trees, their paths and their serialised form."""

import collections
import dataclasses
import http
import importlib
import pickle
import time

from tests.recordings import outcome

Pair = collections.namedtuple("Pair", "left right")


def tools(torch):
    return importlib.import_module(f"{torch.__name__}.utils._pytree")


def forest(torch):
    return [
        None,
        {"z": [1, (2, None)], "a": {}},
        collections.OrderedDict(k=4, b=[]),
        collections.defaultdict(list, {2: 3, 1: 0}),
        collections.deque([1, 2], 3),
        torch.Size([2, 3]),
        Pair(1, [2]),
        {http.HTTPStatus.OK: 1, http.HTTPMethod.GET: {3}},
        torch.ones(2).max(0),
    ]


def structures(torch):
    pytree, found = tools(torch), []
    for tree in forest(torch):
        pairs, spec = pytree.tree_flatten_with_path(tree)
        paths = [(pytree.keystr(path), repr(path), pytree.key_get(tree, path), leaf) for path, leaf in pairs]
        counts = spec.num_leaves, spec.num_nodes, spec.num_children, spec.is_leaf(), isinstance(spec, pytree.LeafSpec)
        dumped = outcome(pytree.treespec_dumps, spec)
        restored = outcome(lambda dumped=dumped, spec=spec: pytree.treespec_loads(dumped) == spec)
        rebuilt = repr(pytree.tree_unflatten(pytree.tree_leaves(tree), spec))
        found.append([repr(spec), pytree.treespec_pprint(spec), paths, counts, dumped, restored, rebuilt])
    return found


def comparisons(torch):
    pytree = tools(torch)
    specs = [pytree.tree_structure(tree) for tree in ({"a": 1, "b": 2}, {"b": 1, "a": 2}, {"a": 0, "b": None}, [1, 2])]
    built = pytree.treespec_dict(a=pytree.treespec_leaf(), b=pytree.treespec_leaf())
    return [[a == b for b in specs] for a in specs], len({*specs, built, pickle.loads(pickle.dumps(built))})


def maps(torch):
    p, tree, seen = tools(torch), {"a": [1, "x"], "b": (2.5, None)}, []
    others = [{"b": ([1], 2), "a": [3, 4]}, collections.OrderedDict(tree), {"a": [1], "b": (1, 2)}, {"a": 1}, [1], 1]
    return [
        [outcome(p.tree_map, lambda *row: repr(row), tree, other) for other in others],
        p.tree_map(repr, tree, is_leaf=lambda node: isinstance(node, list)),
        [p.tree_map_only(kind, lambda x: [x], tree) for kind in (int, (int, str), int | float, lambda x: x is None)],
        p.tree_map_with_path(lambda path, a, b: p.keystr(path) + str(b), tree, tree),
        [p.tree_map_(seen.append, tree) is tree, p.tree_map_only_(str, seen.append, tree) is tree, seen],
        [p.tree_all(bool, tree), p.tree_any(bool, tree), p.tree_all_only(int, bool, tree)],
        [p.tree_any_only(str, str.isdigit, tree), p.arg_tree_leaves(1, [2], k=(3,))],
        [p._broadcast_to_and_flatten(t, p.tree_structure(tree)) for t in (0, {"a": 1, "b": (2, 3)}, [1], {"a": 1})],
        [outcome(p.tree_unflatten, [1], p.tree_structure(tree)), outcome(p.tree_unflatten, [1], None)],
        [(p.is_namedtuple(x), p.is_structseq(x), p.tree_is_leaf(x)) for x in (Pair, Pair(1, 2), (), time.gmtime(0))],
    ]


def registration(torch):
    p = tools(torch)
    Box, Plain = (dataclasses.make_dataclass(name, ["x", "y", ("z", int, 9)]) for name in ("Box", "Plain"))
    Fixed, Named = dataclasses.make_dataclass("Fixed", ["x"], frozen=True), collections.namedtuple("Named", "a")
    p.register_dataclass(Box, field_names=["y", "x"], drop_field_names=["z"], serialized_type_name="tests.Box")
    p.register_constant(Fixed)
    p._register_namedtuple(Named, serialized_type_name="tests.Named")
    p.register_pytree_node(Plain, lambda node: ([node.x], node.y), lambda children, y: Plain(*children, y, 0))
    tree = [Box(1, None, 3), Named(4)]
    dumped = p.treespec_dumps(p.tree_structure(tree))
    return [
        [dumped, repr(p.treespec_loads(dumped).unflatten("ab")), repr(p.tree_leaves_with_path(tree))],
        repr(p.tree_map(lambda x: -x, [Fixed(1), Plain(1, 2, 3)])),
        outcome(p.tree_leaves_with_path, Plain(1, 2, 3)),
        outcome(p.tree_map, max, Plain(1, 2, 3), Plain(1, 5, 3)),
        outcome(p.treespec_dumps, p.tree_structure(Plain(1, 2, 3))),
        outcome(p.register_pytree_node, Plain, list, list),
        outcome(p.register_constant, type("Opaque", (), {})),
        outcome(p.treespec_dumps, p.treespec_leaf(), 7),
    ]


SCENARIOS = {scenario.__name__: scenario for scenario in (structures, comparisons, maps, registration)}
