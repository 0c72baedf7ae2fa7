"""Ways in which no instruction of the function names the state: native code or a library gets at it instead."""

import collections
import contextvars
import copy
import decimal
import enum
import functools
import inspect
import io
import operator
import sys
import threading
import types
import typing

import numpy as np

import tshim
from tests.compile.ways_common import World, box, kind, module, puts, sets, toggles
from tshim import nn, optim
from tshim.utils import _pytree as pytree


def namespaces_compared():
    a, b = types.SimpleNamespace(k=1), types.SimpleNamespace(k=2)
    return lambda x: x * (1 + (a == b)), sets(a)


def namespace_copied():
    o = types.SimpleNamespace(k=1)
    return lambda x: (x + 1, repr(copy.copy(o))), sets(o)


def attribute_added_to_an_object_that_is_copied():
    o = box()
    return lambda x: x * len(vars(copy.copy(o))), toggles(o)


def dunder_set_to_none():
    o = box()

    def f(x):
        try:
            return x * len({o})
        except TypeError:
            return -x

    return f, toggles(type(o), "__hash__", None)


def dunder_that_is_a_callable_object():
    c = kind(__len__=kind(k=1, __call__=lambda self: self.k)())
    o = c()
    return lambda x: x * len(o), sets(c.__len__)


def dunder_that_is_a_bound_native_method():
    d = {"k": 1}
    o = kind(__getitem__=d.__getitem__)()
    return lambda x: x * o["k"], puts(d)


def keys_method_used_by_unpacking():
    o = kind(keys=lambda self: ["a"], __getitem__=lambda self, key: 0)()
    return lambda x: x * len({**o}), sets(type(o), "keys", lambda v: lambda self: "abc"[:v])


def method_put_on_an_instance_that_native_code_calls():
    o = kind(keys=lambda self: ["a"], __getitem__=lambda self, key: 0)()
    return lambda x: x * len(dict(o)), toggles(o, "keys", ["a", "b"].copy)


def class_made_abstract():
    c = kind()

    def f(x):
        try:
            return x * bool(c())
        except TypeError:
            return -x

    return f, sets(c, "__abstractmethods__", lambda v: frozenset("a" if v == 2 else ""))


def attribute_of_a_format_built_inside():
    o = box(k1=1)
    return lambda x: x * int(("{0.k" + str(1) + "}").format(o)), sets(o, "k1")


def getattr_under_another_name():
    o, get = box(k1=1), getattr
    return lambda x: x * get(o, "K1".lower()), sets(o, "k1")


def getattr_by_a_str_subclass():
    o, name = box(k1=1), enum.StrEnum("Name", "K1").K1
    return lambda x: x * getattr(o, name), sets(o, "k1")


def slot_read_through_its_descriptor():
    o = kind(__slots__=("k",))()
    o.k, descriptor = 1, type(o).k
    return lambda x: x * descriptor.__get__(o), sets(o)


def getattribute_bound_outside():
    o = box(k1=1)
    get = o.__getattribute__
    return lambda x: x * get("K1".lower()), sets(o, "k1")


def setattr_bound_outside():
    o = box(k=1)
    put = functools.partial(o.__setattr__, "k")
    return lambda x: put(x * 2), sets(o), lambda: o.k


def attribute_written_by_update_wrapper():
    g, source = box(), box(k=9)
    return lambda x: (functools.update_wrapper(g, source, ()), x + 1)[1], sets(g), lambda: vars(g).get("k")


def function_renamed():
    g = module("def g(): pass").g
    return lambda x: (x + 1, setattr(g, "__name__", "h")), sets(g, "__name__", str), lambda: g.__name__


def qualified_name_of_a_class():
    c = kind()
    return lambda x: (x + 1, repr(c)), sets(c, "__qualname__", str)


def type_hints():
    c = kind(__annotations__={"a": int})
    change = puts(c.__annotations__, "a", {2: float, 3: str}.get)
    return lambda x: (x + 1, typing.get_type_hints(c)["a"].__name__), change


def docstring_read_by_inspect():
    c = kind(__doc__="1")
    return lambda x: x * int(inspect.getdoc(c)), sets(c, "__doc__", str)


