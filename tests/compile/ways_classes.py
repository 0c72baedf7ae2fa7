"""Ways to read state through classes and the data model."""

import abc
import dataclasses
import enum
import functools
import typing

from tests.compile.ways_common import box, kind, module, puts, sets, toggles


def class_attribute():
    c = kind(k=1)
    return lambda x: x * c.k, sets(c)


def inherited_attribute():
    base = kind(k=1)
    o = kind(kind(base))()
    return lambda x: x * o.k, sets(base)


def instance_shadows_its_class():
    o = kind(k=1)()
    return lambda x: x * o.k, toggles(o)


def middle_class_shadows_its_base():
    middle = kind(kind(k=1))
    o = kind(middle)()
    return lambda x: x * o.k, toggles(middle)


def bases_replaced():
    c = kind(kind(k=1))
    return lambda x: x * c.k, sets(c, "__bases__", lambda v: (kind(k=v),))


def class_of_an_instance_replaced():
    o = kind(k=1)()
    return lambda x: x * o.k, sets(o, "__class__", lambda v: kind(k=v))


def dict_of_an_instance_replaced():
    o = box(k=1)
    return lambda x: x * o.k, sets(o, "__dict__", lambda v: {"k": v})


def dict_shared_by_instances():
    a, b = box(k=1), box()
    b.__dict__ = a.__dict__
    return lambda x: x * b.k, sets(a)


def method_replaced():
    o = kind(get=lambda self: 1)()
    return lambda x: x * o.get(), sets(type(o), "get", lambda v: lambda self: v)


def method_reached_by_super():
    base = kind(get=lambda self: 1)

    class Child(base):
        def get(self):
            return super().get() + 1

    o = Child()
    return lambda x: x * o.get(), sets(base, "get", lambda v: lambda self: v)


def super_object_kept():
    base = kind(k=1)
    child = kind(base, k=9)
    proxy = super(child, child())
    return lambda x: x * proxy.k, sets(base)


def class_method():
    c = kind(k=1, get=classmethod(lambda cls: cls.k))
    return lambda x: x * c.get(), sets(c)


def static_method():
    ks = [1]
    c = kind(get=staticmethod(lambda: ks[0]))
    return lambda x: x * c.get(), puts(ks, 0)


def class_of_an_object_made_inside():
    c = kind(k=1)
    return lambda x: x * c().k, sets(c)


def init_added():
    c = kind(k=1)
    return lambda x: x * c().k, toggles(c, "__init__", lambda self: setattr(self, "k", 4))


def singleton_from_new():
    only = box(k=1)
    c = kind(__new__=lambda cls: only)
    return lambda x: x * c().k, sets(only)


def class_name():
    o = box()
    return lambda x: x * len(type(o).__name__), sets(type(o), "__name__", lambda v: "C" * (v + 3))


def subclasses_of_a_class():
    base = kind()
    made = [kind(base)]
    return lambda x: x * len(base.__subclasses__()), lambda v: made.append(kind(base))


def attribute_of_a_subclass_found_at_run_time():
    base = kind()
    child = kind(base, k=1)
    return lambda x: x * base.__subclasses__()[0].k, sets(child)


def metaclass_attribute():
    meta = kind(type, k=1)
    c = meta("C", (), {})
    return lambda x: x * c.k, sets(meta)


def metaclass_call():
    ks = [1]
    c = kind(type, __call__=lambda cls: ks[0])("C", (), {})
    return lambda x: x * c(), puts(ks, 0)


def metaclass_instancecheck():
    ks = [1]
    c = kind(type, __instancecheck__=lambda cls, o: ks[0] == 2)("C", (), {})
    return lambda x: x * (1 + isinstance(0, c)), puts(ks, 0)


def class_getitem():
    c = kind(k=1, __class_getitem__=lambda cls, n: cls.k + n)
    return lambda x: x * c[1], sets(c)


def property_over_a_private_attribute():
    o = kind(_k=1, k=property(lambda self: self._k))()
    return lambda x: x * o.k, sets(o, "_k")


def property_added_over_an_attribute():
    o = box(k=1)
    return lambda x: x * o.k, toggles(type(o), "k", property(lambda self: 6))


def descriptor_with_state():
    descriptor = kind(n=1, __get__=lambda self, o, c: self.n)()
    o = kind(k=descriptor)()
    return lambda x: x * o.k, sets(descriptor, "n")


def attribute_becomes_a_descriptor():
    value = kind(__float__=lambda self: 1.0)()
    o = kind(k=value)()
    return lambda x: x * float(o.k), toggles(type(value), "__get__", lambda self, o, c: 4)


def slot():
    o = kind(__slots__=("k",))()
    o.k = 1
    return lambda x: x * o.k, sets(o)


def inherited_slot_left_empty():
    o = kind(kind(__slots__=("k",)))()
    return lambda x: x * getattr(o, "k", 1), sets(o)


def private_slot():
    class Hidden:
        __slots__ = ("__k",)

        def put(self, v):
            self.__k = v

        def f(self, x):
            return x * self.__k

    o = Hidden()
    o.put(1)
    return o.f, o.put


