"""Ways to read state through names: globals, closures, function objects, modules and reflection."""

import builtins
import functools
import importlib
import inspect
import operator
import string
import sys
import types

from tests.compile.ways_common import box, kind, module, puts, sets, toggles


def global_number():
    m = module("k = 1\ndef f(x): return x * k")
    return m.f, sets(m)


def global_of_a_callee():
    m = module("k = 1\ndef g(): return k")
    g = m.g
    return lambda x: x * g(), sets(m)


def global_in_a_generator_expression():
    m = module("k = 1\ndef f(x): return x * sum(k for _ in range(2))")
    return m.f, sets(m)


def global_in_a_class_body():
    m = module("k = 1\ndef f(x):\n class C: n = k\n return x * C.n")
    return m.f, sets(m)


def global_function_rebound():
    m = module("g = lambda: 1\ndef f(x): return x * g()")
    return m.f, sets(m, "g", lambda v: lambda: v)


def global_shadows_a_builtin():
    m = module("def f(x): return x * len('ab')")
    return m.f, toggles(m, "len", lambda _: 7)


def global_that_may_be_undefined():
    m = module("def f(x):\n try: return x * k\n except NameError: return x")
    return m.f, toggles(m)


def builtin_replaced(patch):
    patch.setattr(builtins, "ways_k", 1, raising=False)
    return module("def f(x): return x * ways_k").f, sets(builtins, "ways_k")


def builtins_of_its_own():
    names = {"k": 1}
    return module("def f(x): return x * k", __builtins__=names).f, puts(names)


def globals_by_computed_name():
    m = module("k1 = 1\ndef f(x): return x * globals()['k' + str(1)]")
    return m.f, sets(m, "k1")


def globals_of_another_function():
    m = module("k = 1\ndef g(): pass")
    g = m.g
    return lambda x: x * g.__globals__["k"], sets(m)


def eval_of_a_global():
    m = module("k = 1\ndef f(x): return x * eval('k')")
    return m.f, sets(m)


def eval_with_outside_locals():
    names, code = {"k": 1}, compile("k + 1", "<way>", "eval")
    return lambda x: x * eval(code, {}, names), puts(names)


def closure_cell():
    k = 1

    def change(v):
        nonlocal k
        k = v

    return lambda x: x * k, change


def cell_object():
    cell = types.CellType(1)
    return lambda x: x * cell.cell_contents, sets(cell, "cell_contents")


def closure_read_through_locals():
    m = module("def make(k):\n def f(x):\n  if 0: k\n  return x * locals()['k']\n return f")
    f = m.make(1)
    return f, sets(f.__closure__[0], "cell_contents")


def defaults_replaced():
    def f(x, k=1):
        return x * k

    return f, sets(f, "__defaults__", lambda v: (v,))


def keyword_default_of_a_callee():
    def g(*, k=1):
        return k

    return lambda x: x * g(), puts(g.__kwdefaults__)


def mutable_default():
    ks = [1]
    return lambda x, ks=ks: x * ks[0], puts(ks, 0)


def function_attribute():
    def f(x):
        return x * f.k

    f.k = 1
    return f, sets(f)


def function_name():
    g = module("def g(): pass").g
    return lambda x: x * len(g.__name__), sets(g, "__name__", lambda v: "g" * v)


def function_docstring():
    g = module("def g(): 'a'").g
    return lambda x: x * len(g.__doc__), sets(g, "__doc__", lambda v: "a" * v)


def function_annotations():
    g = module("def g(k: 1): pass").g
    return lambda x: x * g.__annotations__["k"], puts(g.__annotations__)


def signature_of_a_function():
    g = module("def g(k=1): pass").g
    return lambda x: x * inspect.signature(g).parameters["k"].default, sets(g, "__defaults__", lambda v: (v,))


def own_code_swapped():
    m = module("def f(x): return x * 1\ndef f2(x): return x * 2\ndef f3(x): return x * 3")
    return m.f, sets(m.f, "__code__", lambda v: getattr(m, f"f{v}").__code__)


def code_of_a_method_swapped():
    m = module("def g(self): return 1\ndef g2(self): return 2\ndef g3(self): return 3")
    o = kind(g=m.g)()
    return lambda x: x * o.g(), sets(m.g, "__code__", lambda v: getattr(m, f"g{v}").__code__)


def behind_a_decorator():
    m = module("k = 1\ndef f(x): return x * k")
    inner = m.f
    return functools.wraps(inner)(lambda x: inner(x) + 1), sets(m)


def module_attribute():
    m = module(k=1)
    return lambda x: x * m.k, sets(m)


def module_attribute_added():
    m = module()
    return lambda x: x * getattr(m, "k", 1), toggles(m)


