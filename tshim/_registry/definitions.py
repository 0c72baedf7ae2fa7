"""The three ways to define an operator: as a kernel, a view, or a composite of other operators.

A definition is given names: `"add"` for every overload of it, `"add.Tensor"` or `"sum.default"` for one. In-place,
`out=` and `_copy` variants follow by themselves. A whole schema in place of a name defines a private operator,
which is called as `aten.<name>` and is not exported. With a namespace, as in `torchvision::nms(...)`, it defines an
operator that another package ships in C++.

With `kind=SPARSE` or another family, a definition serves the calls that have such a tensor, or ask for one by `layout`
or `dtype`. Those calls may also use a dense `composite`, but never a kernel or a view.

The function's positional-only parameters take the schema's first arguments, and the rest go by name.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from tshim._core.dtypes import dtype
from tshim._core.numerics import Product
from tshim._core.packages import upward
from tshim._registry import layouts, table
from tshim._registry.promotion import Promote

F = TypeVar("F", bound=Callable[..., Any])

PRIVATE: dict[str, list[table.Entry]] = {}
# The operators of other packages, by namespace and name. `_ops/extensions` defines them.
EXTENSIONS: dict[tuple[str, str], table.Entry] = {}


class Host(enum.Enum):
    """When an exact kernel runs on NumPy. Such a kernel may take `xp`, which is `numpy` or `jax.numpy`."""

    SMALL = "while all its tensors are small"
    MOVES = "unless a large operand is already held by XLA"
    ALWAYS = "whenever it runs eagerly on the CPU"


@dataclasses.dataclass(frozen=True, eq=False)
class Definition:
    function: Callable[..., Any]
    # Arguments that the runtime applies itself, or that cannot affect results, so the function need not take them.
    handled = frozenset({"pin_memory", "non_blocking", "layout", "cudnn_enable", "implicit"})

    def parameters(self, entry: table.Entry) -> list[str | None]:
        """For each of the entry's arguments, the parameter that takes it."""
        if entry not in self._parameters:
            self._parameters[entry] = self._match(entry)
        return self._parameters[entry]

    @functools.cached_property
    def _parameters(self) -> dict[table.Entry, list[str | None]]:
        return {}

    def _match(self, entry: table.Entry) -> list[str | None]:
        taken = inspect.signature(self.function).parameters
        leading = [name for name, p in taken.items() if p.kind is p.POSITIONAL_ONLY and name != "xp"]
        found: list[str | None] = []
        for position, argument in enumerate(entry.schema.arguments):
            if position < len(leading):
                found.append(leading[position])
            elif argument.parameter in taken:
                found.append(argument.parameter)
            elif argument.name in self.handled:
                found.append(None)
            else:
                raise TypeError(f"the definition of {entry.name} does not take its argument {argument.parameter!r}")
        return found


def at_each_call(call: dict[str, Any], report: Callable[[str], None], message: str) -> None:
    """How a kernel's `check` warns. It runs once for all calls that are alike, so their plan does the reporting."""
    call.setdefault("warnings", []).append((report, message))


