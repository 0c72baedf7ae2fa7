"""Ways to write state, to leave a call part way, and to keep what it made."""

import collections
import contextlib
import dataclasses
import heapq
import operator
import types

import numpy as np

from tests.compile.ways_common import World, box, kind, module, puts, raised, sets, toggles


def _after(effect):
    """A function that has this effect and returns a tensor."""

    def f(x):
        effect(x)
        return x + 1

    return f


def global_incremented():
    m = module("k = 1\ndef f(x):\n global k\n k += 1\n return x + 1")
    return m.f, sets(m), lambda: m.k


def global_given_a_tensor():
    m = module("k = 1\ndef f(x):\n global k\n k = x * 2")
    return m.f, sets(m), lambda: m.k


def global_given_the_value_it_has():
    m = module("k = 1\ndef f(x):\n global k\n k = 1\n return x + 1")
    return m.f, sets(m), lambda: m.k


def global_written_by_exec():
    m = module("k = 1\ndef f(x):\n exec('k = 1', globals())\n return x + 1")
    return m.f, sets(m), lambda: m.k


def nonlocal_accumulates_a_tensor():
    total = 0

    def f(x):
        nonlocal total
        total = total + x

    return World(f, observe=lambda: total)


def attribute_given_the_value_it_has():
    o = box(k=1)
    return _after(lambda x: setattr(o, "k", 1)), sets(o), lambda: o.k


def attribute_removed_if_there():
    o = box()
    return _after(lambda x: vars(o).pop("k", None)), sets(o), lambda: vars(o)


def attributes_swapped():
    o = box(a=1, b=2)

    def f(x):
        o.a, o.b = o.b, o.a
        return x * o.a

    return World(f, observe=lambda: vars(o))


def class_attribute_written():
    c = kind(k=1)
    return _after(lambda x: setattr(c, "K".lower(), 1)), sets(c), lambda: c.k


def instances_counted_by_their_class():
    c = kind(count=0, __init__=lambda self: setattr(type(self), "count", self.count + 1))
    return World(_after(lambda x: c()), observe=lambda: c.count)


def module_attribute_given_a_tensor():
    m = module()
    return _after(lambda x: setattr(m, "k", x * 2)), sets(m), lambda: vars(m).get("k")


def slot_given_a_tensor():
    o = kind(__slots__=("k",))()
    return _after(lambda x: setattr(o, "k", x * 2)), sets(o), lambda: getattr(o, "k", None)


def setattr_added():
    o, log = box(k=0), []
    change = toggles(type(o), "__setattr__", lambda self, name, value: log.append(name))
    return _after(lambda x: setattr(o, "k", x * 2)), change, lambda: (log, o.k)


def property_setter():
    ks = [1]
    o = kind(k=property(None, lambda self, value: ks.__setitem__(0, value * 2)))()
    return _after(lambda x: setattr(o, "k", x)), puts(ks, 0), lambda: ks


def finalizer_of_a_temporary():
    log = []
    c = kind(__del__=lambda self: log.append(1))
    return World(_after(lambda x: c()), observe=lambda: log)


def tensors_appended():
    log = []
    return _after(lambda x: log.append(x * 2)), lambda v: log.clear(), lambda: log


def appended_to_a_list_emptied_after_each_call():
    log = []
    o = box(k=1)
    return World(_after(lambda x: log.append(x * o.k)), sets(o), call=lambda f, x: (f(x), log.pop()))


def list_argument_appended_to():
    o = box(k=1)
    return World(lambda x, out: out.append(x * o.k), sets(o), call=lambda f, x: (f(x, out := []), out))


def dict_argument_written():
    d = {"k": 1}
    return lambda x, d: d.update(k=x * 2), puts(d), lambda: d, lambda f, x: f(x, d)


def list_passed_twice():
    o = box(k=1)

    def f(x, a, b):
        a[0] = 5
        return x * b[0]

    return World(f, sets(o), call=lambda f, x: f(x, a := [1], a if o.k == 2 else [1]))


