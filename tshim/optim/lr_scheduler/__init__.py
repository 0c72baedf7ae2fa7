"""Learning rate schedules."""

from tshim.optim.lr_scheduler.base import LRScheduler, _LRScheduler, _warn_get_lr_called_within_step  # noqa: F401
from tshim.optim.lr_scheduler.composite import ChainedScheduler, SequentialLR
from tshim.optim.lr_scheduler.cyclic import CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR
from tshim.optim.lr_scheduler.decay import (
    ConstantLR,
    CosineAnnealingLR,
    ExponentialLR,
    LinearLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)
from tshim.optim.lr_scheduler.lambdas import LambdaLR, MultiplicativeLR
from tshim.optim.lr_scheduler.plateau import ReduceLROnPlateau
from tshim.optim.optimizer import Optimizer  # noqa: F401

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]
