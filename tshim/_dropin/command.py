"""The `tshim` command."""

import argparse
import importlib.metadata
import os
import platform
import sys
from collections import Counter
from pathlib import Path

from tshim._core.backends import SIMULATED, available
from tshim._dropin import check, launcher, link
from tshim._execute import disk_cache
from tshim.torch_version import __version__

COMMANDS = {
    "run": "run SCRIPT, -m MODULE or -c CODE with `torch` meaning tshim",
    "check": "list the torch names in scripts, notebooks or packages that tshim lacks, without running them",
    "link": "make plain `import torch` give tshim in this environment, and satisfy pip",
    "unlink": "undo `link`",
    "info": "show versions, devices and the kernel cache",
}


def _readable(folder: Path) -> list[Path]:
    """The files in a folder that `check` reads. It says what else is there."""
    inside = list(check.contents(folder))
    skipped = [path for path in inside if path.suffix.lower() not in (*check.SUFFIXES, ".pyc")]
    if kinds := Counter(f"the folder {path}" if path.is_dir() else path.suffix or "no suffix" for path in skipped):
        listed = ", ".join(f"{kind} ({count})" for kind, count in kinds.most_common())
        print(f"tshim: not read in {folder}: {listed}", file=sys.stderr)
    return [path for path in inside if path.suffix.lower() in check.SUFFIXES]


def _check(paths: list[Path]) -> int:
    files = 0
    names: set[str] = set()
    failures: list[str] = []
    for given in paths:
        sources = _readable(given) if given.is_dir() else [given]
        if not sources:
            failures.append(f"{given}: it holds no Python file or notebook")
        for path in sources:
            try:
                found, unread = check.report(path)
            except (OSError, SyntaxError, ValueError) as error:
                failures.append(f"{path}: {error}")
                continue
            files += 1
            failures += [f"{path}: {part}" for part in unread]
            for place, name, problem in found:
                print(f"{path}:{place}: {name} {problem}")
                names.add(name)
    for failure in failures:
        print(f"tshim: cannot read {failure}", file=sys.stderr)
    print(f"Files read: {files}. Names that tshim lacks: {len(names)}.")
    return 2 if failures else 1 if names else 0


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _cache() -> str:
    folder = disk_cache.location()
    if folder is None:
        return "off"
    sizes = [entry.stat().st_size for entry in folder.glob("*-cache")]
    return f"{folder} ({len(sizes)} kernels, {sum(sizes) / 2**20:.1f} MB)"


def _info() -> None:
    site = link.site_packages()
    other = link.other_torch(site)
    devices = ["cpu"] + [
        f"{kind}:{index} ({'simulated on the CPU' if SIMULATED else found.device_kind})"
        for kind in ("cuda", "tpu")
        for index, found in enumerate(available(kind))
    ]
    facts = {
        "tshim": _version("tshim"),
        "torch API": __version__,
        "python": f"{platform.python_version()} ({sys.executable})",
        **{package: _version(package) for package in ("jax", "jaxlib", "numpy", "optax")},
        "devices": ", ".join(devices),
        "cache": _cache(),
        "import torch": f"gives {other}"
        if other
        else "gives tshim"
        if link.is_link(site / "torch")
        else "is not linked",
    }
    for label, value in facts.items():
        print(f"{label:<14}{value}")


def main(arguments: list[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments[:1] == ["run"]:  # the rest belongs to the program, so argparse must not see it
        if not sys.flags.safe_path:
            sys.path[0] = os.getcwd()
        return launcher.main(arguments[1:])
    parser = argparse.ArgumentParser(prog="tshim", description="PyTorch's Python API on JAX.")
    parser.add_argument("--version", action="version", version=f"tshim {_version('tshim')} (torch {__version__})")
    commands = parser.add_subparsers(dest="command", required=True)
    parsers = {name: commands.add_parser(name, help=text, description=text) for name, text in COMMANDS.items()}
    parsers["check"].add_argument("paths", nargs="+", type=Path, metavar="PATH")
    chosen, site = parser.parse_args(arguments), link.site_packages()
    try:
        if chosen.command == "check":
            return _check(chosen.paths)
        if chosen.command == "link":
            link.link(site)
            print(f"`import torch` now gives tshim in {site}")
        elif chosen.command == "unlink":
            print(f"Removed the link from {site}" if link.unlink(site) else f"There is no link in {site}")
        else:
            _info()
    except (link.Refusal, OSError) as error:
        print(f"tshim: {error}", file=sys.stderr)
        return 1
    return 0
