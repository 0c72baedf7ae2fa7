"""`torchvision.io`'s files and codecs, which run on the host with Pillow. Images are (C, H, W), with channels last."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tshim._core import dtypes
from tshim._core.device import CPU, device
from tshim._core.mistakes import warn
from tshim._core.state import forbid_tracing
from tshim._core.tensor import Tensor, from_host
from tshim._ops.extensions import png
from tshim._ops.helpers import Array
from tshim._registry import aten, composite

# The values of `ImageReadMode`. Each but the first is its number of channels.
_UNCHANGED, _GRAY, _GRAY_ALPHA, _RGB, _RGB_ALPHA = range(5)
_ORIENTATION_TAG = 0x0112
# For each EXIF orientation: whether to swap rows and columns, and the dimensions to flip after that.
_TURNS = {2: (0, [2]), 3: (0, [1, 2]), 4: (0, [1]), 5: (1, []), 6: (1, [2]), 7: (1, [1, 2]), 8: (1, [1])}
_ORIENTED = "(Tensor data, int mode, bool apply_exif_orientation=False) -> Tensor"


def _array(tensor: Tensor, ndim: int, what: str) -> Array:
    if tensor.dtype is not dtypes.uint8 or tensor.ndim != ndim or tensor.device is not CPU:
        raise RuntimeError(
            f"{what} must be a {ndim}-dimensional uint8 tensor on the CPU, but has the shape {list(tensor.shape)} and "
            f"the dtype {tensor.dtype}, on {tensor.device}"
        )
    return tensor.clone().numpy()  # `numpy` would pin the caller's storage


def _encoded(data: Tensor, mode: int = _UNCHANGED) -> bytes:
    if mode not in range(5):
        raise RuntimeError(f"the mode must be the value of an ImageReadMode, from 0 to 4, not {mode}")
    return bytes(_array(data, 1, "an encoded image").tobytes())


def _as_tensor(data: bytes) -> Tensor:
    return from_host(np.frombuffer(data, np.uint8).copy())


@contextlib.contextmanager
def _decoding(kind: str) -> Iterator[None]:
    try:
        yield
    except (OSError, SyntaxError, ValueError, EOFError, IndexError) as error:
        raise RuntimeError(f"cannot decode the data as a {kind} image: {error}") from None


def _picture(pixels: Array, orientation: Any = None) -> Tensor:
    found = aten.movedim(from_host(np.array(pixels, order="C")), -1, -3)
    swaps, flipped = _TURNS.get(orientation, (0, []))
    found = found.transpose(1, 2) if swaps else found
    return found.flip(flipped) if flipped else found


@composite("image::read_file(str filename) -> Tensor")
def read_file(filename: str) -> Tensor:
    forbid_tracing("it reads a file")
    try:
        data = Path(filename).read_bytes()
    except OSError as error:
        raise RuntimeError(str(error)) from None
    if not data:
        raise RuntimeError(f"Expected a non empty file, but {filename!r} is empty")
    return _as_tensor(data)


@composite("image::write_file(str filename, Tensor data) -> ()")
def write_file(filename: str, data: Tensor) -> None:
    contents = _array(data, 1, "a file's data").tobytes()
    try:
        Path(filename).write_bytes(contents)
    except OSError as error:
        raise RuntimeError(f"Error opening output file: {error}") from None


@composite(f"image::decode_png{_ORIENTED}")
def decode_png(data: Tensor, mode: int, apply_exif_orientation: bool) -> Tensor:
    from PIL.PngImagePlugin import PngImageFile

    contents = _encoded(data, mode)
    with _decoding("PNG"):
        image = PngImageFile(io.BytesIO(contents))
        orientation = image.getexif().get(_ORIENTATION_TAG) if apply_exif_orientation else None
        return _picture(png.pixels(contents, image, mode), orientation)


def _from_inks(inks: Array, mode: int) -> Array:
    """Gray or RGB from a JPEG's CMYK, in which 255 means no ink."""
    black = inks[..., 3:].astype(np.int32)
    colours = black - (black * (255 - inks[..., :3]) + 127) // 255
    found = colours if mode == _RGB else (colours @ np.array([[19595], [38470], [7471]]) + (1 << 15)) >> 16
    return found.astype(np.uint8)


