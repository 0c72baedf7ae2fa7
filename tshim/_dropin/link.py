"""Installing a tiny distribution named `torch`, which gives tshim and satisfies pip."""

import contextlib
import importlib.machinery
import importlib.metadata
import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

from tshim._dropin import distribution, reexports
from tshim.torch_version import __version__

_MARK = '"""Written by `tshim link`, and removed by `tshim unlink`."""\n'
_COMMAND_MARK = "#!/bin/sh\n# Written by `tshim link`, and removed by `tshim unlink`.\n"
_FOR_CHECKERS = "tshim-stubs"
_SOURCE = f"""{_MARK}
import sys as _sys

import tshim as _tshim

del _sys.modules[__name__]
_tshim.install()
"""
_FUNCTORCH = f"{_SOURCE}import functorch\n"


class Refusal(Exception):
    """The environment is not one that can be linked or unlinked."""


def site_packages() -> Path:
    return Path(sysconfig.get_path("purelib"))


def is_link(package: Path) -> bool:
    """Whether this folder is a `torch` package that `link` wrote."""
    return _is_marked(package / "__init__.py")


def _is_marked(source: Path) -> bool:
    return source.is_file() and source.read_bytes().startswith(_MARK.encode())


def other_torch(site: Path) -> Path | None:
    """Where something named `torch` that is not a link is installed, in `site` or on the import path."""
    folders = [str(site), *sys.path]
    for folder in folders:
        spec = importlib.machinery.PathFinder.find_spec("torch", [folder])
        if spec is not None and spec.origin and not is_link(Path(spec.origin).parent):
            return Path(spec.origin)
    for found in importlib.metadata.MetadataPathFinder.find_distributions(
        importlib.metadata.DistributionFinder.Context(name="torch", path=folders)
    ):
        if (found.read_text("INSTALLER") or "").strip() != distribution.INSTALLER:
            return Path(str(found.locate_file(f"torch-{found.version}.dist-info")))
    if (site / "torch").exists() and not is_link(site / "torch"):
        return site / "torch"
    return None


def _own_metadata(site: Path) -> list[Path]:
    return list(site.glob("torch-*+tshim.dist-info"))


def _torchrun(site: Path) -> Path | None:
    """Where this environment's `torchrun` command belongs, unless something else is there."""
    path = Path(sysconfig.get_path("scripts"), "torchrun")
    foreign = path.is_symlink() or (path.exists() and _COMMAND_MARK.encode() not in path.read_bytes())
    return None if foreign or site != Path(sysconfig.get_path("purelib")) else path


def link(site: Path) -> None:
    """Write the package and its metadata into `site`, with a `torchrun` command, replacing an earlier link."""
    if (found := other_torch(site)) is not None:
        raise Refusal(f"PyTorch is installed here ({found}). Uninstall it, or use another environment or `tshim run`.")
    info = f"torch-{__version__}.dist-info"
    # Only the root needs a stub. For a module that has a stub and no source, pyright warns at each import.
    views = {f"torch/{path}{'i' * (path == '__init__.py')}": _MARK + text for path, text in reexports.files().items()}
    files = {"torch/__init__.py": _SOURCE, "torch/py.typed": _MARK, **views}
    files |= {f"{info}/{name}": text for name, text in distribution.FILES.items()}
    _remove_files(site)
    if not (site / "functorch.py").exists():
        files["functorch.py"] = _FUNCTORCH
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    for name, text in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text, encoding="utf-8", newline="\n")
    if not (site / "tshim").exists():
        # An editable install is found by an import hook, which type checkers do not run. They do look here.
        with contextlib.suppress(OSError):  # Windows lets few users make symbolic links
            (site / _FOR_CHECKERS).symlink_to(reexports.PACKAGE, target_is_directory=True)
    if (command := _torchrun(site)) is not None:
        command.write_text(
            f'{_COMMAND_MARK}exec {shlex.quote(sys.executable)} -m tshim -m torch.distributed.run "$@"\n'
        )
        command.chmod(0o755)


def _remove_files(site: Path) -> None:
    for folder in _own_metadata(site):
        shutil.rmtree(folder)
    if (site / _FOR_CHECKERS).is_symlink():
        (site / _FOR_CHECKERS).unlink()
    if _is_marked(site / "functorch.py"):
        for path in site / "functorch.py", *site.glob("__pycache__/functorch.*.pyc"):
            path.unlink()
        with contextlib.suppress(OSError):  # other modules have their files there
            (site / "__pycache__").rmdir()
    if is_link(site / "torch"):
        for inside, _, names in os.walk(site / "torch", topdown=False):
            folder = Path(inside)
            for name in names:
                if folder.name == "__pycache__" or _is_marked(folder / name):
                    (folder / name).unlink()
            if not any(folder.iterdir()):
                folder.rmdir()


def unlink(site: Path) -> bool:
    """Remove what `link` wrote, and nothing else. False if there was no link."""
    linked = is_link(site / "torch") or bool(_own_metadata(site))
    if (command := _torchrun(site)) is not None:
        command.unlink(missing_ok=True)
    _remove_files(site)
    return linked
