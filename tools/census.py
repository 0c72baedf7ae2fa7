"""Find what widely used packages need of `torch` and tshim lacks: `make census` sets up and runs this.

It imports each package of census.txt in a process of its own, and runs `tshim check` over its sources. The exit status
is 1 if a package does not import.
"""

import argparse
import importlib.metadata
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tshim._dropin.check import findings

LIST = Path(__file__).with_suffix(".txt")
IMPORT = """
import importlib, sys
for name in sys.argv[1:]:
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        module, _, member = name.rpartition(".")
        if error.name != name or not module:
            raise
        getattr(importlib.import_module(module), member)
"""
PRINT_THOSE_THAT_EXIST = """
import pkgutil, sys
for name in sys.stdin.read().split():
    try:
        pkgutil.resolve_name(name)
    except Exception:
        continue
    print(name)
"""


class Package(NamedTuple):
    name: str
    imports: list[str]


def read_list(text: str) -> list[Package]:
    """The packages of lines such as `pyro-ppl==1.9.2  # pyro pyro.infer`."""
    rows = (line.partition("#") for line in text.splitlines())
    return [Package(pin.partition("==")[0], imports.split()) for pin, _, imports in rows if pin and imports]


def import_error(package: Package, timeout: float = 600) -> str | None:
    """What stops a package from importing, or None. Of a chain of exceptions it is the last."""
    try:
        done = subprocess.run(
            [sys.executable, "-c", IMPORT, *package.imports], capture_output=True, text=True, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        return f"No end after {timeout} s"
    if done.returncode == 0:
        return None
    _, found, traceback = done.stderr.rpartition("Traceback (most recent call last):\n")
    messages = [line for line in traceback.splitlines() if line[:1].strip()]
    return messages[0] if found and messages else f"Exit status {done.returncode}"


def lacking(package: Package) -> set[tuple[str, str]]:
    """The names that `tshim check` lists in the folders that a package is imported from, each with its problem."""
    folders = {name.partition(".")[0] for name in package.imports}
    files = importlib.metadata.files(package.name) or []
    sources = (file.read_binary() for file in files if file.suffix == ".py" and file.parts[0] in folders)
    return {(found.name, found.problem) for source in sources if b"torch" in source for found in findings(source)}


def in_pytorch(python: str, names: Iterable[str]) -> set[str]:
    """Those of the names that real PyTorch has. The others are for other releases, or for vendors' builds."""
    command = [python, "-I", "-c", PRINT_THOSE_THAT_EXIST]
    return set(subprocess.check_output(command, input="\n".join(names), text=True).split())


def print_ranking(packages_by_cause: dict[str, list[str]]) -> None:
    """A line for each cause, with those of most packages first."""
    for cause, names in sorted(packages_by_cause.items(), key=lambda row: (-len(row[1]), row[0])):
        print(f"{len(names):4}  {cause}  [{' '.join(names)}]")


def report_names(packages: list[Package], pytorch: str | None) -> None:
    users = defaultdict(list)
    for package in packages:
        for lack in lacking(package):
            users[lack].append(package.name)
    if pytorch:
        real = in_pytorch(pytorch, (name for name, _ in users))
        users = {lack: names for lack, names in users.items() if lack[0] in real}
    print_ranking({" ".join(lack): names for lack, names in users.items()})
    clear = len(packages) - len({name for names in users.values() for name in names})
    print(f"Names that tshim lacks: {len(users)}. Packages that use none of them: {clear} of {len(packages)}.")


def report_imports(packages: list[Package]) -> bool:
    stopped = defaultdict(list)
    for package in packages:
        error = import_error(package)
        print(f"{package.name}: {error or 'imports'}", file=sys.stderr)
        if error:
            stopped[error].append(package.name)
    print_ranking(stopped)
    print(f"Packages that import: {len(packages) - sum(map(len, stopped.values()))} of {len(packages)}.")
    return not stopped


def main() -> int:
    listed = {package.name: package for package in read_list(LIST.read_text())}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", help="names from census.txt (default: all)")
    parser.add_argument("--only", choices=["names", "imports"], help="do one half of the census")
    parser.add_argument("--torch", metavar="PYTHON", help="leave out the names that this Python's PyTorch lacks too")
    options = parser.parse_args()
    if unknown := sorted(set(options.packages) - set(listed)):
        parser.error(f"not in census.txt: {' '.join(unknown)}")
    packages = [listed[name] for name in options.packages or listed]
    if options.only != "imports":
        report_names(packages, options.torch)
    return 0 if options.only == "names" or report_imports(packages) else 1


if __name__ == "__main__":
    sys.exit(main())