def attribute_of_an_enum_class():
    level = enum.Enum("Level", "A B")
    level.k = 1
    return lambda x: x * level.k, sets(level)


def list_as_an_enum_value():
    level = enum.Enum("Level", {"A": [1]})
    return lambda x: x * level.A.value[0], puts(level.A.value, 0)


def list_as_the_value_of_an_enum_member_found_by_iteration():
    level = enum.Enum("Level", {"A": [1]})
    return lambda x: x * sum(each.value[0] for each in level), puts(level.A.value, 0)


def object_in_an_annotated_type():
    o = box(k=1)
    hint = typing.Annotated[int, o]
    return lambda x: x * hint.__metadata__[0].k, sets(o)


def class_in_a_generic_alias():
    c = kind(k=1)
    hint = list[c]
    return lambda x: x * hint.__args__[0].k, sets(c)


def object_in_an_item_getter():
    key = kind(k=0, __index__=lambda self: self.k)()
    get = operator.itemgetter(key)
    return lambda x: x * get([1, 1, 2, 3]), sets(key)


def bound_arguments_of_a_signature():
    bound = inspect.signature(lambda k: 0).bind(1)
    return lambda x: x * bound.arguments["k"], puts(bound.arguments)


def vectorized_function():
    o = box(k=1)
    g = np.vectorize(lambda n: n * o.k)
    return lambda x: x * int(g(1)), sets(o)


def numpy_polynomial():
    polynomial = np.poly1d([1.0])
    return lambda x: x * float(polynomial(0)), puts(polynomial, 0)


def base_of_a_numpy_view():
    ks = np.ones(4)
    view = ks[:1]
    return lambda x: x * float(view.base[3]), puts(ks, 3)


def numpy_arrays_that_come_to_share_memory():
    o = box(a=np.ones(2), b=np.ones(2))
    change = sets(o, "b", lambda v: o.a[:] if v == 2 else np.ones(2))
    return lambda x: x * (1 + np.shares_memory(o.a, o.b)), change


def numpy_array_filled_with_what_it_holds():
    ks = np.ones(2)
    return lambda x: (x + 1, ks.fill(1)), ks.fill, lambda: ks


def numpy_array_interface():
    ks = np.ones(1)
    o = box(__array_interface__=ks.__array_interface__)
    return lambda x: x * float(np.asarray(o)[0]), puts(ks, 0)


def numpy_error_mode(stack):
    stack.enter_context(np.errstate(divide="ignore"))

    def f(x):
        try:
            return x * float(1 / np.reciprocal(np.float64(0)))
        except FloatingPointError:
            return -x

    return f, lambda v: np.seterr(divide="raise" if v == 2 else "ignore")


def decimal_flag_raised(stack):
    context, one = stack.enter_context(decimal.localcontext()), decimal.Decimal(1)
    return lambda x: x + bool(one / 3), lambda v: context.clear_flags(), lambda: context.flags[decimal.Inexact]


def context_variable_given_the_value_it_has():
    variable = contextvars.ContextVar("k")
    variable.set(1)
    return lambda x: x + bool(variable.set(1)), variable.set, variable.get


def string_buffer_returned():
    o = box(k=1)
    return World(lambda x: (x * o.k, io.StringIO("a")), sets(o), call=lambda f, x: ((out := f(x))[0], out[1].read()))


def reentrant_lock_released():
    lock = threading.RLock()

    def call(f, x):
        lock.acquire()
        return f(x), lock._recursion_count()

    return World(lambda x: (x + 1, lock.release()), lambda v: lock.acquire(), call=call)


def local_of_the_caller():
    o = box(k=1)

    def f(x):
        frame = sys._getframe()
        while "wanted" not in frame.f_locals:
            frame = frame.f_back
        return x * frame.f_locals["wanted"]

    return World(f, sets(o), call=lambda f, x: (lambda wanted: f(x))(o.k))


def attribute_of_a_cached_function():
    g = functools.cache(lambda: 0)
    g.k = 1
    return lambda x: x * g.k, sets(g)


def function_behind_a_cache():
    o = box(k=1)
    g = functools.cache(lambda: o.k)
    return lambda x: x * g.__wrapped__(), sets(o)