def list_passed_and_also_captured():
    o, shared = box(k=1), [1]

    def call(f, x):
        shared[0] = 1
        return f(x, shared if o.k == 2 else [1])

    return World(lambda x, ks: (operator.setitem(ks, 0, 5), x * shared[0]), sets(o), call=call)


def sorted_list_sorted():
    ks = [1, 2]
    return _after(lambda x: ks.sort()), puts(ks, 0, lambda v: 10 * v), lambda: ks


def empty_list_cleared():
    ks = []
    return _after(lambda x: ks.clear()), ks.append, lambda: ks


def set_given_a_member_it_has():
    members = {1}
    return _after(lambda x: members.add(1)), lambda v: members.clear(), lambda: members


def bounded_deque_of_tensors():
    recent = collections.deque(maxlen=2)
    return World(_after(lambda x: recent.append(x * 2)), lambda v: recent.clear(), lambda: recent)


def key_moved_to_the_end():
    d = collections.OrderedDict.fromkeys([2, 3, 1])
    return _after(lambda x: d.move_to_end(1)), d.move_to_end, lambda: d


def key_put_back_last():
    d = {"a": 1, "b": 2}
    return World(_after(lambda x: d.update({(key := list(d)[0]): d.pop(key)})), observe=lambda: d)


def defaultdict_filled_by_a_read():
    d = collections.defaultdict(int)
    return lambda x: x + d["k"], lambda v: d.clear(), lambda: d


def heap_pushed():
    heap = [5]
    return _after(lambda x: heapq.heappush(heap, 1)), puts(heap, slice(None), lambda v: [v]), lambda: heap


def bytearray_written():
    data = bytearray([1])
    return _after(lambda x: operator.setitem(data, 0, 1)), puts(data, 0), lambda: data


def numpy_array_incremented():
    ks = np.zeros(2)
    return _after(lambda x: np.add(ks, 1, out=ks)), ks.fill, lambda: ks


def large_numpy_array_written():
    ks = np.ones(500_000, np.float32)
    return _after(lambda x: operator.setitem(ks, 777, 1)), puts(ks, 777), lambda: ks[777]


def new_list_stored_on_each_call():
    o, seen = box(ks=None), []

    def call(f, x):
        f(x)
        seen.append(o.ks)
        o.ks.append(len(seen))

    return World(_after(lambda x: setattr(o, "ks", [])), observe=lambda: seen, call=call)


def flag_raised_and_lowered():
    o = box(k=1)

    @contextlib.contextmanager
    def doubled():
        o.k *= 2
        yield
        o.k //= 2

    return doubled()(lambda x: x * o.k), sets(o), lambda: o.k


def context_manager_around_item():
    log = []
    manager = kind(__enter__=lambda self: log.append("in"), __exit__=lambda self, *error: log.append(repr(error[0])))()

    def f(x):
        with manager:
            return x * x.sum().item()

    return World(f, observe=lambda: log)


def finally_around_item():
    o = box(started=0, finished=0)

    def f(x):
        o.started += 1
        try:
            return x * x.sum().item()
        finally:
            o.finished += 1

    return World(f, observe=lambda: vars(o))


def bare_except_around_item():
    m = module("log = []\ndef f(x):\n try: log.append(x.sum().item())\n except: log.append('failed')\n return x + 1")
    return World(m.f, observe=lambda: m.log)


def iterator_advanced_before_a_branch():
    items = iter(range(1, 99))
    return World(lambda x: x * next(items) + (1 if x.sum() > 8 else 0))


def write_after_item():
    o = box(k=1)
    return _after(lambda x: setattr(o, "k", o.k + (x * 2).sum().item())), sets(o), lambda: o.k


def write_before_an_error():
    o = box(k=1, last=None)

    def f(x):
        o.last = x * o.k
        if o.k == 2:
            raise KeyError("two")
        return x + 1

    return f, sets(o), lambda: o.last, raised


