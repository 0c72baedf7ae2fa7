"""Downloading and caching weights, and models that a `hubconf.py` builds."""

import builtins
import contextlib
import hashlib
import importlib.util
import os
import re
import sys
import urllib.request
import uuid
import zipfile
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlparse

import tshim
from tshim._compat.placeholders import refuse

__all__ = ["download_url_to_file", "get_dir", "help", "list", "load", "load_state_dict_from_url", "set_dir"]

# The start of a file's SHA-256, as in resnet18-f37072fd.pth.
HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")
_CHUNK = 1 << 17
_chosen_dir: str | None = None


class _NoBar(contextlib.AbstractContextManager["_NoBar"]):
    """Stands in for tqdm where that is not installed."""

    def __init__(self, iterable: Any = (), **options: Any) -> None:
        self.iterable, self.n = iterable, 0

    def __iter__(self) -> Iterator[Any]:
        return iter(self.iterable)

    def update(self, n: int = 1) -> None:
        self.n += n

    def __exit__(self, *exception: object) -> None:
        pass


tqdm: Any = importlib.import_module("tqdm").tqdm if importlib.util.find_spec("tqdm") else _NoBar


def _get_torch_home() -> str:
    default = os.path.join(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch")
    return os.path.expanduser(os.environ.get("TORCH_HOME", default))


def get_dir() -> str:
    """The cache folder, which is PyTorch's: the one given to `set_dir`, or else `$TORCH_HOME/hub`."""
    return _chosen_dir or os.path.join(_get_torch_home(), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Choose the cache folder."""
    global _chosen_dir
    _chosen_dir = os.path.expanduser(d)


def download_url_to_file(url: str, dst: str, hash_prefix: str | None = None, progress: bool = True) -> None:
    """Download to `dst`, which appears only when it is whole and its SHA-256 starts with `hash_prefix`."""
    dst = os.path.expanduser(dst)
    partial, digest = f"{dst}.{uuid.uuid4().hex}.partial", hashlib.sha256()
    request = urllib.request.Request(url, headers={"User-Agent": "tshim.hub"})
    try:
        with urllib.request.urlopen(request) as response, open(partial, "xb") as file:
            size = int(response.headers.get("Content-Length") or 0) or None
            with tqdm(total=size, disable=not progress, unit="B", unit_scale=True, unit_divisor=1024) as bar:
                while chunk := response.read(_CHUNK):
                    file.write(chunk)
                    digest.update(chunk)
                    bar.update(len(chunk))
            if size is not None and file.tell() < size:
                raise ConnectionError(f"the download of {url} ended after {file.tell()} of {size} bytes")
        if not digest.hexdigest().startswith(hash_prefix or ""):
            raise RuntimeError(f'invalid hash value (expected "{hash_prefix}", got "{digest.hexdigest()}")')
        os.replace(partial, dst)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(partial)


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = False,
) -> Any:
    """`load` a checkpoint, which is downloaded unless it is in `model_dir` or the cache.

    With `check_hash`, a download must match the hash in its file name.
    """
    folder = os.path.join(get_dir(), "checkpoints") if model_dir is None else model_dir
    name = file_name or os.path.basename(urlparse(url).path)
    path = os.path.join(folder, name)
    if not os.path.exists(path):
        os.makedirs(folder, exist_ok=True)
        print(f'Downloading: "{url}" to {path}')
        named = HASH_REGEX.search(name) if check_hash else None
        download_url_to_file(url, path, named[1] if named else None, progress)
    with open(path, "rb") as file, contextlib.ExitStack() as stack:
        source: Any = path
        if zipfile.is_zipfile(file):
            archive = stack.enter_context(zipfile.ZipFile(file))
            if len(members := archive.namelist()) == 1:  # a checkpoint in the older format, zipped by its publisher
                source = stack.enter_context(archive.open(members[0]))
        return tshim.load(source, map_location=map_location, weights_only=weights_only)


def _confirm(repository: str, trust_repo: Any) -> None:
    """A repository in the cache counts as trusted, unless `trust_repo` is False: then the user is asked."""
    if trust_repo is False:
        answer = input(f"This runs the code of {repository}. Do you trust it (y/N)? ")
        if answer.lower() in ("", "n", "no"):
            raise Exception("Untrusted repository.")
        if answer.lower() not in ("y", "yes"):
            raise ValueError(f"Unrecognized response {answer}.")


def _checkout(github: str, force_reload: bool, trust_repo: Any, verbose: bool) -> str:
    """Where PyTorch keeps `owner/name[:ref]`. Fetching and running code from GitHub is not implemented."""
    repository, _, ref = github.partition(":")
    for branch in () if force_reload else [ref] if ref else ["main", "master"]:
        folder = os.path.join(get_dir(), f"{repository}_{branch}".replace("/", "_"))
        if os.path.isdir(folder):
            _confirm(repository, trust_repo)
            if verbose:
                print(f"Using cache found in {folder}", file=sys.stderr)
            return folder
    refuse(f"Fetching {github} from GitHub", 'Clone it, and call torch.hub.load(folder, ..., source="local").')


@contextlib.contextmanager
def _entry_points(folder: str) -> Iterator[dict[str, Callable[..., Any]]]:
    sys.path.insert(0, folder)
    try:
        path = os.path.join(folder, "hubconf.py")
        names: dict[str, Any] = {"__name__": "hubconf", "__file__": path}
        with open(path, "rb") as file:
            exec(compile(file.read(), path, "exec"), names)
        if absent := [name for name in names.get("dependencies", ()) if importlib.util.find_spec(name) is None]:
            raise RuntimeError(f"Missing dependencies: {', '.join(absent)}")
        yield {name: value for name, value in names.items() if callable(value)}
    finally:
        sys.path.remove(folder)


def _entry_point(found: dict[str, Callable[..., Any]], model: str) -> Callable[..., Any]:
    if model not in found:
        raise RuntimeError(f"Cannot find callable {model} in hubconf")
    return found[model]


def load(
    repo_or_dir: Any,
    model: str,
    *args: Any,
    source: str = "github",
    trust_repo: Any = "check",
    force_reload: bool = False,
    verbose: bool = True,
    skip_validation: bool = False,
    **kwargs: Any,
) -> Any:
    """Call an entry point of the `hubconf.py` in a folder, or in a GitHub repository that is already in the cache."""
    if source.lower() not in ("github", "local"):
        raise ValueError(f'Unknown source: "{source}". Allowed values: "github" | "local".')
    is_local = source.lower() == "local"
    folder = os.fspath(repo_or_dir) if is_local else _checkout(repo_or_dir, force_reload, trust_repo, verbose)
    with _entry_points(folder) as found:
        return _entry_point(found, model)(*args, **kwargs)


def list(
    github: str,
    force_reload: bool = False,
    skip_validation: bool = False,
    trust_repo: Any = "check",
    verbose: bool = True,
) -> builtins.list[str]:
    """The public entry points of a cached repository."""
    with _entry_points(_checkout(github, force_reload, trust_repo, verbose)) as found:
        return sorted(name for name in found if not name.startswith("_"))


def help(
    github: str, model: str, force_reload: bool = False, skip_validation: bool = False, trust_repo: Any = "check"
) -> str | None:
    """The docstring of an entry point of a cached repository."""
    with _entry_points(_checkout(github, force_reload, trust_repo, verbose=True)) as found:
        return _entry_point(found, model).__doc__
