"""Checks and file handling that several pipes share."""

from __future__ import annotations

import copy
import fnmatch
import inspect
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any

__all__ = [
    "StreamWrapper",
    "get_file_binaries_from_pathnames",
    "get_file_pathnames_from_root",
    "match_masks",
    "validate_input_col",
]


def length_of(pipe: Any, source: Any) -> int:
    """The length of a pipe's source, or the TypeError by which `list(pipe)` learns that there is none."""
    if not isinstance(source, Sized):
        raise TypeError(f"{type(pipe).__name__} instance doesn't have valid length")
    return len(source)


def copied(data: Any) -> Any:
    try:
        return copy.deepcopy(data)
    except TypeError:
        warnings.warn("The input cannot be deep-copied, so later steps may change it in place", stacklevel=3)
        return data


def validate_input_col(fn: Callable[..., Any], input_col: Any) -> None:
    """Raise unless `fn` can be called with one argument for each column."""
    if not callable(fn):
        raise TypeError(f"A callable function is expected, but {type(fn)} is provided.")
    count = len(input_col) if isinstance(input_col, (list, tuple)) else 1
    try:
        signature = inspect.signature(fn)
    except ValueError:  # some built-in functions have none
        return
    try:
        signature.bind(*range(count))
    except TypeError as error:
        raise ValueError(f"{getattr(fn, '__name__', fn)} cannot take {count} column(s): {error}") from None


def call_on_columns(fn: Callable[..., Any], item: Any, input_col: Any) -> Any:
    if isinstance(input_col, (list, tuple)):
        return fn(*[item[column] for column in input_col])
    return fn(item if input_col is None else item[input_col])


def match_masks(name: str, masks: str | list[str]) -> bool:
    """Whether a file name fits one of the patterns. Every name fits if there are none."""
    return not masks or any(fnmatch.fnmatch(name, mask) for mask in ([masks] if isinstance(masks, str) else masks))


def _raise(error: OSError) -> None:
    raise error


def get_file_pathnames_from_root(
    root: str, masks: str | list[str], recursive: bool = False, abspath: bool = False, non_deterministic: bool = False
) -> Iterator[str]:
    """The matching files in a folder, sorted unless `non_deterministic`. `root` may be a file too."""
    root = os.path.abspath(root) if abspath else root
    if os.path.isfile(root):
        yield from [root] * match_masks(os.path.basename(root), masks)
        return
    for folder, subfolders, names in os.walk(root, onerror=_raise):
        if not non_deterministic:
            subfolders.sort()
            names.sort()
        yield from (os.path.join(folder, name) for name in names if match_masks(name, masks))
        if not recursive:
            return


def get_file_binaries_from_pathnames(
    pathnames: Iterable[str], mode: str, encoding: str | None = None
) -> Iterator[tuple[str, StreamWrapper]]:
    """Each path with its open file."""
    for path in pathnames:
        if not isinstance(path, str):
            raise TypeError(f"Expected string type for pathname, but got {type(path)}")
        yield path, StreamWrapper(open(path, f"r{mode}" if mode in ("b", "t") else mode, encoding=encoding))


class StreamWrapper:
    """A file that closes when it is dropped. After `autoclose`, it closes with the last stream made from it."""

    closed = True

    def __init__(self, file_obj: Any, parent_stream: StreamWrapper | None = None, name: str | None = None) -> None:
        if parent_stream is not None and not isinstance(parent_stream, StreamWrapper):
            raise RuntimeError(f"the parent stream should be a StreamWrapper, not {type(parent_stream)}")
        self.file_obj, self.parent_stream, self.name = file_obj, parent_stream, name
        self.child_counter, self.close_on_last_child, self.closed = 0, False, False
        if parent_stream is not None:
            parent_stream.child_counter += 1

    @classmethod
    def close_streams(cls, v: Any, depth: int = 0) -> None:
        """Close the streams in a sample that is being thrown away."""
        if isinstance(v, StreamWrapper):
            v.close()
        elif isinstance(v, (dict, list, tuple)) and depth < 10:
            for part in v.values() if isinstance(v, dict) else v:
                cls.close_streams(part, depth + 1)

    def close(self, *args: Any, **kwargs: Any) -> None:
        if self.closed:
            return
        self.closed = True
        if hasattr(self.file_obj, "close"):
            self.file_obj.close(*args, **kwargs)
        parent = self.parent_stream
        if parent is not None:
            parent.child_counter -= 1
            if parent.close_on_last_child:
                parent.autoclose()

    def autoclose(self) -> None:
        self.close_on_last_child = True
        if self.child_counter == 0:
            self.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "file_obj"), name)

    def __iter__(self) -> Iterator[Any]:
        yield from self.file_obj

    def __next__(self) -> Any:
        return next(self.file_obj)

    def __del__(self) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"StreamWrapper<{'' if self.name is None else f'{self.name},'}{self.file_obj!r}>"
