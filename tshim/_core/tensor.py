"""The Tensor class: its fields and geometry. Operators and autograd add their methods to it elsewhere."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np
from numpy import ndarray

from tshim._core import dtypes, formats
from tshim._core.buffer import Buffer, HostBuffer, MissingBuffer, Parts, QueuedBuffer, ShardedBuffer, buffer_of
from tshim._core.device import CPU, META
from tshim._core.device import device as Device
from tshim._core.naming import TorchNamed
from tshim._core.sizes import Size, wrap_dim
from tshim._core.spec import Spec, spec_of
from tshim._core.stack import Call, interpreted, send
from tshim._core.state import ANY_STACK, INFERENCE, forbid_tracing, state
from tshim._core.storage import Counter, Storage

if TYPE_CHECKING:
    # Most methods are attached at import, from the schema table. A generated stub declares them.
    from tshim._core.attached_methods import AttachedMethods as _Open
else:
    _Open = object

T = TypeVar("T")


class Tensor(_Open, metaclass=TorchNamed):
    """An array of numbers of one dtype on one device, which can record how it was computed.

    Make one with `torch.tensor(data)`, or a factory such as `zeros` or `randn`. `shape`, `dtype` and `device` describe
    it. If `requires_grad` is set, `backward()` on a result fills its `grad`.

    Slices, and methods such as `view` and `transpose`, give views: tensors on the same memory. A method whose name ends
    in an underscore writes in place.

    Example:
        >>> import tshim as torch
        >>> x = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
        >>> x.shape, x.dtype
        (torch.Size([2, 2]), torch.float32)
        >>> x[0].zero_()
        tensor([0., 0.])
        >>> x
        tensor([[0., 0.],
                [3., 4.]])
    """

    # Slots keep `__dict__` for the user's attributes alone. `_grad` and `_accumulator` are set on first use.
    __slots__ = (
        *("_spec", "_storage", "_offset", "_counter", "_edge", "_view", "_grad", "_accumulator"),
        *("__dict__", "__weakref__"),
    )
    _spec: Spec
    _storage: Storage
    _offset: int
    _counter: Counter
    _grad: Any
    _accumulator: Any
    # (node, output number) that receives this tensor's gradient. None if it requires none.
    _edge: Any
    # For a view: (its base, the base's edge when `_edge` was worked out, why it may not be written or None).
    _view: Any

    # The bit of the interpreter that every call on an instance of this class must pass.
    _brings = 0

    @property
    def shape(self) -> Size:
        return _ask("size", self) if ANY_STACK and "query" in state.stack else self._spec.size

    @property
    def ndim(self) -> int:
        return _ask("dim", self) if ANY_STACK and "query" in state.stack else self._spec.ndim

    @property
    def dtype(self) -> dtypes.dtype:
        return _ask("dtype", self) if ANY_STACK and "query" in state.stack else self._spec.dtype

    @property
    def device(self) -> Device:
        return self._spec.device

    @property
    def layout(self) -> formats.layout:
        return formats.strided if self._spec.kind is None else self._spec.kind.layout

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.numel() * self.dtype.itemsize

    @property
    def _base(self) -> Tensor | None:
        view = stand_in(self)._view
        return view and (view[0] if state.trace is None else state.trace.original(view[0]))

    @property
    def _version(self) -> int:
        return stand_in(self)._counter.version

    is_cpu = property(lambda self: self._spec.device is CPU)
    is_meta = property(lambda self: self._spec.device is META)
    is_cuda = property(lambda self: self._spec.device.type == "cuda")
    is_xla = property(lambda self: self._spec.device.type in ("xla", "tpu"))
    is_mps = is_xpu = is_mkldnn = property(lambda self: False)
    is_sparse = property(lambda self: self._spec.kind is not None and self._spec.kind.is_sparse)
    is_sparse_csr = property(lambda self: self._spec.kind is not None and self._spec.kind.is_sparse_csr)
    is_quantized = property(lambda self: self._spec.kind is not None and self._spec.kind.is_quantized)
    is_nested = property(lambda self: self._spec.kind is not None and self._spec.kind.is_nested)

    @overload
    def size(self, dim: None = None) -> Size: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Any:
        """The shape, as a `torch.Size`, which is a tuple of ints. The attribute `shape` is the same.

        The count of all elements, which NumPy calls `size`, is `numel()`.

        Args:
            dim: Give only this dimension's size, as an int. Negative ones count from the end.

        Example:
            >>> import tshim as torch
            >>> x = torch.ones(2, 3)
            >>> x.size(), x.size(-1)
            (torch.Size([2, 3]), 3)
        """
        if ANY_STACK and "query" in state.stack:
            return _ask("size", self, dim)
        return self._spec.size if dim is None else self._spec.shape[self._existing(dim)]

    @interpreted("query")
    def stride(self, dim: int | None = None) -> Any:
        return self._spec.strides if dim is None else self._spec.strides[self._existing(dim)]

    def _existing(self, dim: int) -> int:
        if self._spec.ndim == 0:
            raise IndexError(f"Dimension specified as {dim} but tensor has no dimensions")
        return wrap_dim(dim, self._spec.ndim)

    def dim(self) -> int:
        return _ask("dim", self) if ANY_STACK and "query" in state.stack else self._spec.ndim

    def numel(self) -> int:
        return _ask("numel", self) if ANY_STACK and "query" in state.stack else self._spec.numel

    def element_size(self) -> int:
        return self.dtype.itemsize

    @interpreted("query")
    def storage_offset(self) -> int:
        return (self if state.trace is None else state.trace.needs_offset(self))._offset

    @interpreted("query")
    def is_contiguous(self, memory_format: formats.memory_format = formats.contiguous_format) -> bool:
        return self._spec.is_contiguous(memory_format)

    @interpreted("query")
    def is_floating_point(self) -> bool:
        return self._spec.dtype.is_floating_point

    @interpreted("query")
    def is_complex(self) -> bool:
        return self._spec.dtype.is_complex

    def is_signed(self) -> bool:
        return self.dtype.is_signed

    @interpreted("query")
    def is_conj(self) -> bool:
        return self._spec.conj

    @interpreted("query")
    def is_neg(self) -> bool:
        return self._spec.neg

    def get_device(self) -> int:
        index = self._spec.device.index
        return -1 if index is None else index

    def is_inference(self) -> bool:
        return self._storage.inference

    def _is_view(self) -> bool:
        return stand_in(self)._view is not None

    ndimension, nelement = dim, numel

    def __len__(self) -> int:
        if not (shape := self.shape):
            raise TypeError("len() of a 0-d tensor")
        return tuple.__getitem__(shape, 0)

    def _host(self) -> np.ndarray[Any, Any]:
        """The values as a NumPy array, for reading at once: it may share the storage's memory."""
        if ANY_STACK:
            self = access(self)
        spec = self._spec
        if spec.kind is not None:
            return spec.kind.host(self)  # type: ignore[no-any-return]
        storage = self._storage
        return self._values_in(storage.buffer.host(storage.spec))

    def _values_in(self, memory: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        """The values, given the storage's array on the host."""
        spec, values = self._spec, self._over(memory)
        if spec.conj or spec.neg:
            values = np.conj(values) if spec.conj else values
            values = np.asarray(-values if spec.neg else values)
        return values

    def _over(self, memory: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        """This tensor's geometry laid over its storage's host array."""
        spec = self._spec
        if spec is self._storage.spec and spec.order is None:
            return memory
        if spec.numel == 0:
            return np.empty(spec.shape, spec.numpy)
        return np.ndarray(spec.shape, spec.numpy, memory, self._offset * spec.dtype.itemsize, spec.byte_strides)


_new = object.__new__


def _ask(name: str, tensor: Tensor, *args: Any) -> Any:
    """`interpreted("query")` for the commonest questions, which cannot afford a wrapper."""
    return state.stack["query"](Call("query", name, _ANSWERS[name], (tensor, *args), {}))


_ANSWERS: dict[str, Any] = {
    "size": lambda tensor, dim=None: tensor._spec.size if dim is None else tensor._spec.shape[tensor._existing(dim)],
    "dim": lambda tensor: tensor._spec.ndim,
    "dtype": lambda tensor: tensor._spec.dtype,
    "numel": lambda tensor: tensor._spec.numel,
}


def _itself(value: T) -> T:
    return value


def stand_in(tensor: Tensor) -> Tensor:
    """The tensor whose storage, history and gradient count in this thread: its own, or a trace's copy of it."""
    return state.trace.stand_in(tensor) if ANY_STACK and state.trace is not None else tensor


def access(tensor: Tensor) -> Tensor:
    """`stand_in`, for code that uses a tensor's memory or history without an operator. An interpreter may refuse."""
    return send("access", None, _itself, tensor) if "access" in state.stack else tensor


def sharding_of(tensor: Tensor) -> Any:
    """How a distributed tensor's storage is divided over its mesh. None for any other tensor."""
    return stand_in(tensor)._storage.sharding


def brought_by(tensors: Iterable[Tensor]) -> int:
    """The bits of the interpreters that these tensors' storages bring to a kernel."""
    bits = 0
    for tensor in tensors:
        storage = tensor._storage
        bits |= storage.buffer.brings if storage.sharding is None else storage.buffer.brings | ShardedBuffer.brings
    return bits


def wrap(values: Any, spec: Spec, kind: type[Buffer] | None = None) -> Tensor:
    """A tensor on a new storage. `values` is a buffer, or an array of the shape `spec.physical` for one of `kind`."""
    tensor, storage = _new(Tensor), _new(Storage)
    if kind is not None or type(values) is ndarray:
        buffer = storage.buffer = _new(kind or HostBuffer)
        buffer.array = values
    elif type(values) is QueuedBuffer:
        storage.buffer = values
    else:
        storage.buffer = values if type(values) is QueuedBuffer else buffer_of(values)
    storage.spec = tensor._spec = spec
    tensor._storage = tensor._counter = storage
    tensor._offset = 0
    tensor._edge = tensor._view = None
    if ANY_STACK and "new_storage" in state.stack:
        send("new_storage", None, _itself, storage)
    if INFERENCE:
        storage.inference = state.inference
    return tensor


def alias(source: Tensor, spec: Spec, offset: int, cls: type[Tensor] = Tensor) -> Tensor:
    """A tensor on the storage of `source`, outside the autograd graph. `offset` counts as that of `source` does."""
    if ANY_STACK and (own := access(source)) is not source:
        source, offset = own, offset - source._offset + own._offset
    tensor = _new(cls)
    tensor._spec, tensor._offset = spec, offset
    tensor._storage, tensor._counter = source._storage, source._counter
    tensor._edge = tensor._view = None
    return tensor


def from_parts(parts: Parts, spec: Spec) -> Tensor:
    """A tensor that is made of dense ones. `spec` has a kind."""
    forbid_tracing(f"it makes a {spec.kind and spec.kind.family} tensor")
    return wrap(parts, spec)


def parts_of(tensor: Tensor) -> Any:
    forbid_tracing(f"it uses a {tensor._spec.kind and tensor._spec.kind.family} tensor")
    return tensor._storage.buffer


def require_dense(tensor: Tensor, action: str, error: type[Exception] = NotImplementedError) -> None:
    """For code that reads or writes a storage without an operator."""
    if tensor._spec.kind is not None:
        tensor._spec.kind.refuse(action, error)


def point_at(tensor: Tensor, storage: Storage, spec: Spec, offset: int) -> Tensor:
    """Give an existing tensor other memory."""
    own = access(tensor)
    if own._counter is own._storage and storage is not own._storage:
        version, own._counter = own._counter.version, Counter()  # the old storage must not live on as a counter
        own._counter.version = version
    if storage is not own._storage:
        own._view = None
    own._storage, own._spec, own._offset = storage, spec, offset
    if tensor._spec is not spec:
        show_spec(tensor, spec)
    return tensor


RESHAPING = MissingBuffer(
    RuntimeError, "another thread is changing this tensor's shape or dtype in a compiled function"
)


def show_spec(tensor: Tensor, spec: Spec) -> None:
    """Until a trace ends, give a tensor the new spec of its stand-in. Other threads must not read it meanwhile."""
    hidden = copy.copy(tensor._storage)
    hidden.buffer = RESHAPING
    tensor._storage, tensor._spec = hidden, spec


def from_host(values: np.ndarray[Any, Any], device: Device = CPU) -> Tensor:
    """A contiguous tensor that takes over a NumPy array which no one else will write."""
    spec = spec_of(dtypes.from_numpy(values.dtype), device, values.shape)
    return wrap(None if device is META else np.asarray(values, order="C"), spec)


def extends_tensor(methods: type[T]) -> type[T]:
    """Class decorator: move the class's methods and properties onto Tensor."""
    for name, member in vars(methods).items():
        if name not in ("__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__static_attributes__"):
            setattr(Tensor, name, member)
    return methods
