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
    assert [event.key for event in recording.key_averages()] == ["ProfilerStep*"]
    assert ["traceEvents" in json.loads(gzip.decompress(path.read_bytes())) for path in tmp_path.iterdir()] == [
        True
    ] * 2


def test_options_that_are_not_implemented_warn():
    with pytest.warns(UserWarning, match="with_flops"):
        tshim.autograd.profiler.profile(with_flops=True)


def test_each_node_of_a_backward_pass_is_an_event():
    class Twice(tshim.autograd.Function):
        forward = backward = staticmethod(lambda ctx, x: x + x)

    w = tshim.nn.Parameter(tshim.ones(3))
    optimizer = tshim.optim.SGD([w])
    with profiler.profile(record_shapes=True) as recording:
        Twice.apply(w * 3).sum().backward()
        optimizer.step()
    nodes = ["SumBackward0", "TwiceBackward", "MulBackward0", "torch::autograd::AccumulateGrad"]
    outer = [f"autograd::engine::evaluate_function: {name}" for name in nodes]
    top = [event for event in recording.events() if event.cpu_parent is None]
    assert [event.name for event in top] == ["aten::mul", "Twice", "aten::sum", *outer, "Optimizer.step#SGD.step"]
    inner = [event.cpu_children[0] for event in top[3:7]]
    assert [(event.name, event.input_shapes) for event in inner[1:]] == [(name, [[3]]) for name in nodes[1:]]
    assert [event.name for event in inner[1].cpu_children] == ["aten::add"] and w.grad.tolist() == [6] * 3


def test_memory_is_charged_where_tensors_are_made_and_freed():
    w = tshim.ones(1000, requires_grad=True)
    with profiler.profile(profile_memory=True) as recording:
        with profiler.record_function("block"):
            x = tshim.ones(1000)
            y = (x + 1)[:10].add_(1)
            del y
        product = x * w
        del x  # the product's node still holds it
        with profiler.record_function("drop"):
            del product
        kept = tshim.zeros(2, dtype=tshim.float64)
    del kept
    found = {event.key: (event.cpu_memory_usage, event.self_cpu_memory_usage) for event in recording.key_averages()}
    made = dict.fromkeys(["aten::ones", "aten::add", "aten::mul"], (4000, 4000)) | {"aten::zeros": (16, 16)}
    assert {key: pair for key, pair in found.items() if any(pair)} == made | {
        "block": (4000, -4000),
        "drop": (-8000, -8000),
    }
    table = recording.key_averages().table(sort_by="self_cpu_memory_usage", row_limit=1)
    assert "Self CPU Mem" in table and "3.91 KB" in table
