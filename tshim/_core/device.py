"""Devices, and the JAX devices behind them."""

from __future__ import annotations

import re
from typing import Any

from tshim._core import backends
from tshim._core.backends import available
from tshim._core.naming import TorchNamed
from tshim._core.policy import Policy, policy_of
from tshim._core.state import state

_TYPES = frozenset(
    "cpu cuda tpu xla meta ipu xpu mkldnn opengl opencl ideep hip ve fpga maia lazy vulkan mps hpu mtia "
    "privateuseone".split()
)
_INTERNED: dict[tuple[str, int | None], device] = {}


class device(metaclass=TorchNamed):
    """Where a tensor lives. As a context manager it sets the default for new tensors.

    Wherever a device is wanted, its string will do. A tensor on "meta" has a shape and no values.

    Args:
        type: Such as "cpu", "cuda", "tpu" or "meta", perhaps with an index, as in "cuda:1".
        index: Which device of that type. None means the current one.

    Example:
        >>> import tshim as torch
        >>> torch.device("cuda", 1)
        device(type='cuda', index=1)
        >>> with torch.device("meta"):
        ...     x = torch.ones(2)
        >>> x.device
        device(type='meta')
    """

    type: str
    index: int | None
    policy: Policy

    def __new__(cls, type: str | int | device, index: int | None = None) -> device:
        if isinstance(type, device):
            return type
        if isinstance(type, int) and not isinstance(type, bool):
            return device(accelerator_type(), type)
        if not isinstance(type, str):
            raise TypeError(f"device() takes a string, an index or a device, not {type.__class__.__name__}")
        if (known := _INTERNED.get((type, index))) is not None and index.__class__ is not bool:
            return known
        parts = re.fullmatch(r"([a-z]+)(?::(0|[1-9]\d*))?", type)
        if parts is None:
            raise RuntimeError(f"Invalid device string: {type!r}")
        if parts[1] not in _TYPES:
            raise RuntimeError(f"Expected one of cpu, cuda, tpu, xla, meta at start of device string: {type}")
        if parts[2] is not None:
            if index is not None:
                raise RuntimeError(f"the device index is given twice, in {type!r} and as an argument")
            index = int(parts[2])
        if index is not None and index < 0:
            raise RuntimeError("Device index must not be negative")
        self = super().__new__(cls)
        self.type, self.index, self.policy = parts[1], index, policy_of(parts[1])
        return _INTERNED.setdefault((self.type, index), self)

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (self.type,) if self.index is None else (self.type, self.index)

    def __enter__(self) -> device:
        vars(state).setdefault("outer_devices", []).append(state.default_device)
        state.default_device = self
        return self

    def __exit__(self, *exception: object) -> None:
        state.default_device = vars(state)["outer_devices"].pop()


CPU, META = device("cpu"), device("meta")


def accelerator_type() -> str:
    for kind in ("cuda", "tpu"):
        if available(kind):
            return kind
    raise RuntimeError("Cannot access accelerator device when none is available.")


def resolve(wanted: str | int | device | None) -> device:
    """The one device object that tensors on `wanted` carry. None means the default device."""
    place = (state.default_device or CPU) if wanted is None else device(wanted)
    if place.type in ("cpu", "meta"):
        return CPU if place.type == "cpu" else META
    count = len(available(place.type))
    kind = backends.ALIASES.get(place.type, place.type)
    if count == 0:
        if kind in backends.failures:
            raise RuntimeError(f"device '{place}' is not available. {backends.failures[kind]}")
        error = AssertionError if place.type == "cuda" else RuntimeError
        raise error(f"device '{place}' is not available: JAX has no such device. For CUDA, install tshim[cuda]")
    index = state.device_index if place.index is None else place.index
    if index >= count:
        raise RuntimeError(f"invalid device ordinal: '{place}' was asked for, and JAX has {count} of that type")
    return device(kind, index)


def to_jax(place: device) -> Any:
    return available(place.type)[place.index or 0]


def from_jax_device(found: Any) -> device:
    kind, index = backends.locate(found)
    return CPU if kind == "cpu" else device(kind, index)


def target() -> device:
    """Inside a kernel: the device that it is being traced for."""
    return state.target or CPU


def get_default_device() -> device:
    """The device of new tensors in this thread."""
    return resolve(None)


def set_default_device(device: str | int | device | None) -> None:
    """Choose the device of new tensors in this thread."""
    state.default_device = None if device is None else _checked(device)


def _checked(wanted: str | int | device) -> device:
    """As `resolve`, but a device with no index goes on following the current one."""
    place = resolve(wanted)
    return device(place.type) if device(wanted).index is None else place