def closure_under_a_tshim_decorator():
    ks = [1]
    g = tshim.no_grad()(lambda x: x * ks[0])
    return lambda x: g(x), puts(ks, 0)


def attribute_of_a_tshim_function(patch):
    patch.setattr(tshim.neg, "k", 1, raising=False)
    return lambda x: x * tshim.neg.k, sets(tshim.neg)


def attribute_of_a_tensor_class(patch):
    patch.setattr(tshim.Tensor, "k", 1, raising=False)
    return lambda x: x * x.k, sets(tshim.Tensor)


def attribute_of_a_tensor_made_inside(patch):
    patch.setattr(tshim.Tensor, "k", 1, raising=False)
    return lambda x: tshim.ones(2) * tshim.ones(1).k, sets(tshim.Tensor), lambda: None, lambda f, x: f(None)


def attribute_of_a_numpy_module(patch):
    patch.setattr(np, "ways_k", 1, raising=False)
    return lambda x: x * np.ways_k, sets(np, "ways_k")


def pytree_node_flattened(stack):
    c = kind()
    pytree.register_pytree_node(c, lambda o: ([o.k], None), lambda leaves, context: leaves)
    stack.callback(pytree._deregister_pytree_node, c)
    o = c()
    o.k = 1
    return lambda x: x * pytree.tree_leaves(o)[0], sets(o)


def pytree_node_registered_later(stack):
    pair = kind()
    o, registered = pair(), []

    def change(v):
        if not registered:
            registered.append(pytree.register_pytree_node(pair, lambda o: ([1, 2], None), lambda leaves, context: o))
            stack.callback(pytree._deregister_pytree_node, pair)

    return lambda x: x * len(pytree.tree_leaves(o)), change


def repr_of_a_module():
    m = nn.LeakyReLU(1)
    return lambda x: (x + 1, repr(m)), sets(m, "negative_slope")


def number_beside_a_key_named_param_groups():
    o = box(param_groups=[{"k": 1.0}])
    group = o.param_groups[0]
    return lambda x: (x + len(o.param_groups), repr(group["k"]), f"{group['k']:.1f}"), puts(group, "k", float)


def _group():
    optimizer = optim.SGD([nn.Parameter(tshim.ones(1))], lr=1.0)
    return optimizer, puts(optimizer.param_groups[0], "lr", float)


def learning_rate_as_a_dict_key():
    (optimizer, change), table = _group(), {1.0: 1, 2.0: 5, 3.0: 7}
    return lambda x: x * table[optimizer.param_groups[0]["lr"]], change


def learning_rate_given_to_numpy():
    optimizer, change = _group()
    return lambda x: x * float(np.sqrt(optimizer.param_groups[0]["lr"])), change


def learning_rate_logged():
    (optimizer, change), log = _group(), collections.deque(maxlen=1)
    return lambda x: (x + 1, log.append(optimizer.param_groups[0]["lr"] * 2)), change, lambda: log


def learning_rate_returned():
    optimizer, change = _group()
    return lambda x: (x + 1, optimizer.param_groups[0]["lr"]), change


def type_of_a_float_argument():
    o = box(k=1.0)
    return World(lambda x, k: x * k * (1 + (type(k) is float)), sets(o, "k", float), call=lambda f, x: f(x, o.k))


def backward_reads_an_object_kept_on_its_context():
    o = box(k=1, later=1)

    class Times(tshim.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.o = o
            return x * 2

        @staticmethod
        def backward(ctx, g):
            return g * ctx.o.k

    def call(f, x):
        o.k = 1
        y = f(x.requires_grad_())
        o.k = o.later
        return tshim.autograd.grad(y.sum(), x)

    return World(lambda x: Times.apply(x), sets(o, "later"), call=call)


def attribute_set_before_its_dict_is_opened():
    o = kind()()

    def f(x):
        o.passing = x * 2
        found = vars(o)["passing"] * o.k
        del o.passing
        return found

    o.k = 1
    return World(f, sets(o, "k"), lambda: sorted(vars(o)))


def hook_from_the_standard_library():
    layer, seen = tshim.nn.Identity(), collections.UserDict()
    layer.register_forward_pre_hook(seen.__setitem__)
    return World(lambda x: layer(x) + 1, observe=lambda: seen.pop(layer, None))
