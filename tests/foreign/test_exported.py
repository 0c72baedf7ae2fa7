"""`export.load` on files that PyTorch saved. exported_models.py has their source."""

import io
import json
import re
import warnings
import zipfile
from pathlib import Path

import pytest

import tshim
from tests import mutations
from tshim.export._pt2 import archive

FIXTURES = Path(__file__).parent / "fixtures"
# Never write this file again: it stands for archives that users have. It is flow.pt2, saved again by tshim.
VERSION_2 = Path(__file__).parents[1] / "jit" / "version2.pt2"
NAMES = sorted(path.stem for path in FIXTURES.glob("*.pt2"))


@pytest.fixture(scope="module")
def models(program):
    return program("exported_models")


def load(name, **options):
    return tshim.export.load(FIXTURES / f"{name}.pt2", **options)


def calls_of(models, name):
    return models["MODELS"][name.partition("_")[0]][1]()


def saved_again(exported):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*StableHLO")
        tshim.export.save(exported, file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def edited(name, change):
    """A fixture, after `change` has edited its members. Those in JSON are given parsed, and all lose their folder."""
    with zipfile.ZipFile(FIXTURES / f"{name}.pt2") as source:
        members = {each.partition("/")[2]: source.read(each) for each in source.namelist()}
    members |= {each: json.loads(content) for each, content in members.items() if each.endswith(".json")}
    change(members)
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as target:
        for each, content in members.items():
            target.writestr(f"model/{each}", content if isinstance(content, bytes) else json.dumps(content))
    return io.BytesIO(file.getvalue())


def graph_of(members):
    return members["models/model.json"]["graph_module"]["graph"]


def assert_same(found, expected):
    if isinstance(expected, (dict, list)):
        assert type(found) is type(expected) and len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
        if isinstance(expected, dict):
            assert_same(list(found.values()), list(expected.values()))
    else:
        assert type(found) is type(expected)
        assert found == (pytest.approx(expected, rel=1e-4, abs=1e-5) if type(expected) is float else expected)


@pytest.mark.parametrize("name", NAMES)
def test_results_and_writes_are_pytorchs(models, name):
    module = load(name, extra_files=(extra := {})).module()
    assert_same(models["outcomes"](module, calls_of(models, name)), json.loads(extra["expected.json"]))


@pytest.mark.parametrize("name", ["batched", "modes", "structured", "values"])
def test_saved_again(models, name):
    module = tshim.export.load(saved_again(load(name, extra_files=(extra := {})))).module()
    assert_same(models["outcomes"](module, calls_of(models, name)), json.loads(extra["expected.json"]))


@pytest.mark.filterwarnings("error:.*cannot be compiled whole")
@pytest.mark.parametrize("name", ["flow", "stateful_core"])
def test_compiles_as_one_program(models, name):
    (args, _), *_ = calls_of(models, name)
    with tshim.no_grad():
        expected = load(name).module()(*args)
        tshim.testing.assert_close(tshim.compile(load(name).module(), fullgraph=True)(*args), expected)


@pytest.mark.parametrize("name", ["stateful", "stateful_core"])
def test_gradients_are_those_of_the_source(models, name):
    module, source = load(name).module(), models["Stateful"]()
    source.load_state_dict(module.state_dict())
    for each in (module, source):
        each(models["ramp"](3, 4), tshim.zeros(4)).sin().sum().backward()
    assert module.inner.weight is module.outer.weight and module.inner.bias.grad is None
    for path, parameter in source.named_parameters():
        tshim.testing.assert_close(module.get_parameter(path).grad, parameter.grad, rtol=1e-3, atol=1e-4)


def test_the_programs_parts(models):
    exported = load("stateful")
    assert list(exported.range_constraints.values()) == [(2, 9)]
    assert set(exported.constants) == {"shift", "plain", "lifted_tensor_0"}
    assert exported.state_dict["turned"].stride() == (1, 4)
    tshim.testing.assert_close(exported.example_inputs[0][0], models["ramp"](3, 4))
    assert exported.graph_signature.user_inputs == ("x", "total")
    assert tshim.ops.aten.batch_norm.default in [node.target for node in exported.graph.nodes]
    flow = load("flow")
    args = flow.example_inputs[0]
    tshim.testing.assert_close(flow.graph_module(*flow.parameters(), *flow.buffers(), *args), flow.module()(*args))
    assert load("structured").example_inputs is None  # they hold a namedtuple, which weights_only does not allow


def test_moves_with_the_tensors_that_it_makes():
    assert load("stateful").module().to("meta")(tshim.ones(3, 4, device="meta"), tshim.ones(4, device="meta")).is_meta


def test_a_region_without_autocast_stays_so_under_the_callers():
    with tshim.autocast("cpu"):
        dtypes = [each.dtype for each in load("modes").module()(tshim.ones(2, 4))]
    assert dtypes == [tshim.bfloat16, tshim.bfloat16, tshim.float32]


def test_inputs_must_fit(models):
    stateful, guarded, structured = (load(name).module() for name in ("stateful", "guarded", "structured"))
    for shape, broken in {(10, 4): r"x.size\(0\) <= 9", (3, 5): r"x.size\(1\) being 4", (3, 4, 1): r"x.dim"}.items():
        with pytest.raises(AssertionError, match=broken):
            stateful(tshim.ones(shape), tshim.ones(4))
    assert stateful.calls == 0
    for sizes, broken in {(5, 5): "% 2", (2, 5): ">= 4", (4, 9): r"max\(3"}.items():
        with pytest.raises(AssertionError, match=broken):
            guarded(*map(tshim.ones, sizes))
    (batch, pair, count, mode), kwargs = models["structured"](3, 1)
    with pytest.raises(AssertionError, match="`mode` was 'fast'"):
        structured(batch, pair, count, "slow", **kwargs)
    batch["rest"][1] = tshim.ones(5, 2)
    with pytest.raises(AssertionError, match=r"\['rest'\]\[1\].size\(0\) == \(2 \* "):
        structured(batch, pair, count, mode, **kwargs)
    with pytest.raises(RuntimeError, match="Runtime assertion failed"):
        load("values").module()(tshim.ones(3, 3), tshim.tensor(4))


def test_opset_versions():
    load("guarded", expected_opset_version={"aten": 10})
    with pytest.raises(RuntimeError, match="version 10 of aten, not 9"):
        load("guarded", expected_opset_version={"aten": 9})


def calling(target):
    return lambda members: graph_of(members)["nodes"][0].update(target=target)


def requiring(condition):
    return lambda members: members["models/model.json"].update(guards_code=[condition])


def weight(**facts):
    return lambda members: members["data/weights/model_weights_config.json"]["config"]["turned"]["tensor_meta"].update(
        facts
    )


def nested_subgraphs(members):
    for _ in range(70):
        inner = {"arg": {"as_graph": {"graph": dict(graph_of(members))}}}
        inputs = [{"arg": {"as_bool": True}}, inner, *({"arg": each} for each in graph_of(members)["inputs"])]
        call = {"target": "torch.ops.higher_order.wrap_with_set_grad_enabled", "inputs": inputs, "outputs": []}
        graph_of(members).update(nodes=[call])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m["models/model.json"]["schema_version"].update(major=9), "version 9 .* Upgrade tshim"),
        (lambda m: m.update(archive_version=b"1"), "version 1 of the .pt2 archive"),
        (lambda m: m.pop("data/weights/weight_0"), "no member 'data/weights/weight_0'"),
        (lambda m: m.update({"data/weights/weight_0": b""}), "fake tensors"),
        (lambda m: m.update({"data/aotinductor/model/a.so": m.pop("models/model.json")}), "AOTInductor"),
        (lambda m: m.update({"models/model.json": b"[" * 100_000}), "nested too deeply"),
        (lambda m: m.update({"extra/zeros": bytes(70 << 20)}), "would unpack to"),
        (lambda m: graph_of(m)["nodes"].pop(0), "used before it is defined"),
        (nested_subgraphs, "subgraphs nested more than 64 deep"),
        (weight(sizes=[{"as_int": 1 << 40}, {"as_int": 3}]), "out of bounds"),
        (weight(dtype=99), "the dtype number 99"),
        (weight(device={"type": "cuda", "index": 99}), "saved on cuda:99"),
        (calling("torch.ops.aten.from_file.default"), "cannot hold the operator aten.from_file"),
        (calling("torch.ops.aten.brand_new.default"), "aten.brand_new.default is not implemented"),
        (calling("torch.ops.mine.swish.default"), "mine.swish.default is not implemented"),
        (calling("torch.ops.higher_order.flex_attention"), "higher-order operator flex_attention"),
        (calling("builtins.open"), "a call to builtins.open"),
        (calling("torch.save"), "a call to torch.save"),
        (requiring("open('touched', 'w')"), "the condition on sizes"),
        (requiring("exit(1)"), "a call to exit"),
        (requiring("L['x'].__class__"), "the condition on sizes"),
        (requiring("-" * 80 + "L['x'].size()[0]"), "an expression nested more than 64 deep"),
    ],
)
def test_errors_name_the_cause(change, message):
    with pytest.raises(RuntimeError, match=message):
        tshim.export.load(edited("stateful", change))


