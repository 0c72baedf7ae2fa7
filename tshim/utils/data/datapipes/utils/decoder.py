"""Decoding a file's bytes by its extension. A handler returns None for what it does not know."""

import functools
import io
import json
import os
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from tshim._tensor.construction import tensor
from tshim.serialization import load
from tshim.utils.data.datapipes.utils.common import StreamWrapper

__all__ = [
    "Decoder",
    "ImageHandler",
    "MatHandler",
    "audiohandler",
    "basichandlers",
    "extension_extract_fn",
    "handle_extension",
    "imagehandler",
    "mathandler",
    "videohandler",
]

Handler = Callable[[str, Any], Any]

_BASIC: dict[str, Callable[[bytes], Any]] = {
    "txt text transcript": bytes.decode,
    "cls cls2 class count index inx id": int,
    "json jsn": json.loads,
    "pyd pickle": pickle.loads,
    "pt": lambda data: load(io.BytesIO(data)),
}
_IMAGES = "jpg jpeg png ppm pgm pbm pnm".split()
# By name: the library, the element type and the colour mode.
imagespecs = {
    f"{prefix}{mode}{bits}": (library, "uint8" if bits else "float", mode or "rgb")
    for prefix, library in (("", "numpy"), ("torch", "torch"))
    for mode in ("l", "rgb", "rgba", *[""] * bool(prefix))
    for bits in ("8", "")
} | {f"pil{mode}": ("pil", None, mode or "rgb") for mode in ("l", "rgb", "rgba", "")}


def extension_extract_fn(pathname: str) -> str:
    """A path's last extension, without the dot."""
    return os.path.splitext(pathname)[1][1:]


def basichandlers(extension: str, data: bytes) -> Any:
    """Text, class numbers, JSON, pickles and saved tensors. A pickle can run code, so read only trusted ones."""
    decode = next((decode for names, decode in _BASIC.items() if extension in names.split()), None)
    return None if decode is None else decode(data)


def _by_extension(extensions: list[str], f: Callable[[Any], Any], key: str, data: Any) -> Any:
    return f(data) if any(f".{key.lower()}".endswith(f".{each}") for each in extensions) else None


def handle_extension(extensions: str, f: Callable[[Any], Any]) -> Handler:
    """A handler that applies `f` for any of these space-separated extensions."""
    return functools.partial(_by_extension, extensions.lower().split(), f)


class ImageHandler:
    """Decodes with Pillow into what `imagespec` names, such as "pil", "rgb8" (NumPy) or "torchrgb"."""

    def __init__(self, imagespec: str) -> None:
        if imagespec not in imagespecs:
            raise AssertionError(f"unknown image specification {imagespec!r}: choose from {', '.join(imagespecs)}")
        self.imagespec = imagespec

    def __call__(self, extension: str, data: bytes) -> Any:
        if extension.lower() not in _IMAGES:
            return None
        from PIL import Image

        library, element, mode = imagespecs[self.imagespec]
        image = Image.open(io.BytesIO(data)).convert(mode.upper())
        if library == "pil":
            return image
        values = np.array(image) if element == "uint8" else np.array(image, np.float32) / 255
        return values if library == "numpy" else tensor(np.atleast_3d(values).transpose(2, 0, 1))


class MatHandler:
    """Decodes MATLAB files with SciPy."""

    def __init__(self, **loadmat_kwargs: Any) -> None:
        self.loadmat_kwargs = loadmat_kwargs

    def __call__(self, extension: str, data: bytes) -> Any:
        from scipy.io import loadmat

        return loadmat(io.BytesIO(data), **self.loadmat_kwargs) if extension == "mat" else None


imagehandler, mathandler = ImageHandler, MatHandler


def videohandler(extension: str, data: bytes) -> None:
    """Raises for a video: PyTorch decodes it with torchvision's compiled reader."""
    if extension in "mp4 ogv mjpeg avi mov h264 mpg webm wmv".split():
        raise NotImplementedError("tshim does not implement videohandler: pass a handler of your own")


def audiohandler(extension: str, data: bytes) -> None:
    """Raises for a sound file: PyTorch decodes it with torchaudio's compiled reader."""
    if extension in "flac mp3 sox wav m4a ogg wma".split():
        raise NotImplementedError("tshim does not implement audiohandler: pass a handler of your own")


class Decoder:
    """Tries handlers in turn. Data that none of them knows is left as bytes."""

    def __init__(self, *handler: Handler, key_fn: Callable[[str], str] = extension_extract_fn) -> None:
        self.handlers, self.key_fn = list(handler), key_fn

    def add_handler(self, *handler: Handler) -> None:
        """These are tried before those that it has."""
        self.handlers[:0] = handler

    def decode1(self, key: str, data: Any) -> Any:
        if isinstance(data, (StreamWrapper, io.IOBase)):
            stream, data = data, data.read()
            stream.close()
        results = (handler(key, data) for handler in self.handlers if data)
        return next((result for result in results if result is not None), data)

    def decode(self, data: Any) -> dict[str, Any]:
        """One (path, data) pair or several, as a dict from path to value."""
        pairs = [data] if isinstance(data, tuple) else data or ()
        return {path: self._value(path, value) for path, value in pairs}

    def _value(self, path: str, value: Any) -> Any:
        is_metadata = path.startswith("_") and isinstance(value, bytes)
        return value.decode() if is_metadata else self.decode1(self.key_fn(path), value)

    __call__ = decode
