"""Replays what PyTorch's modules did on tshim's.

python -m conformance.modules [flags]           replay, and exit with 1 on a failure
python -m conformance.modules record [flags]    record a reference; this needs real PyTorch
"""

import importlib
import sys

from absl import app, flags, logging

from conformance import modules, store
from conformance.modules import replay

MODULES = flags.DEFINE_list("modules", [], "Class names or globs. Default: all.")
SLICE = flags.DEFINE_bool("slice", False, "Only the cases that the tests run.")
SWEEP = flags.DEFINE_bool("sweep", False, "Use conformance/modules/sweep. With record, keep every sample.")
SEED = flags.DEFINE_integer("seed", 0, "The seed of the samples that record draws.")
LIBRARY = flags.DEFINE_string("library", "tshim", "The module to replay on. `torch` tests the suite itself.")
DEVICE = flags.DEFINE_string("device", "cpu", "The device to replay on.")
SHOW = flags.DEFINE_integer("show", 2, "Failures to print for each module.", 0)


def main(argv: list[str]) -> int:
    logging.set_verbosity(logging.WARNING)
    folder = modules.SWEEP if SWEEP.value else modules.COMMITTED
    if argv[1:] == ["record"]:
        from conformance.modules.record import record

        record(folder, MODULES.value, SEED.value, SWEEP.value)
        return 0
    if argv[1:]:
        raise app.UsageError("The only command is record.")
    try:
        paths = store.find_entries(folder, MODULES.value)
    except store.BadReference as error:
        print(str(error).replace("-m conformance record", "-m conformance.modules record"), file=sys.stderr)
        return 2
    library, results = importlib.import_module(LIBRARY.value), []
    for name, path in paths.items():
        entry = store.read_entry(path)
        cases = replay.in_slice(entry) if SLICE.value else entry["cases"]
        own = [result for case in cases for result in replay.replay(library, name, case, DEVICE.value)]
        failures = [result for result in own if result.kind]
        if failures:
            print(f"{name}: {len(failures)} of {len(own)} checks fail", *failures[: SHOW.value], sep="\n  ", flush=True)
        results += own
    print(replay.describe_totals(results))
    return int(any(result.kind for result in results))


if __name__ == "__main__":
    app.run(main)
