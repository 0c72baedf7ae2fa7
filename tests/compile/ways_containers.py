"""Ways to read state from containers and arrays."""

import array
import bisect
import collections
import copy
import ctypes
import gc
import heapq
import json
import struct
import types
import weakref

import numpy as np

import tshim
from tests.compile.ways_common import box, kind, puts, sets


def list_length():
    ks = [0]
    return lambda x: x * len(ks), puts(ks, slice(None), lambda v: [0] * v)


def end_of_a_long_list():
    ks = [1] * 20_000
    return lambda x: x * ks[-1], puts(ks, -1)


def list_in_a_tuple():
    ks = ((0, [1]),)
    return lambda x: x * ks[0][1][0], puts(ks[0][1], 0)


def list_that_holds_itself():
    ks = [1]
    ks.append(ks)
    return lambda x: x * ks[1][1][0], puts(ks, 0)


def list_argument():
    ks = [1]
    return lambda x, ks: x * ks[0], puts(ks, 0), lambda: None, lambda f, x: f(x, ks)


def list_as_an_index():
    ks = [0]
    return lambda x: x[ks], puts(ks, 0, lambda v: v - 2)


def list_made_into_a_tensor():
    ks = [1.0, 1.0]
    return lambda x: x * tshim.tensor(ks), puts(ks, 1, float)


def dict_key_added():
    d = {}
    return lambda x: x * d.get("k", 1), puts(d)


def dict_order():
    d = {2: 0, 3: 0}
    return lambda x: x * list(d)[-1], lambda v: d.update({v: d.pop(v)})


def dict_as_keywords():
    d = {"alpha": 1}
    return lambda x: x.add(x, **d), puts(d, "alpha")


def attribute_of_a_dict_key():
    key = box(k=1)
    d = {key: 0}
    return lambda x: x * sum(each.k for each in d), sets(key)


def dict_key_that_changes_only_its_type():
    d = {1: 0}

    def change(v):
        d.clear()
        d[1.0 if v == 2 else 1] = 0

    return lambda x: x.long() * sum(d), change


def dict_view():
    d = {"k": 1}
    values = d.values()
    return lambda x: x * sum(values), puts(d)


def bound_method_of_a_dict():
    d = {"k": 1}
    get = d.get
    return lambda x: x * get("k"), puts(d)


def slot_wrapper_of_a_list():
    ks = [1]
    get = ks.__getitem__
    return lambda x: x * get(0), puts(ks, 0)


def mapping_proxy():
    d = {"k": 1}
    proxy = types.MappingProxyType(d)
    return lambda x: x * proxy["k"], puts(d)


def set_membership():
    members = {1}
    return lambda x: x * (1 + (2 in members)), lambda v: members.add(2) if v == 2 else members.discard(2)


def object_in_a_frozenset():
    o = box(k=1)
    members = frozenset([o])
    return lambda x: x * sum(each.k for each in members), sets(o)


def list_in_a_slice():
    span = slice([1], None)
    return lambda x: x * span.start[0], puts(span.start, 0)


def range_replaced():
    o = box(k=range(1))
    return lambda x: x * len(o.k), sets(o, "k", range)


def deque_rotated():
    ks = collections.deque([1, 2, 3])
    return lambda x: x * ks[0], lambda v: ks.rotate(-ks.index(v))


def deque_of_another_limit():
    o = box(k=collections.deque(maxlen=1))
    return lambda x: x * o.k.maxlen, sets(o, "k", lambda v: collections.deque(maxlen=v))


def ordered_dict_reordered():
    d = collections.OrderedDict.fromkeys([2, 3])
    return lambda x: x * list(d)[-1], d.move_to_end


def default_factory_replaced():
    d = collections.defaultdict(lambda: 1)
    return lambda x: x * d.default_factory(), sets(d, "default_factory", lambda v: lambda: v)


def counter():
    counts = collections.Counter(k=1)
    return lambda x: x * counts.most_common(1)[0][1], puts(counts)


def chain_map():
    chain = collections.ChainMap({}, {"k": 1})
    return lambda x: x * chain["k"], puts(chain.maps[0])


def user_dict():
    d = collections.UserDict(k=1)
    return lambda x: x * d["k"], puts(d)


def user_list():
    ks = collections.UserList([1])
    return lambda x: x * sum(ks), puts(ks, 0)


def list_in_a_namedtuple():
    pair = collections.namedtuple("Pair", "a b")([1], 0)
    return lambda x: x * pair.a[0], puts(pair.a, 0)


