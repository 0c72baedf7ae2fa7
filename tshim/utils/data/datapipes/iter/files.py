"""Listing, opening, reading and decoding files."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

from tshim.utils.data.datapipes._decorator import functional_datapipe
from tshim.utils.data.datapipes.datapipe import IterDataPipe
from tshim.utils.data.datapipes.iter.utils import IterableWrapperIterDataPipe
from tshim.utils.data.datapipes.utils import common, decoder


class _GivenLength(IterDataPipe[Any]):
    length: int

    def __len__(self) -> int:
        if self.length == -1:
            raise TypeError(f"{type(self).__name__} instance doesn't have valid length")
        return self.length


@functional_datapipe("list_files")
class FileListerIterDataPipe(_GivenLength):
    """The paths of the files, under one folder or several, whose names fit `masks`."""

    def __init__(
        self,
        root: Any = ".",
        masks: str | list[str] = "",
        *,
        recursive: bool = False,
        abspath: bool = False,
        non_deterministic: bool = False,
        length: int = -1,
    ) -> None:
        roots = [root] if isinstance(root, str) else root
        self.datapipe = roots if isinstance(roots, IterDataPipe) else IterableWrapperIterDataPipe(roots)
        self.masks, self.recursive, self.abspath = masks, recursive, abspath
        self.non_deterministic, self.length = non_deterministic, length

    def __iter__(self) -> Iterator[str]:
        options = self.masks, self.recursive, self.abspath, self.non_deterministic
        for root in self.datapipe:
            yield from common.get_file_pathnames_from_root(root, *options)


@functional_datapipe("open_files")
class FileOpenerIterDataPipe(_GivenLength):
    """Each path with its file, opened for reading as text ("r", "t") or bytes ("b")."""

    def __init__(self, datapipe: Any, mode: str = "r", encoding: str | None = None, length: int = -1) -> None:
        if mode not in ("r", "t", "rt", "b", "rb"):
            raise ValueError(f"Invalid mode {mode!r}: choose 'r', 't', 'rt', 'b' or 'rb'")
        if "b" in mode and encoding is not None:
            raise ValueError("a file that is opened as bytes has no encoding")
        self.datapipe, self.mode, self.encoding, self.length = datapipe, mode, encoding, length

    def __iter__(self) -> Iterator[Any]:
        yield from common.get_file_binaries_from_pathnames(self.datapipe, self.mode, self.encoding)


@functional_datapipe("read_from_stream")
class StreamReaderIterDataPipe(IterDataPipe[Any]):
    """Each path with its file's content, whole or in pieces of `chunk`."""

    def __init__(self, datapipe: Any, chunk: int | None = None) -> None:
        self.datapipe, self.chunk = datapipe, chunk

    def __iter__(self) -> Iterator[Any]:
        for path, stream in self.datapipe:
            while piece := stream.read(self.chunk):
                yield path, piece
            stream.close()


@functional_datapipe("routed_decode")
class RoutedDecoderIterDataPipe(IterDataPipe[Any]):
    """Each path with its file decoded by the first handler that knows its extension."""

    def __init__(
        self, datapipe: Any, *handlers: Any, key_fn: Callable[..., str] = decoder.extension_extract_fn
    ) -> None:
        warnings.warn("RoutedDecoder is deprecated: decode in `map`", FutureWarning, stacklevel=2)
        self.datapipe = datapipe
        self.decoder = decoder.Decoder(
            *handlers or (decoder.basichandlers, decoder.imagehandler("torch")), key_fn=key_fn
        )

    def add_handler(self, *handler: Any) -> None:
        self.decoder.add_handler(*handler)

    def __iter__(self) -> Iterator[Any]:
        for path, data in self.datapipe:
            yield path, self.decoder((path, data))[path]

    def __len__(self) -> int:
        return common.length_of(self, self.datapipe)
