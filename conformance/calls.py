"""Finds the callable that a case names.

`linalg.svd` is a path in the library, `Tensor.view` a method or property of the first argument, `operator.add` a Python
operator, and `programs.log_of_exp` a function in `programs.py`.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from conformance import programs
from conformance.store import Record


def invoke(torch: Any, call: str, args: Sequence[Any], kwargs: Record) -> Any:
    namespace, _, name = call.partition(".")
    if namespace == "programs":
        return getattr(programs, name)(torch, *args, **kwargs)
    if namespace == "operator":
        return getattr(operator, name)(*args, **kwargs)
    if namespace == "Tensor" and isinstance(args[0], torch.Tensor):
        member = getattr(args[0], name)
        return member(*args[1:], **kwargs) if callable(member) else member
    return resolve(torch, call)(*args, **kwargs)


def resolve(torch: Any, path: str) -> Any:
    return functools.reduce(getattr, path.split("."), torch)