def error_that_carries_a_tensor():
    o = box(k=1)

    def f(x):
        raise KeyError(x * o.k)

    return World(f, sets(o), call=raised)


def write_in_place_before_an_error():
    o = box(k=1)
    return World(lambda x: (x.mul_(o.k), [0, 0, 0][o.k]), sets(o), call=lambda f, x: (raised(f, x), x))


def _returned(make, use):
    o = box(k=1)
    return World(lambda x: make(x * o.k), sets(o), call=lambda f, x: use(f(x)))


def namespace_returned():
    return _returned(lambda y: types.SimpleNamespace(y=y), vars)


def dataclass_returned():
    return _returned(dataclasses.make_dataclass("Out", ["y"], frozen=True, slots=True), lambda out: out.y)


def dict_subclass_returned():
    c = kind(dict, __init__=lambda self, y: (dict.__init__(self, y=y), setattr(self, "z", y + 1))[1])
    return _returned(c, lambda out: (out, out.z))


def closure_returned():
    return _returned(lambda y: lambda: y + 1, lambda g: g())


def generator_returned():
    return _returned(lambda y: (y + n for n in range(2)), list)


def bound_method_returned():
    return _returned(lambda y: y.add, lambda add: add(1))


def class_returned():
    return _returned(lambda y: kind(y=y), lambda c: c.y)


def exception_returned():
    return _returned(ValueError, lambda error: error.args)


def tensor_returned_as_a_key():
    return _returned(lambda y: {y: 1}, list)


def set_of_tensors_returned():
    return _returned(lambda y: {y}, list)


def one_list_returned_twice():
    return _returned(lambda y: (ys := [y], ys), lambda out: (out, out[0] is out[1]))


def cycle_returned():
    return _returned(lambda y: (ys := [y], ys.append(ys))[0], lambda ys: (ys[0], ys[1] is ys))


def returned_list_changed_by_the_caller():
    return _returned(lambda y: (y, [0]), lambda out: (out[1].append(1), out))


def returned_set_changed_by_the_caller():
    return _returned(lambda y: (y, {0}), lambda out: (out[1].add(len(out[1])), out))


def returned_array_changed_by_the_caller():
    return _returned(lambda y: (y, np.zeros(1)), lambda out: (operator.iadd(out[1], 1), out))


def returned_iterator_used_up_by_the_caller():
    return _returned(lambda y: (y, iter([1, 2])), lambda out: (out[0], list(out[1])))


def returned_constant_tensor_changed_by_the_caller():
    return _returned(lambda y: (y, y.new_tensor([1.0])), lambda out: (out[0], out[1].add_(1)))


def new_sentinel_returned():
    seen = []
    return _returned(lambda y: (y, object()), lambda out: (out[0], out[1] in seen, seen.append(out[1])))


def outside_list_returned():
    o = box(ks=[1])
    return World(lambda x: (x * o.ks[0], o.ks), sets(o, "ks", lambda v: [v]), call=lambda f, x: _same(f(x), o.ks))


def equal_list_put_in_place_of_the_one_returned():
    o = box(ks=[1], k=1)
    change = lambda v: vars(o).update(ks=[1], k=o.k + (v == 2))  # noqa: E731
    return World(lambda x: (x * o.k, o.ks), change, call=lambda f, x: _same(f(x), o.ks))


def list_both_stored_and_returned():
    o = box(k=1, ks=None)

    def f(x):
        o.ks = [x * o.k]
        return o.ks[0], o.ks

    return World(f, sets(o), call=lambda f, x: _same(f(x), o.ks))


def _same(out, other):
    return out[0], out[1] is other


def closure_stored():
    o = box(k=1, g=None)

    def f(x):
        y = x * o.k
        o.g = lambda: y

    return World(f, sets(o), call=lambda f, x: (f(x), o.g()))
