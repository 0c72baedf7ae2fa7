"""A device's memory figures, under PyTorch's keys."""

import dataclasses
from collections import OrderedDict, defaultdict

from tshim._core import cards
from tshim._core.backends import SIMULATED
from tshim._core.device import device, to_jax
from tshim._core.state import forbid_skipping
from tshim._execute import capacity, queue


@dataclasses.dataclass
class _Baseline:
    """XLA's figures cannot be reset, so these are what they were at the last reset."""

    peak: int = 0
    allocations: int = 0
    # The most bytes that were ever seen in use. It stands for the pool of a device that reports none.
    highest: int = 0


_baselines: defaultdict[device, _Baseline] = defaultdict(_Baseline)


def _xla_figures(place: device) -> dict[str, int]:
    return to_jax(place).memory_stats() or {}


def stats(place: device) -> OrderedDict[str, int]:
    """Until XLA's own peak is passed, the peak since a reset is sampled: here, and before each large program."""
    forbid_skipping("it measures memory")
    queue.cut("memory is measured")
    xla, baseline, current = _xla_figures(place), _baselines[place], capacity.bytes_in_use(place)
    exact = xla.get("peak_bytes_in_use", 0)
    peak = capacity.peak[place] = max(capacity.peak.get(place, 0), current, exact if exact > baseline.peak else 0)
    baseline.highest = max(baseline.highest, peak)
    pool = xla.get("pool_bytes", baseline.highest)
    found = {"reserved_bytes.all.current": pool, "reserved_bytes.all.peak": xla.get("peak_pool_bytes", pool)}
    for name in ("active_bytes", "allocated_bytes", "requested_bytes"):
        found |= {f"{name}.all.current": current, f"{name}.all.peak": peak}
    if "num_allocs" in xla:
        found["allocation.all.allocated"] = xla["num_allocs"] - baseline.allocations
    return OrderedDict(sorted(found.items()))


def reset_peak(place: device) -> None:
    capacity.peak[place] = stats(place)["allocated_bytes.all.current"]
    _baselines[place].peak = _xla_figures(place).get("peak_bytes_in_use", 0)


def reset_accumulated(place: device) -> None:
    _baselines[place].allocations = _xla_figures(place).get("num_allocs", 0)


def free_and_total(place: device) -> tuple[int, int]:
    """Of an NVIDIA card, as its driver sees it. Of any other device, the part that XLA may use."""
    total = cards.card_of(place).memory if place.type == "cuda" else capacity.limit(place)
    if cards.is_nvidia(place) and not SIMULATED:
        return cards.free_memory(place), total
    queue.cut("memory is measured")
    return total - capacity.bytes_in_use(place), total
