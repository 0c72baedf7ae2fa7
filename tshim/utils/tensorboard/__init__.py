"""Logging for TensorBoard. It needs the `tensorboard` package."""

from tshim.utils.tensorboard.writer import FileWriter, SummaryWriter

__all__ = ["FileWriter", "SummaryWriter"]
