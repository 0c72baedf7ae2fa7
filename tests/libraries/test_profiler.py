"""`profiler`."""

import gzip
import json

import pytest

import tshim
from tshim import profiler


def test_operators_and_ranges_are_counted_nested_and_exported(tmp_path):
    x, double = tshim.ones(2, 3), tshim.compile(lambda x: x * 2, fullgraph=True)
    with profiler.profile(record_shapes=True) as recording:
        recording.add_metadata("run", "first")
        with profiler.record_function("block"):
            total = x + x + x[0]
        assert double(total).tolist() == [[6.0] * 3] * 2
    x + x
    totals = {event.key: event for event in recording.key_averages()}
    block = totals["block"]
    assert totals["aten::add"].count == 2 and not totals["aten::add"].is_top_level
    assert totals["aten::add"].cpu_time_total <= block.cpu_time_total - block.self_cpu_time_total
    table = recording.key_averages(group_by_input_shape=True).table(sort_by="cpu_time_total")
    assert "[[2, 3], [3]]" in table and table.index("block") < table.index("aten::add")
    recording.export_chrome_trace(str(tmp_path / "trace.json"))
    trace = json.loads((tmp_path / "trace.json").read_text())
    assert trace["run"] == "first" and "block" in {event.get("name") for event in trace["traceEvents"]}


def test_a_schedule_picks_steps_and_hands_over_each_cycle(tmp_path):
    save, cycles = profiler.tensorboard_trace_handler(str(tmp_path), use_gzip=True), []

    def ready(recording):
        cycles.append([event.name for event in recording.events()])
        save(recording)

    with profiler.profile(schedule=profiler.schedule(wait=1, warmup=1, active=2), on_trace_ready=ready) as recording:
        for _ in range(6):
            recording.step()
    assert cycles == [["ProfilerStep#2", "ProfilerStep#3"], ["ProfilerStep#6"]]
    assert ["traceEvents" in json.loads(gzip.decompress(path.read_bytes())) for path in tmp_path.iterdir()] == [
        True
    ] * 2


def test_options_that_are_not_implemented_warn():
    with pytest.warns(UserWarning, match="profile_memory"):
        tshim.autograd.profiler.profile(profile_memory=True)
