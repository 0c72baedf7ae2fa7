"""What the ways of test_python_state.py are built from.

A way is a public function in a `ways_*` module. It builds fresh state and returns the fields of a `World`. It may take
`patch`, a MonkeyPatch, and `stack`, an ExitStack: both are unwound when its calls are over.
"""

import textwrap
import types
from collections.abc import Callable
from typing import NamedTuple


class World(NamedTuple):
    """`function` is what is compiled, and `call(function, x)` is how the program around it uses it.

    `change(v)` comes between calls, with 2 or 3, where state starts at 1. `observe()` reports the effects so far.
    """

    function: Callable
    change: Callable = lambda v: None
    observe: Callable = lambda: None
    call: Callable = lambda function, x: function(x)


def box(**attributes):
    """An instance of a class of its own, so that a way may change the class too."""

    class Box:
        pass

    made = Box()
    for name, value in attributes.items():
        setattr(made, name, value)
    return made


def kind(*bases, **attributes):
    return type("Kind", bases, attributes)


def module(source="", **names):
    """A module with globals of its own."""
    made = types.ModuleType("ways_scratch")
    vars(made).update(names)
    exec(compile(textwrap.dedent(source), "<way>", "exec"), vars(made))
    return made


def sets(target, name="k", to=lambda v: v):
    return lambda v: setattr(target, name, to(v))


def puts(target, key="k", to=lambda v: v):
    return lambda v: target.__setitem__(key, to(v))


def toggles(target, name="k", value=5):
    """A change that adds an attribute for 2 and takes it away for 3."""

    def change(v):
        if v == 2:
            setattr(target, name, value)
        elif name in vars(target):
            delattr(target, name)

    return change


def raised(function, x):
    """A `call` whose result is the arguments of the LookupError, if there is one."""
    try:
        return function(x)
    except LookupError as error:
        return type(error).__name__, error.args
