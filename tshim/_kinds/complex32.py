"""complex32, which XLA lacks. A tensor of it lies in memory as pairs of float16, and computes in complex64."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax

from tshim._core import dtypes, printing
from tshim._core.kinds import COMPLEX32, Kind
from tshim._core.spec import spec_of
from tshim._core.tensor import Tensor, alias
from tshim._registry import aten, composite, generic, promotion, table
from tshim._registry.definitions import Kernel, View
from tshim._tape import history, rules


@dataclasses.dataclass(frozen=True)
class Pairs(Kind):
    family = COMPLEX32
    label = "complex32 tensors"

    def stored_as(self, dtype: dtypes.dtype) -> dtypes.dtype:
        return dtypes.int32

    def host(self, tensor: Tensor) -> Any:
        return _widened(tensor.detach())._host()

    def receive(self, out: Tensor, value: Tensor) -> None:
        out.resize_(value.shape).copy_(value)

    def describe(self, tensor: Tensor, prefix: str) -> tuple[str, list[str]]:
        text, suffixes = printing._describe_dense(_widened(tensor.detach()), prefix, None)
        return text, [*(suffix for suffix in suffixes if not suffix.startswith("dtype")), f"dtype={tensor.dtype}"]


def _words(z: Tensor) -> Tensor:
    """The same memory, with each element as one integer."""
    return alias(z, z._spec.stored, z._offset)


def _from_words(words: Any) -> Tensor:
    spec = words._spec
    return alias(words, spec_of(dtypes.complex32, spec.device, spec.shape, spec.strides, kind=Pairs()), words._offset)


@composite("view_as_real", kind=COMPLEX32)
def _halves(z: Tensor, /) -> Tensor:
    halves = _words(z).unsqueeze(-1).view(dtypes.float16).detach()
    return rules.record(halves, "ViewAsRealBackward0", (z, lambda grad: _paired(grad.contiguous())))


@composite("_view_as_complex32(Tensor self) -> Tensor")
def _paired(halves: Any, /) -> Tensor:
    words = (
        halves.detach().view(dtypes.int32).squeeze(-1)
        if halves.numel()
        else halves.new_empty(halves.shape[:-1], dtype=dtypes.int32)
    )
    return rules.record(_from_words(words), "ViewAsComplexBackward0", (halves, _halves))


def _widened(value: Any) -> Any:
    if not (isinstance(value, Tensor) and value.dtype is dtypes.complex32):
        return dtypes.complex64 if value is dtypes.complex32 else value
    wide = aten.view_as_complex(_halves(value.detach()).to(dtypes.float32)).detach()
    return rules.record(wide, "ToCopyBackward0", (value, _narrowed))


def _narrowed(value: Any) -> Any:
    if not isinstance(value, Tensor) or value.dtype not in (dtypes.float32, dtypes.complex64):
        return value
    if value.dtype is dtypes.float32:
        return value.to(dtypes.float16)
    halves = aten.view_as_real(value.detach().resolve_conj()).to(dtypes.float16)
    return rules.record(_paired(halves), "ToCopyBackward0", (value, _widened))


def _in_complex64(operator: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Rounds the results if complex32 is the dtype asked for, or else the one that the tensors promote to."""
    leaves = jax.tree.leaves((args, kwargs))
    asked = [leaf for leaf in leaves if isinstance(leaf, dtypes.dtype)]
    dtype = (
        asked[0] if asked else promotion.result_type([promotion.operand(x) for x in leaves if isinstance(x, Tensor)])
    )
    wide_args, wide_kwargs = jax.tree.map(_widened, (args, kwargs))
    found = operator(*wide_args, **wide_kwargs)
    if dtype is not dtypes.complex32:
        return found
    return type(found)(map(_narrowed, found)) if isinstance(found, tuple) else _narrowed(found)


def _view(operator: Callable[..., Any], z: Tensor, *args: Any, **kwargs: Any) -> Any:
    views = jax.tree.map(_from_words, operator(_words(z), *args, **kwargs))
    if not history.records([z]):
        return views
    copies = _in_complex64(operator, z, *args, **kwargs)
    return jax.tree.map(
        lambda view, copy: rules.record(view, "ViewBackward0", (copy, lambda grad: grad)), views, copies
    )


@generic("copy_", "zero_", "normal_", "uniform_", "resize_", kind=COMPLEX32)
def _write(operator: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
    if target.dtype is not dtypes.complex32:
        return operator(target, *map(_widened, args), **kwargs)
    if history.records([target, *(value for value in args if isinstance(value, Tensor))]):
        Pairs().refuse("an in-place operator that autograd records")
    if operator.__name__ == "resize_":
        resized = _from_words(operator(_words(target), *args, **kwargs))
        target._spec, target._offset = resized._spec, resized._offset
    else:
        _words(target).copy_(_words(_narrowed(operator(_widened(target), *map(_widened, args), **kwargs))))
    return target


@composite("view.dtype", kind=COMPLEX32)
def _view_as_dtype(x: Tensor, /, dtype: dtypes.dtype) -> Any:
    bits = _words(x) if x.dtype is dtypes.complex32 else x
    return _from_words(bits.view(dtypes.int32)) if dtype is dtypes.complex32 else bits.view(dtype)


composite("real", kind=COMPLEX32)(lambda z, /: _halves(z).select(-1, 0))
composite("imag", kind=COMPLEX32)(lambda z, /: _halves(z).select(-1, 1))
# These two copy, where PyTorch sets a flag on a view.
composite("_conj", kind=COMPLEX32)(lambda z, /: aten.conj_physical(z))
composite("_neg_view", kind=COMPLEX32)(lambda z, /: aten.neg(z))

_FACTORIES = """empty empty_like empty_strided full full_like new_empty new_full new_ones new_zeros ones ones_like rand
    rand_like randn randn_like zeros zeros_like""".split()
for _entry in table.entries():
    _made = _entry.base in _FACTORIES and _entry.definition is not None
    if not (_entry.is_out or _entry.is_inplace or COMPLEX32 in _entry.by_family):
        _name = f"{_entry.base}.{_entry.overload or 'default'}"
        if isinstance(_entry.definition, View):
            generic(_name, kind=COMPLEX32)(_view)
        elif _made or (isinstance(_entry.definition, Kernel) and not _entry.definition.writes):
            generic(_name, kind=COMPLEX32)(_in_complex64)