@dataclasses.dataclass(frozen=True, eq=False)
class Kernel(Definition):
    """A pure function of arrays. Dtypes arrive as NumPy dtypes, and lists of numbers as tuples.

    It returns the schema's results, followed by the new value of each argument that it writes (None for no change).
    If it takes `call`, it gets what `check` does, and may choose by the strides between forms with one result.
    Argument names below are the function's own parameter names.
    """

    handled = Definition.handled | {"device", "memory_format"}

    # Raises for a bad call, before promotion. It gets the arguments by name, with a Spec for each tensor.
    check: Callable[[dict[str, Any]], None] | None = None
    # A rule, or a function of the call that gives one.
    promote: Promote | Callable[[dict[str, Any]], Promote] | None = None
    # The arguments that `promote` casts. By default, all tensors, and the Scalars called `self` or `other`.
    operands: Collection[str] | None = None
    # The dtypes that the operands may have after promotion. Without `promote`, that of the first tensor.
    accepts: Collection[dtype] | None = None
    # The dtypes that only PyTorch's CUDA kernel takes, and so any accelerator here. They imply `opmath`.
    accelerators_accept: Collection[dtype] = ()
    # 16-bit floating operands arrive as float32, and float32 results are rounded back.
    opmath: bool | Callable[[dict[str, Any]], bool] = False
    # The setting that lets this kernel's float32 products lose precision on an accelerator. Without one they lose none.
    precision: Product | None = None
    # The tensors must broadcast together.
    broadcasts: bool = False
    layout: layouts.Layout = layouts.contiguous
    host: Host | None = None
    # The dtypes of the operands for which the host lane is exact, if not all.
    host_dtypes: Collection[dtype] | None = None
    # A Scalar that the caller gives arrives as a 0-d array, and an int or float as a constant. These swap that.
    static: Collection[str] = ()
    dynamic: Collection[str] = ()
    # Scalars that arrive as constants only when they have one of these values.
    special: Mapping[str, Collection[Any]] = dataclasses.field(default_factory=dict)
    # Under `compile`, XLA would combine this operator's numbers with those of the next one, and so round differently.
    hides_numbers: bool = False
    # Under `compile`, the backward pass computes its intermediates again, where XLA would keep the forward pass's.
    recomputes: bool = False
    # A call that is recorded keeps what the kernel marks with `by_products.kept`, for its backward pass. The
    # kernel must have one result.
    has_by_products: bool = False
    # Scalars that must fit the dtype of the first result.
    bounded: Collection[str] = ()
    # False, or one flag for each result. Integer results never have a gradient.
    differentiable: bool | tuple[bool, ...] = True
    # The tensors that this call passes None back to, and not zeros; True for all. It gets the same call as `check`.
    inert: Callable[[dict[str, Any]], bool | Collection[str]] | None = None
    # In PyTorch each result has a node of its own, so the hooks of an unused result are not called.
    is_region: bool = False
    # Tensors that get no gradient.
    constant: Collection[str] = ()
    # Tensors that are updated although the schema does not say so.
    writes: Collection[str] = ()
    # The in-place variant changes only part of `self`: see `editable`.
    scatters: bool = False
    # The in-place variant may write to an expanded tensor.
    allows_overlap: bool = False
    # The tensors may come from different devices.
    any_device: bool = False
    # A flag that, when set, asks for a sparse gradient, and so for the definition of the sparse family.
    sparse_flag: str | None = None
    # The `grad_fn` name, or a function of the call that gives it, where the table has none or another.
    node: str | Callable[[dict[str, Any]], str] | None = None
    # What PyTorch keeps for backward (parameters, and positions of results), where the table does not say.
    saves: Collection[str | int] | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class View(Definition):
    """A function from a Geometry to one, or to a list of them that tile the dimension `dim`."""

    # Called with the tensor and the same arguments when the function returns None, because only a copy will do.
    otherwise: Callable[..., Any] | None = None
    # The function sees the real storage offset. Otherwise it sees 0, and returns the distance moved.
    absolute: bool = False
    # False where autograd may treat the results as new tensors, since no one else will write their parent.
    tied: bool = True
    differentiable: bool = True
    node: str | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Composite(Definition):
    """A function of tensors, written with other operators."""


@dataclasses.dataclass(frozen=True, eq=False)
class Generic(Definition):
    """One function for many operators. It takes the overload as a callable, and then the arguments of its schema."""


def extension(namespace: str, name: str) -> table.Entry | None:
    """The entry of another package's operator, if tshim defines it."""
    upward.resolve("extension_operators")
    return EXTENSIONS.get((namespace, name))


def register(names: tuple[str, ...], definition: Definition, family: str | None = None) -> None:
    for name in names:
        for entry in table.select(name):
            taken = entry.definition if family is None else entry.by_family.get(family)
            is_private = "(" in name and not entry.library
            clashes = is_private and (entry.base in PRIVATE or entry.base in table.BY_BASE)
            if taken is not None or clashes or (entry.library, entry.base) in EXTENSIONS:
                raise ValueError(f"{entry.name} is defined twice")
            if family is None:
                entry.definition = definition
            else:
                entry.by_family[family] = definition
            if is_private:
                PRIVATE[entry.base] = [entry]
            elif entry.library:
                EXTENSIONS[entry.library, entry.base] = entry


def _defining(
    cls: type[Definition], names: tuple[str, ...], options: dict[str, Any], family: str | None = None
) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        register(names, cls(function, **options), family)
        return function

    return decorate


def kernel(*names: str, **options: Any) -> Callable[[F], F]:
    """Define operators by a function of arrays. The options are the fields of `Kernel`."""
    return _defining(Kernel, names, options)


def pointwise(*names: str, **options: Any) -> Callable[[F], F]:
    """A `kernel` whose operands broadcast, promote and set the result's strides, and which computes in `opmath`."""
    usual = {"promote": Promote.COMMON, "opmath": True, "broadcasts": True, "layout": layouts.elementwise}
    return _defining(Kernel, names, usual | options)


def view(*names: str, **options: Any) -> Callable[[F], F]:
    """Define operators by a function of geometry. The options are the fields of `View`."""
    return _defining(View, names, options)


def composite(*names: str, kind: str | None = None) -> Callable[[F], F]:
    """Define operators in terms of others."""
    return _defining(Composite, names, {}, kind)


def generic(*names: str, kind: str) -> Callable[[F], F]:
    """Define operators for a family of tensors by `function(operator, *args, **kwargs)`."""
    return _defining(Generic, names, {}, kind)
