"""Mixing channels between groups."""

from tshim import Tensor
from tshim.nn import functional as F
from tshim.nn.modules._common import describe
from tshim.nn.modules.module import Module


class ChannelShuffle(Module):
    """Interleaves the channels of equal groups."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, input: Tensor) -> Tensor:
        return F.channel_shuffle(input, self.groups)

    extra_repr = describe("groups")
