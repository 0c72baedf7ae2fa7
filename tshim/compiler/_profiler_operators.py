"""`ops.profiler`: the two ends of a `record_function` range as operators, which is how a graph holds them."""

import itertools
from collections.abc import Callable

import tshim
from tshim.autograd.profiler import record_function
from tshim.library import Library

_open: dict[int, record_function] = {}
_numbers = itertools.count()


def _enter_new(name: str, args: str | None = None) -> record_function:
    return record_function(name, args).__enter__()


def _enter(name: str, args: str | None = None) -> tshim.Tensor:
    _open[number := next(_numbers)] = _enter_new(name, args)
    return tshim.tensor(number, device="cpu")


def _exit(handle: tshim.Tensor | record_function) -> None:
    (handle if isinstance(handle, record_function) else _open.pop(int(handle))).__exit__(None, None, None)


_KERNELS: dict[str, Callable[..., object]] = {
    "_record_function_enter(str name, str? args=None) -> Tensor": _enter,
    "_record_function_enter_new(str name, str? args=None) -> Any": _enter_new,
    "_record_function_exit(Tensor handle) -> ()": _exit,
    "_record_function_exit._RecordFunction(Any handle) -> ()": _exit,
}
_library = Library("profiler", "FRAGMENT")
for _schema, _kernel in _KERNELS.items():
    _library.define(_schema)
    _library.impl(_schema.partition("(")[0], _kernel)
