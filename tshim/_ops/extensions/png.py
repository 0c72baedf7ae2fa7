"""A PNG file's samples as torchvision gives them. Pillow decodes them, but would drop bits and convert otherwise."""

import io
from typing import Any

import numpy as np

from tshim._ops.helpers import Array

_GRAY, _RGB, _PALETTE, _GRAY_ALPHA, _RGBA = 0, 2, 3, 4, 6
# Pillow keeps 8 bits of a 16-bit colour. Its unpacker for the other byte order gives the other 8.
_UNPACKERS = {_RGB: ("RGB;16B", "RGB;16L"), _RGBA: ("RGBA;16B", "RGBA;16L"), _GRAY_ALPHA: ("RGBA",)}
# The shares of red, green and blue in a gray, out of 2¹⁵.
_LUMA = np.array([9794, 19234, 3740], np.uint32)


def _unpacked(data: bytes, unpacker: str) -> Array:
    from PIL.PngImagePlugin import PngImageFile

    image = PngImageFile(io.BytesIO(data))
    image.tile = [tile._replace(args=unpacker) for tile in image.tile]
    return np.asarray(image)


def _gray(colours: Array, gamma: float) -> Array:
    """Colours are mixed in linear light, if the file says how they were encoded."""
    top = np.iinfo(colours.dtype).max
    if abs(gamma - 1) < 0.05:
        return ((colours @ _LUMA + (0 if top == 255 else 1 << 14)) >> 15).astype(colours.dtype)
    linear, encoded = (
        np.rint((np.arange(top + 1) / top) ** power * top).astype(np.uint32) for power in (1 / gamma, gamma)
    )
    mixed = encoded[(linear[colours] @ _LUMA + (1 << 14)) >> 15].astype(colours.dtype)
    return np.where((colours == colours[..., :1]).all(-1), colours[..., 0], mixed)


def pixels(data: bytes, image: Any, channels: int) -> Array:
    """An array of (H, W, C), where C is 1 for gray, 3 for colour and one more with alpha. 0 asks for what is stored."""
    depth, kind = data[24:26]
    if depth == 16 and kind in _UNPACKERS:
        halves = np.stack([_unpacked(data, unpacker) for unpacker in _UNPACKERS[kind]], -1)
        found = halves.reshape(image.height, image.width, -1).view(">u2").astype(np.uint16)
    else:
        wanted = "RGBA" if kind == _PALETTE and channels else "L" if image.mode == "1" else None
        found = np.atleast_3d(
            np.asarray(image.convert(wanted) if wanted else image, np.uint16 if depth == 16 else np.uint8)
        )
    if channels in (0, found.shape[-1]):
        return found
    colours, alpha = np.split(found, [1 if found.shape[-1] < 3 else 3], -1)
    if channels >= 3:
        colours = np.broadcast_to(colours, (*found.shape[:2], 3))
    elif colours.shape[-1] == 3:
        colours = _gray(colours, 0.45455 if "srgb" in image.info else image.info.get("gamma") or 1)[..., None]
    if channels % 2:
        return colours
    return np.concatenate(
        [colours, alpha if alpha.size else np.full_like(found[..., :1], np.iinfo(found.dtype).max)], -1
    )
