"""The helpers of PyTorch's `_utils` that have nothing to do with pickling."""

from collections.abc import Sequence

from tshim._core.device import available
from tshim._core.device import device as Device
from tshim._core.packages import upward
from tshim._core.state import state
from tshim._core.tensor import Tensor
from tshim._dispatch.overrides import overridable
from tshim._registry import aten


@overridable
def _flatten_dense_tensors(tensors: Sequence[Tensor]) -> Tensor:
    """The elements of all the tensors, in one vector."""
    return aten.flatten_dense_tensors(list(tensors))


def _unflatten_dense_tensors(flat: Tensor, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Views of such a vector, in the shapes of `tensors`."""
    return tuple(aten.unflatten_dense_tensors(flat, list(tensors)))


def _get_device_index(device: Device | str | int | None, optional: bool = False, allow_cpu: bool = False) -> int | None:
    """The index of a device, which is -1 for the CPU. With `optional`, one that has none means the current one."""
    place = Device(device) if isinstance(device, str) else device
    if isinstance(place, Device) and place.type == "cpu":
        if not allow_cpu:
            raise ValueError(f"Expected a non cpu device, but got: {place}")
        return -1
    index = place.index if isinstance(place, Device) else place
    if index is not None:
        return index
    if not optional:
        raise ValueError(f"Expected a torch.device with a specified index or an integer, but got: {place}")
    return state.device_index if available("cuda") or available("tpu") else None


def is_compiling() -> bool:
    """The older path of `compiler.is_compiling`."""
    return bool(upward.is_compiling())