def module_getattr():
    m = module("hidden = 1\ndef __getattr__(name):\n if name == 'k': return hidden\n raise AttributeError(name)")
    return lambda x: x * m.k, sets(m, "hidden")


def module_with_a_property():
    m, ks = module(), [1]
    m.__class__ = kind(types.ModuleType, k=property(lambda self: ks[0]))
    return lambda x: x * m.k, puts(ks, 0)


def module_dict_by_computed_name():
    m = module(k1=1)
    return lambda x: x * vars(m)["k" + str(1)], sets(m, "k1")


def attribute_added_to_a_standard_module(patch):
    patch.setattr(string, "ways_k", 1, raising=False)
    return lambda x: x * string.ways_k, sets(string, "ways_k")


def import_inside(patch):
    patch.setitem(sys.modules, "ways_scratch", m := module(k=1))
    return module("def f(x):\n import ways_scratch\n return x * ways_scratch.k").f, sets(m)


def from_import_of_a_replaced_module(patch):
    patch.setitem(sys.modules, "ways_scratch", module(k=1))
    f = module("def f(x):\n from ways_scratch import k\n return x * k").f
    return f, puts(sys.modules, "ways_scratch", lambda v: module(k=v))


def optional_import(patch):
    patch.setitem(sys.modules, "ways_scratch", None)
    f = module("def f(x):\n try: import ways_scratch\n except ImportError: return x\n return x * 2").f
    return f, puts(sys.modules, "ways_scratch", lambda v: module() if v == 2 else None)


def import_module_inside(patch):
    patch.setitem(sys.modules, "ways_scratch", m := module(k=1))
    return lambda x: x * importlib.import_module("ways_scratch").k, sets(m)


def lookup_in_sys_modules(patch):
    patch.setitem(sys.modules, "ways_scratch", m := module(k=1))
    return lambda x: x * sys.modules["ways_scratch"].k, sets(m)


def getattr_by_computed_name():
    o = box(k1=1)
    return lambda x: x * getattr(o, "k" + str(1)), sets(o, "k1")


def getattr_mapped_over_names():
    o = box(k1=1)
    return lambda x: x * sum(map(getattr, [o], ["K1".lower()])), sets(o, "k1")


def hasattr_of_an_instance():
    o = box()
    return lambda x: x * (1 + hasattr(o, "k")), toggles(o)


def vars_of_an_instance():
    o = box(k=1)
    return lambda x: x * sum(vars(o).values()), sets(o)


def vars_of_a_class():
    c = kind(k1=1)
    return lambda x: x * vars(c)["K1".lower()], sets(c, "k1")


def dir_of_an_instance():
    o = box()
    return lambda x: x * len(dir(o)), toggles(type(o))


def dotted_attrgetter():
    o, get = box(inner=box(k=1)), operator.attrgetter("inner.k")
    return lambda x: x * get(o), sets(o.inner)


def methodcaller():
    o, call = kind(k=1, get=lambda self: self.k)(), operator.methodcaller("get")
    return lambda x: x * call(o), sets(type(o))


def attribute_in_a_format_string():
    o, template = kind(k=1)(), "{0.k}"
    return lambda x: x * int(template.format(o)), sets(type(o))


def repr_of_a_namespace():
    o = types.SimpleNamespace(k=1)
    return lambda x: (x + 1, f"{o!r}"), sets(o)


def attribute_of_an_argument():
    o = box(k=1)
    return lambda x, o: x * o.k, sets(o), lambda: None, lambda f, x: f(x, o)


def function_as_an_argument():
    m = module("k = 1\ndef g(): return k")
    return lambda x, g: x * g(), sets(m), lambda: None, lambda f, x: f(x, g=m.g)


def self_of_a_bound_method():
    o = kind(k=1, f=lambda self, x: x * self.k)()
    return o.f, sets(o)


def number_that_changes_only_its_type():
    o = box(k=1)
    return lambda x: x.long() * o.k, sets(o, "k", {2: 1.0, 3: True}.get)


def zero_that_changes_only_its_sign():
    o = box(k=0.0)
    return lambda x: (1 / (x * o.k)).sign(), sets(o, "k", {2: -0.0, 3: 0.0}.get)


def identity_of_equal_lists():
    o = box(a=[1], b=[1])
    return lambda x: x * (1 + (o.a is o.b)), sets(o, "b", lambda v: o.a if v == 2 else [1])


def end_of_a_long_chain():
    head = last = types.SimpleNamespace(k=1, next=None)
    for _ in range(60):
        head = types.SimpleNamespace(next=head)

    def f(x):
        node = head
        while node.next:
            node = node.next
        return x * node.k

    return f, sets(last)