@composite(f"image::decode_jpeg{_ORIENTED}")
def decode_jpeg(data: Tensor, mode: int, apply_exif_orientation: bool) -> Tensor:
    from PIL.JpegImagePlugin import JpegImageFile

    contents = _encoded(data, mode)
    if mode in (_GRAY_ALPHA, _RGB_ALPHA):
        raise RuntimeError("The provided mode is not supported for JPEG files, which have no alpha channel")
    with _decoding("JPEG"):
        image = JpegImageFile(io.BytesIO(contents))
        if mode == _GRAY:
            image.draft("L", None)  # the stored luma, and not one that is computed back from RGB
        pixels = np.atleast_3d(np.asarray(image))
        if image.mode == "CMYK":
            pixels = _from_inks(255 - pixels, mode) if mode else 255 - pixels  # Pillow inverts what is stored
        elif mode == _RGB:
            pixels = np.broadcast_to(pixels, (*pixels.shape[:2], 3))
        return _picture(pixels, image.getexif().get(_ORIENTATION_TAG) if apply_exif_orientation else None)


@composite("image::decode_gif(Tensor encoded_data) -> Tensor")
def decode_gif(encoded_data: Tensor) -> Tensor:
    """RGB, with the background colour where it is transparent. An animation is (frames, 3, H, W)."""
    from PIL.GifImagePlugin import GifImageFile
    from PIL.ImageSequence import Iterator as Frames

    contents = _encoded(encoded_data)
    with _decoding("GIF"):
        image = GifImageFile(io.BytesIO(contents))
        # The header has the background's index, and then the global colour table if a flag says so.
        index, colours = contents[11], 2 << (contents[10] & 7) if contents[10] & 128 else 0
        background = np.frombuffer(contents[13 + 3 * index :][:3] if index < colours else bytes(3), np.uint8)
        frames = np.stack([np.asarray(frame.convert("RGBA")) for frame in Frames(image)])
        pixels = np.where(frames[..., 3:] == 0, background, frames[..., :3])
        return _picture(pixels if len(pixels) > 1 else pixels[0])


@composite("image::decode_webp(Tensor encoded_data, int mode) -> Tensor")
def decode_webp(encoded_data: Tensor, mode: int) -> Tensor:
    from PIL.WebPImagePlugin import WebPImageFile

    contents = _encoded(encoded_data, mode)
    if mode in (_GRAY, _GRAY_ALPHA):
        warn("A WebP image is not converted to grayscale: the result has the file's channels.")
    with _decoding("WebP"):
        image = WebPImageFile(io.BytesIO(contents))
        if image.is_animated:
            raise RuntimeError("Animated webp files are not supported.")
        return _picture(np.asarray(image.convert({_RGB: "RGB", _RGB_ALPHA: "RGBA"}.get(mode, image.mode))))


@composite(f"image::decode_image{_ORIENTED}")
def decode_image(data: Tensor, mode: int, apply_exif_orientation: bool) -> Tensor:
    start = _encoded(data, mode)[:12]
    if start.startswith(b"\xff\xd8\xff"):
        return decode_jpeg(data, mode, apply_exif_orientation)
    if start.startswith(b"\x89PNG"):
        return decode_png(data, mode, apply_exif_orientation)
    if start.startswith((b"GIF87a", b"GIF89a")):
        return decode_gif(data)
    if start.startswith(b"RIFF") and start.endswith(b"WEBP"):
        return decode_webp(data, mode)
    raise RuntimeError(f"Unsupported image file, which starts with {start!r}. The formats are JPEG, PNG, GIF and WebP.")


def _saved(image: Tensor, kind: str, **options: int) -> Tensor:
    from PIL import Image

    pixels, file = _array(image, 3, "the image"), io.BytesIO()
    if len(pixels) not in (1, 3) or pixels.size == 0:
        raise RuntimeError(
            f"the image must have 1 or 3 channels and some pixels, but has the shape {list(pixels.shape)}"
        )
    Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0)).save(file, kind, **options)
    return _as_tensor(file.getvalue())


@composite("image::encode_png(Tensor data, int compression_level) -> Tensor")
def encode_png(data: Tensor, compression_level: int) -> Tensor:
    if compression_level not in range(10):
        raise RuntimeError(f"Compression level should be between 0 and 9, not {compression_level}")
    return _saved(data, "PNG", compress_level=compression_level)


@composite("image::encode_jpeg(Tensor data, int quality) -> Tensor")
def encode_jpeg(data: Tensor, quality: int) -> Tensor:
    return _saved(data, "JPEG", quality=quality)


@composite("image::decode_jpegs_cuda(Tensor[] encoded_images, int mode, Device device) -> Tensor[]")
def decode_jpegs_cuda(encoded_images: Sequence[Tensor], mode: int, device: device) -> list[Tensor]:
    return [decode_jpeg(data, mode, False).contiguous().to(device) for data in encoded_images]


@composite("image::encode_jpegs_cuda(Tensor[] decoded_images, int quality) -> Tensor[]")
def encode_jpegs_cuda(decoded_images: Sequence[Tensor], quality: int) -> list[Tensor]:
    return [encode_jpeg(image.cpu(), quality).to(image.device) for image in decoded_images]
