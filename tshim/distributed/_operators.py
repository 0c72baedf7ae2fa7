"""Collectives as entries of `torch.ops`. Tensor subclasses name them in the tables of their `__torch_dispatch__`."""

from typing import Any

from tshim import Tensor
from tshim._compat.placeholders import placeholder
from tshim.distributed import _functional_collectives as collectives
from tshim.distributed._groups import world
from tshim.library import Library

_ADVICE = "Call the collective in torch.distributed."


def _all_gather(input: Tensor, group_size: int, group_name: Any) -> Tensor:
    by_name = {each.group_name: each for each in world().groups}
    return collectives.all_gather_tensor(input, 0, by_name[group_name] if isinstance(group_name, str) else group_name)


_OPERATORS: dict[str, dict[str, Any]] = {
    "_c10d_functional": {
        "all_gather_into_tensor(Tensor input, int group_size, Any group_name) -> Tensor": _all_gather,
        "wait_tensor(Tensor tensor) -> Tensor": collectives.wait_tensor,
        "_wrap_tensor_autograd(Tensor input) -> Tensor": collectives.wait_tensor,
    },
    "c10d_functional": {
        "all_gather_into_tensor(Tensor shard, str tag, int[] ranks, int group_size) -> Tensor": None,
        "wait_tensor(Tensor self) -> Tensor": collectives.wait_tensor,
    },
    "c10d": {
        "scatter_(Tensor[] output_tensors, Any input_tensors, Any process_group, int root_rank, bool async_op=True, "
        "int timeout=-1) -> (Tensor[], Any)": None
    },
}

_libraries = [Library(namespace, "FRAGMENT") for namespace in _OPERATORS]
for _library in _libraries:
    for _schema, _kernel in _OPERATORS[_library.ns].items():
        _name = _library.define(_schema)
        _library.impl(_name, _kernel or placeholder(f"tshim.ops.{_library.ns}", _name, _ADVICE))
