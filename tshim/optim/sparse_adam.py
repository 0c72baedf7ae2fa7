"""The place of SparseAdam, which waits for sparse tensors."""

from tshim import Tensor
from tshim.optim.optimizer import Optimizer, ParamsT

__all__ = ["SparseAdam"]


class SparseAdam(Optimizer):
    """Not implemented: it takes only sparse gradients."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        raise NotImplementedError("SparseAdam needs sparse tensors, which are not implemented in tshim. Use Adam.")
