"""Running a module on several devices. Only the case of at most one is implemented."""

from collections.abc import Sequence
from typing import Any

from tshim._core.device import available
from tshim._core.tensor import Tensor
from tshim._devices import locate
from tshim._placeholders import declare, refuse
from tshim.nn.modules.module import Module
from tshim.utils._pytree import tree_map_only


class DataParallel(Module):
    """Holds `module`, and runs it on one GPU, or where it is if there is none."""

    def __init__(
        self, module: Module, device_ids: Sequence[Any] | None = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        count = len(available("cuda"))
        chosen = range(count) if device_ids is None or count == 0 else device_ids
        self.device_ids = [locate("cuda", device).index for device in chosen]
        if len(self.device_ids) > 1:
            refuse("torch.nn.DataParallel on several GPUs", "Give device_ids=[0], or use the module itself.")
        self.module, self.dim = module, dim
        if self.device_ids:
            self.output_device = locate("cuda", self.device_ids[0] if output_device is None else output_device).index
            module.to(locate("cuda", self.device_ids[0]))

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.device_ids:
            inputs, kwargs = tree_map_only(Tensor, lambda each: each.cuda(self.device_ids[0]), (inputs, kwargs))
        return self.module(*inputs, **kwargs)


_DDP = "DistributedDataParallel"
declare(__name__, "", {"": f"{_DDP} gather parallel_apply replicate scatter", "distributed": _DDP})