def attribute_of_a_tuple_subclass():
    items = kind(tuple, k=1)([0])
    return lambda x: x * items.k, sets(items)


def attribute_of_a_list_subclass_argument():
    items = kind(list, k=1)([0])
    return lambda x, items: x * items.k, sets(items), lambda: None, lambda f, x: f(x, items)


def attribute_of_an_ordered_dict_argument():
    d = collections.OrderedDict(a=0)
    d.k = 1
    return lambda x, d: x * d.k, sets(d), lambda: None, lambda f, x: f(x, d)


def dict_subclass_with_missing():
    d = kind(dict, n=1, __missing__=lambda self, key: self.n)()
    return lambda x: x * d["k"], sets(d, "n")


def dict_that_is_its_own_attributes():
    d = kind(dict)(k=1)
    d.__dict__ = d
    return lambda x: x * d.k, puts(d)


def list_subclass_that_hides_its_items():
    ks = kind(list, __iter__=lambda self: iter(()), __len__=lambda self: 0)([1])
    return lambda x: x * ks[0], puts(ks, 0)


def weak_reference():
    o = box(k=1)
    reference = weakref.ref(o)
    return lambda x: x * reference().k, sets(o)


def weak_reference_that_dies(stack):
    """With the collector off, so that the outcome does not depend on when it runs."""
    if gc.isenabled():
        gc.disable()
        stack.callback(gc.enable)
    alive = [box()]
    reference = weakref.ref(alive[0])
    return lambda x: x * (1 + (reference() is None)), lambda v: alive.clear()


def weak_proxy():
    o = box(k=1)
    proxy = weakref.proxy(o)
    return lambda x: x * proxy.k, sets(o)


def weak_key_dictionary():
    key = box()
    d = weakref.WeakKeyDictionary({key: 1})
    return lambda x: x * d[key], puts(d, key)


def weak_value_dictionary():
    o = box(k=1)
    d = weakref.WeakValueDictionary(a=o)
    return lambda x: x * d["a"].k, sets(o)


def typed_array():
    ks = array.array("i", [1])
    return lambda x: x * ks[0], puts(ks, 0)


def bytearray_unpacked():
    data = bytearray([1])
    return lambda x: x * struct.unpack("B", data)[0], puts(data, 0)


def read_only_memoryview():
    data = bytearray([1])
    view = memoryview(data).toreadonly()
    return lambda x: x * view[0], puts(data, 0)


def ctypes_number():
    n = ctypes.c_int(1)
    return lambda x: x * n.value, sets(n, "value")


def top_of_a_heap():
    heap = [-1]
    return lambda x: x * heap[0], lambda v: heapq.heapreplace(heap, -v)


def bisected_list():
    edges = [0]
    return lambda x: x * bisect.bisect(edges, 5), puts(edges, slice(None), range)


def deep_copy():
    o = box(ks=[1])
    return lambda x: x * copy.deepcopy(o).ks[0], puts(o.ks, 0)


def json_of_a_dict():
    d = {"k": 1}
    return lambda x: (x + 1, json.dumps(d)), puts(d)


def small_numpy_array():
    ks = np.ones(2, np.float32)
    return lambda x: x * tshim.tensor(ks), puts(ks, 1)


def middle_of_a_large_numpy_array():
    ks = np.ones(500_000, np.float32)
    return lambda x: x * float(ks[123_457]), puts(ks, 123_457)


def read_only_numpy_view():
    ks = np.ones(4)
    view = ks[::2]
    view.flags.writeable = False
    return lambda x: x * float(view.sum()), puts(ks, 2)


def numpy_array_reshaped_in_place():
    ks = np.ones((1, 6))
    return lambda x: x * len(ks), lambda v: ks.resize((v, 6 // v), refcheck=False)


def numpy_array_of_objects():
    o = box(k=1)
    items = np.array([o])
    return lambda x: x * items[0].k, sets(o)


def numpy_record():
    records = np.ones(1, [("k", "i4")])
    record = records[0]
    return lambda x: x * int(record["k"]), puts(records)


def numpy_mask():
    ks = np.ma.array([1, 2, 4], mask=[0, 0, 0])
    return lambda x: x * int(ks.sum()), sets(ks, "mask", lambda v: [v == 2, v == 3, 0])


def numpy_scalar():
    o = box(k=np.float32(1))
    return lambda x: x * o.k, sets(o, "k", np.float32)


def numpy_array_argument():
    ks = np.ones(2, np.float32)
    return lambda x, ks: x * tshim.from_numpy(ks), puts(ks, 0), lambda: None, lambda f, x: f(x, ks)
