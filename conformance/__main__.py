"""Replays PyTorch's recorded results on tshim.

python -m conformance [flags]           replay, and exit with 1 on an unexpected failure or pass
python -m conformance totals [flags]    the same from saved --results alone, with the totals
python -m conformance schemas [flags]   replay one check for each ATen schema, and count the schemas by status
python -m conformance list [flags]      name the entries, by family
python -m conformance record [flags]    record a reference; this needs real PyTorch
"""

import dataclasses
import os
import sys
from collections import Counter
from pathlib import Path

from absl import app, flags, logging

from conformance import checks, compare, known, placement, report, saved, schemas, store, summary, workers
from conformance.families import FAMILIES, TOPICS

OPS = flags.DEFINE_list("ops", [], "Entries, as names or globs. `@variant` and `nn.functional.` may be left off.")
FAMILY = flags.DEFINE_list("family", [], f"Any of {', '.join(FAMILIES)}.")
DTYPES = flags.DEFINE_list("dtypes", [], f"Default: all that were recorded; for record, {', '.join(checks.DTYPES)}.")
MODES = flags.DEFINE_list("modes", list(checks.MODES), "The ways to run each case.")
GROUPS = flags.DEFINE_list("groups", list(checks.GROUPS), "The sources of cases.")
CASES = flags.DEFINE_list("cases", [], "Only the cases with these ids.")
MAX_SAMPLES = flags.DEFINE_integer("max_samples", 0, "OpInfo samples for each entry, mode and dtype; 0 is all.", 0)
MAX_FAILURES = flags.DEFINE_integer("max_failures", 0, "Leave an entry after this many failures; 0 is never.", 0)
SLICE = flags.DEFINE_bool("slice", False, "Only the checks that the tests run.")
REFERENCE = flags.DEFINE_string("reference", None, "The reference's folder. Default: the committed one.")
SWEEP = flags.DEFINE_bool("sweep", False, "Use conformance/sweep. With record, keep every sample.")
SEED = flags.DEFINE_integer("seed", 0, "The seed of the samples that record draws.")
LIBRARY = flags.DEFINE_string("library", "tshim", "The module to replay on. `torch` tests the suite itself.")
DEVICE = flags.DEFINE_string("device", "cpu", "The device to replay on.")
WORKERS = flags.DEFINE_integer("workers", 1, "Worker processes; 0 runs in this one, which a crash then ends.", 0)
TIMEOUT = flags.DEFINE_float("timeout", 300, "Seconds after which a worker's check counts as crashed.", 0)
STRIDES = flags.DEFINE_bool("strides", True, "Compare the strides of results.")
BUCKETS = flags.DEFINE_bool("buckets", False, "Force buckets on: pad every size that can be padded.")
LOWER = flags.DEFINE_bool("lower", False, "Also lower each program for the platform of --device, and look for float64.")
SHOW = flags.DEFINE_integer("show", 1, "Distinct failures to print for each entry.", 0)
TRACEBACK = flags.DEFINE_bool("traceback", False, "Print the traceback of an unexpected exception.")
TOTALS = flags.DEFINE_bool("totals", False, "Print the totals by mode and dtype.")
KNOWN = flags.DEFINE_string("known", str(known.PATH), "The list of known failures. Empty for none.")
UPDATE_KNOWN = flags.DEFINE_bool("update_known", False, "Rewrite that list's lines for what this run covers.")
RESULTS = flags.DEFINE_string("results", None, "A folder to save results in. Checks that it holds are not run again.")
RERUN = flags.DEFINE_enum("rerun", "nothing", ["nothing", "failures", "all"], "The saved --results to run again.")
REPORT = flags.DEFINE_string("report", None, "A folder to write report.json and report.html into.")

_ALL_DTYPES = (*checks.DTYPES, "uint8", "int8", "int16", "int32", "complex32", "complex128")
for _holder, _choices in ((FAMILY, FAMILIES), (MODES, checks.MODES), (GROUPS, checks.GROUPS), (DTYPES, _ALL_DTYPES)):
    flags.register_validator(_holder, frozenset(_choices).issuperset, f"choose from {', '.join(_choices)}")


def _folder() -> Path:
    return Path(REFERENCE.value) if REFERENCE.value else store.SWEEP if SWEEP.value else store.COMMITTED


def _record() -> int:
    if os.environ.get("PYTHONHASHSEED") != "0":
        # OpInfo loops over sets of strings, whose order changes from one process to the next.
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, "PYTHONHASHSEED": "0"})
    from conformance.recording import topical

    ops, families, count = OPS.value, FAMILY.value, 0
    if not families or not set(families) <= set(TOPICS):
        # Importing OpInfo is slow.
        from conformance.recording import recorder

        count = recorder.record(_folder(), ops, families, DTYPES.value or checks.DTYPES, SEED.value, SWEEP.value)
    # A topic's cases depend on no seed, so a sweep leaves them out.
    count += sum(topical.record(_folder(), t, ops) for t in TOPICS if t in families or not (families or SWEEP.value))
    if not count:
        raise store.BadReference("No entry matches the filters.")
    return 0


def _list() -> int:
    paths = store.find_entries(_folder(), OPS.value, FAMILY.value)
    for family in FAMILIES:
        if names := [name for name, path in paths.items() if path.parent.name == family]:
            print(f"{family} ({len(names)}): {' '.join(names)}")
    return 0


