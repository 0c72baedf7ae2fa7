"""Changing the memory format of convolution weights alone."""

from typing import Any

from tshim.nn.modules.conv import Conv2d, Conv3d, ConvTranspose2d, ConvTranspose3d
from tshim.nn.modules.module import Module


def _convert(root: Module, kinds: tuple[type[Module], ...], memory_format: Any) -> Module:
    for module in root.modules():
        if isinstance(module, kinds):
            module.weight.data = module.weight.detach().clone(memory_format=memory_format)
    return root


def convert_conv2d_weight_memory_format(module: Module, memory_format: Any) -> Module:
    """Lay out the weights of all 2-D convolutions in a tree anew."""
    return _convert(module, (Conv2d, ConvTranspose2d), memory_format)


def convert_conv3d_weight_memory_format(module: Module, memory_format: Any) -> Module:
    """Lay out the weights of all 3-D convolutions in a tree anew."""
    return _convert(module, (Conv3d, ConvTranspose3d), memory_format)