def getattr_method():
    names = {"k": 1}
    o = kind(__getattr__=lambda self, name: names[name] if name in names else object.__getattribute__(self, name))()
    return lambda x: x * o.k, puts(names)


def getattr_that_delegates():
    inner = kind(k=1)()
    o = kind(__getattr__=lambda self, name: getattr(inner, name))()
    return lambda x: x * o.k, sets(type(inner))


def getattribute_added():
    o = box(k=1)
    override = lambda self, name: 4 if name == "k" else object.__getattribute__(self, name)  # noqa: E731
    return lambda x: x * o.k, toggles(type(o), "__getattribute__", override)


def bool_added():
    o = box()
    return lambda x: x * (2 if o else 3), toggles(type(o), "__bool__", lambda self: False)


def len_added():
    o = box()
    return lambda x: x * (2 if o else 3), toggles(type(o), "__len__", lambda self: 0)


def eq_added():
    a, b = box(), box()
    return lambda x: x * (1 + (a == b)), toggles(type(b), "__eq__", lambda self, other: True)


def call_replaced():
    o = kind(__call__=lambda self, x: x * 1)()
    return o, sets(type(o), "__call__", lambda v: lambda self, x: x * v)


def reflected_operator():
    o = kind(k=1, __rmul__=lambda self, x: x * self.k)()
    return lambda x: x * o, sets(o)


def index_method():
    o = kind(k=1, __index__=lambda self: self.k)()
    return lambda x: x * len(range(o)), sets(o)


def iteration_by_getitem():
    o = kind(k=1, __getitem__=lambda self, i: [self.k, 1][i])()
    return lambda x: x * sum(o), sets(o)


def ordering_used_by_sorted():
    c = kind(sign=1, __lt__=lambda a, b: a.sign * a.n < a.sign * b.n)
    a, b = c(), c()
    a.n, b.n = 1, 2
    return lambda x: x * sorted([a, b])[0].n, sets(c, "sign", {2: -1, 3: 1}.get)


def abc_registration():
    interface, o = kind(abc.ABC), box()
    return lambda x: x * (1 + isinstance(o, interface)), lambda v: interface.register(type(o))


def runtime_protocol():
    @typing.runtime_checkable
    class HasWidth(typing.Protocol):
        width: int

    o = box()
    return lambda x: x * (1 + isinstance(o, HasWidth)), toggles(o, "width")


def match_on_a_class_keyword():
    c = kind(k=1)
    m = module("def f(x):\n match o:\n  case c(k=n): return x * n", c=c, o=c())
    return m.f, sets(c)


def match_on_positions():
    c = kind(a1=1, a2=2, a3=3, __match_args__=("a1",))
    m = module("def f(x):\n match o:\n  case c(n): return x * n", c=c, o=c())
    return m.f, sets(c, "__match_args__", lambda v: (f"a{v}",))


def match_on_a_mapping():
    m = module("def f(x):\n match d:\n  case {'k': n}: return x * n\n return x", d={})
    return m.f, puts(m.d)


def frozen_dataclass_forced():
    o = dataclasses.make_dataclass("Config", ["k"], frozen=True)(1)
    return lambda x: x * o.k, lambda v: object.__setattr__(o, "k", v)


def dataclass_as_a_dict():
    o = dataclasses.make_dataclass("Config", ["k"], slots=True)(1)
    return lambda x: x * sum(dataclasses.asdict(o).values()), sets(o)


def dataclass_default_factory():
    ks = [1]
    c = dataclasses.make_dataclass("Config", [("k", int, dataclasses.field(default_factory=lambda: ks[0]))])
    return lambda x: x * c().k, puts(ks, 0)


def enum_member_chosen():
    level = enum.IntEnum("Level", "A B C")
    o = box(k=level.A)
    return lambda x: x * o.k.value, sets(o, "k", level)


def attribute_of_an_enum_member():
    level = enum.Enum("Level", "A B")
    level.A.k = 1
    return lambda x: x * level(1).k, sets(level.A)


def attribute_of_an_int_subclass():
    n = kind(int, k=1)(4)
    return lambda x: x * n.k, sets(n)


def attribute_of_a_str_subclass():
    text = kind(str, k=1)("a")
    return lambda x: x * text.k, sets(text)


def attribute_of_a_float_subclass_argument():
    n = kind(float, k=1)(0.5)
    return lambda x, n: x * n.k, sets(n), lambda: None, lambda f, x: f(x, n)


def arguments_of_an_exception():
    error = ValueError(1)
    return lambda x: x * error.args[0], sets(error, "args", lambda v: (v,))


def cached_property_dropped():
    o = kind(n=1, k=functools.cached_property(lambda self: self.n))()

    def change(v):
        o.n = v
        del o.k

    return lambda x: x * o.k, change, lambda: vars(o)


def partial_method():
    ks = [1]
    o = kind(get=functools.partialmethod(lambda self, ks: ks[0], ks))()
    return lambda x: x * o.get(), puts(ks, 0)


def torch_function_of_a_plain_class():
    c = kind(k=1, __torch_function__=classmethod(lambda cls, f, types, args, kwargs=None: args[0] * cls.k))
    o = c()
    return lambda x: x.add(o), sets(c)
