"""Opens in tshim the models that PyTorch saved.

python -m conformance.foreign save [flags]     write the files and PyTorch's results; this needs real PyTorch
python -m conformance.foreign check [flags]    load them in tshim, and exit with 1 unless all give those results
"""

import fnmatch
import functools
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

from absl import app, flags, logging

from conformance.foreign import FILES, results

SUFFIXES = {"torchscript": ".pt", "pt2": ".pt2"}
MODELS = flags.DEFINE_list("models", ["*"], "Names or globs, such as unet or 'timm.*'.")
FORMATS = flags.DEFINE_multi_enum("format", list(SUFFIXES), list(SUFFIXES), "The kinds of file.")
FOLDER = flags.DEFINE_string("folder", str(FILES), "Where the files are.")


def check(folder: Path, name: str, suffix: str) -> None:
    """A value may be off by 2e-4 of itself plus 2e-5 of its tensor's largest."""
    import tshim

    path = folder / f"{name}{suffix}"
    expected = tshim.load(f"{path}.results")
    found = results.observe(tshim, results.load(tshim, path), expected["calls"])
    if found["names"] != expected["names"]:
        raise AssertionError(f"the state dicts differ in {sorted({*found['names']} ^ {*expected['names']})}")
    for ours, theirs in zip(*(results.tensors_in(each["outputs"]) for each in (found, expected)), strict=True):
        tshim.testing.assert_close(ours, theirs, rtol=2e-4, atol=2e-5 * float(theirs.abs().max()))


def _run(step: Callable[[str, str], None], names: Iterable[str], verb: str) -> int:
    chosen = [name for name in names if any(fnmatch.fnmatch(name, pattern) for pattern in MODELS.value)]
    if not chosen:
        raise app.UsageError("There is no such model. Has `save` run?")
    failures = 0
    for kind in FORMATS.value:
        before = failures
        for name in chosen:
            try:
                step(name, SUFFIXES[kind])
            except Exception as error:
                failures += 1
                print(f"{name}{SUFFIXES[kind]}: {type(error).__name__}: {str(error)[:600]}", flush=True)
        print(f"{kind}: {len(chosen) - (failures - before)} of {len(chosen)} {verb}", flush=True)
    return int(failures > 0)


def main(argv: list[str]) -> int:
    logging.set_verbosity(logging.WARNING)
    folder = Path(FOLDER.value)
    if argv[1:] == ["check"]:
        names = (folder / "names.txt").read_text().split() if (folder / "names.txt").exists() else []
        return _run(functools.partial(check, folder), names, "give PyTorch's results")
    if argv[1:] != ["save"]:
        raise app.UsageError("The commands are save and check.")
    from conformance.models.record import make_torchvision_importable

    make_torchvision_importable()
    from conformance.foreign import catalog, save

    warnings.simplefilter("ignore")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "names.txt").write_text("\n".join(catalog.MODELS))
    return _run(functools.partial(save.save, folder), catalog.MODELS, "saved")


if __name__ == "__main__":
    app.run(main)