def test_damaged_bytes(monkeypatch):
    with zipfile.ZipFile(FIXTURES / "modes.pt2") as source, zipfile.ZipFile(file := io.BytesIO(), "w") as stored:
        for name in source.namelist():
            stored.writestr(name, source.read(name))
    with pytest.raises(RuntimeError, match="cut off"):
        tshim.export.load(io.BytesIO(file.getvalue()[:2000]))
    with pytest.raises(RuntimeError, match="models/model.json' has the wrong size or checksum"):
        tshim.export.load(io.BytesIO(file.getvalue().replace(b'"as_bool": true', b'"as_bool": null')))
    monkeypatch.setattr(archive, "MAX_JSON", 100)
    with pytest.raises(RuntimeError, match="more than 100 bytes"):
        load("modes")


def test_shared_memory_that_is_written_is_not_saved_apart():
    def overlap(members):
        config = members["data/weights/model_weights_config.json"]["config"]
        config["calls"]["path_name"] = config["norm.running_var"]["path_name"]

    exported = tshim.export.load(edited("stateful", overlap))
    exported.state_dict["calls"].fill_(7)
    assert exported.state_dict["norm.running_var"][0] == 7
    with pytest.raises(RuntimeError, match="memory that several of its tensors share"):
        saved_again(exported)


@pytest.mark.parametrize("name", NAMES)
def test_fixtures_hold_no_paths(name):
    with zipfile.ZipFile(FIXTURES / f"{name}.pt2") as file:
        assert not [each for each in file.namelist() if re.search(rb'[" ]/\w+/\w', file.read(each))]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::SyntaxWarning")
@pytest.mark.parametrize("whose", ["PyTorch's", "tshim's"])
def test_a_thousand_mutations_load_or_raise(whose):
    files = [(FIXTURES / f"{name}.pt2").read_bytes() for name in ("guarded", "modes", "structured", "flow")]
    files = files if whose == "PyTorch's" else [VERSION_2.read_bytes()]
    outcomes = mutations.survey(
        lambda rng: tshim.export.load(io.BytesIO(mutations.mutated_zip(rng.choice(files), rng))), RuntimeError
    )
    assert outcomes["loaded"] > 50 and outcomes["raised"] > 300


def test_version_2_opens(models):
    module = tshim.export.load(VERSION_2, extra_files=(extra := {})).module()
    assert_same(models["outcomes"](module, calls_of(models, "flow")), json.loads(extra["expected.json"]))
