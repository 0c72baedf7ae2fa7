"""Logging for TensorBoard. It needs the `tensorboard` package."""

from tshim.utils.tensorboard.writer import SummaryWriter

__all__ = ["SummaryWriter"]