def _options() -> checks.Options:
    manifest = store.read_manifest(_folder())
    return checks.Options(
        reference=_folder(),
        sweep_seed=manifest["seed"] if manifest["sweep"] else None,
        library=LIBRARY.value,
        device=DEVICE.value,
        modes=[mode for mode in MODES.value if not (LIBRARY.value == "torch" and mode == "compile")],
        dtypes=DTYPES.value,
        groups=GROUPS.value,
        case_ids=CASES.value,
        max_samples=MAX_SAMPLES.value,
        max_failures=MAX_FAILURES.value,
        slice_only=SLICE.value,
        strides=STRIDES.value,
        tracebacks=TRACEBACK.value,
        attribute=LIBRARY.value != "torch" and bool(REPORT.value or RESULTS.value),
        buckets=BUCKETS.value,
        lower=LOWER.value,
    )


def _replay(run: bool = True, covering: bool = False) -> int:
    options, on_pytorch = _options(), LIBRARY.value == "torch"
    accelerated = placement.is_accelerator(options.device)
    if UPDATE_KNOWN.value and (on_pytorch or not KNOWN.value):
        raise app.UsageError("--update_known needs a list to update, and a library other than torch.")
    if options.lower and (on_pytorch or not accelerated):
        raise app.UsageError("--lower needs tshim, and an accelerator as --device. TSHIM_SIMULATE gives one.")
    if not RESULTS.value and (not run or RERUN.present):
        raise app.UsageError("Give --results, the folder that earlier runs saved their results in.")
    paths = store.find_entries(options.reference, OPS.value, FAMILY.value)
    common = known.read(Path(KNOWN.value)) if KNOWN.value and not on_pytorch else {}
    own = known.read(known.path_for(options.device, Path(KNOWN.value))) if KNOWN.value and accelerated else {}
    excuses = known.merged(common, own)
    if covering:
        only = schemas.covering(paths.values(), excuses)
        options = dataclasses.replace(options, only=only, attribute=not on_pytorch)
        paths = {name: paths[name] for name, _, _ in sorted(only)}
    log = saved.Log(Path(RESULTS.value) if RESULTS.value else None, options)
    rerun = RERUN.value if run else "nothing"
    jobs = [workers.Job(path, log.results_of(name, path, rerun), log.add) for name, path in paths.items()]
    batches = workers.replay(jobs, options, WORKERS.value, TIMEOUT.value) if run else (job.results for job in jobs)

    results: list[checks.Result] = []
    for done, batch in enumerate(batches, 1):
        results += batch
        if failures := known.unexpected_failures(excuses, batch):
            _progress("")
            print(summary.describe_entry(batch, failures, SHOW.value), flush=True)
        _progress(f"{done}/{len(paths)} entries, {len(results)} checks")
    _progress("")
    if not results:
        raise store.BadReference(f"The filters leave no {'check to run' if run else 'saved result'}.")

    failures = known.unexpected_failures(excuses, results)
    passes = [] if accelerated else known.unexpected_passes(excuses, results)
    for key in passes:
        print(f"FIXED {' '.join(key)}: remove its line from the known failures, or pass --update_known")
    if TOTALS.value or REPORT.value or not run:
        totals = summary.totals(results, summary.count_recorded(store.find_entries(options.reference).values()))
        print(summary.describe_totals(totals), f"Measured with {'; '.join(log.setups)}", sep="\n")
        if REPORT.value:
            built = report.build(results, totals, paths, options, excuses, list(log.setups))
            report.write(Path(REPORT.value), built)
    if covering or REPORT.value:
        print(schemas.describe(schemas.rows(results), listed=covering))
    if integers := summary.describe_integers(results):
        print(integers)
    if draws := summary.describe_draws(results, options.device):
        print(draws)
    print(_verdict(results, failures))
    if UPDATE_KNOWN.value and accelerated:
        known.write(known.updated(own, failures), known.path_for(options.device, Path(KNOWN.value)))
    elif UPDATE_KNOWN.value:
        known.write(known.updated(excuses, results), Path(KNOWN.value))
    return 1 if (failures or passes) and not UPDATE_KNOWN.value else 0


def _verdict(results: list[checks.Result], unexpected: list[checks.Result]) -> str:
    entries, failing = {result.entry for result in results}, {result.entry for result in results if result.kind}
    kinds = Counter(result.kind for result in results)
    parts = [f"{len(entries - failing)}/{len(entries)} entries and {kinds['']}/{len(results)} checks match"]
    parts += [f"{kinds[kind]} {kind}" for kind in compare.KINDS if kinds[kind]]
    excused = len(results) - kinds[""] - len(unexpected)
    return ", ".join(parts) + (f" ({excused} of these failures are known)" if excused else "")


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def main(argv: list[str]) -> int:
    # absl would print JAX's notes on each backend that the machine lacks.
    logging.set_verbosity(logging.WARNING)
    commands = {
        "replay": _replay,
        "totals": lambda: _replay(run=False),
        "schemas": lambda: _replay(covering=True),
        "record": _record,
        "list": _list,
    }
    command, *rest = argv[1:] or ["replay"]
    if rest or command not in commands:
        raise app.UsageError(f"Expected at most one command, out of {', '.join(commands)}.")
    try:
        return commands[command]()
    except store.BadReference as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    app.run(main)
