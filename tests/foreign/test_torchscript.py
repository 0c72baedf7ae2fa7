"""Archives that PyTorch saved, against what it computed from them. `scripted_models.py` writes both."""

import copy
import io
import zipfile

import pytest

import tshim
from tests.foreign.scripted_uses import FIXTURES, USES, plain, ramp

EXPECTED = tshim.load(FIXTURES / "scripted_results.pt")


def load(name, **options):
    return tshim.jit.load(FIXTURES / f"{name}.pt", **options)


def assert_same(ours, theirs):
    assert type(ours) is type(theirs), (ours, theirs)
    if isinstance(ours, dict):
        assert list(ours) == list(theirs)
        assert_same(list(ours.values()), list(theirs.values()))
    elif isinstance(ours, (list, tuple)):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(ours, tshim.Tensor):
        tshim.testing.assert_close(ours, theirs)
    else:
        assert ours == (pytest.approx(theirs, rel=1e-14) if isinstance(ours, float) else theirs)


@pytest.mark.parametrize("use", USES)
def test_results_are_pytorchs(use):
    name, function = USES[use]
    assert_same(plain(tshim, function(tshim, load(name))), EXPECTED[use])


@pytest.mark.parametrize("use", ["state-language", "images-static", "sequences-dynamic", "training-recurrent"])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: tshim.jit.load(io.BytesIO(m.save_to_buffer()))])
def test_a_copy_is_whole_and_separate(use, duplicate):
    name, function = USES[use]
    original = load(name)
    for model in (duplicate(original), original):
        assert_same(plain(tshim, function(tshim, model)), EXPECTED[use])


def test_saving_keeps_what_has_changed(tmp_path):
    model, x = load("language"), ramp(tshim, 2, 2)
    model.note(x, 4)
    model.load_state_dict({"linear.weight": x}, strict=False)
    tshim.jit.save(model.eval(), tmp_path / "again.pt", _extra_files={"new": "dog"})
    again = tshim.jit.load(tmp_path / "again.pt", _extra_files=(files := {"new": ""}))
    assert (again.seen, again.scale, again.training, again.restored.loads, files) == ([4], 3, False, 2, {"new": b"dog"})
    assert_same(again(x), model(x))


def test_torch_load_passes_an_archive_on_unless_weights_only():
    with pytest.raises(RuntimeError, match="weights_only=True`` with TorchScript"):
        tshim.load(FIXTURES / "small.pt")
    with pytest.warns(UserWarning, match="torch.jit.load"):
        model = tshim.load(FIXTURES / "small.pt", "cpu", weights_only=False)
    assert isinstance(model, tshim.jit.RecursiveScriptModule) and model(tshim.ones(2)).tolist() == [2, 2]
    assert model.code.startswith("def forward(") and "aten::view" in tshim.jit.export_opnames(model)


def test_extra_files():
    load("small", _extra_files=(files := {"labels.txt": ""}))
    assert files == {"labels.txt": b"cat"}


def test_autocast_blocks_cast():
    assert load("language").mixed(tshim.ones(2, 2)).dtype is tshim.bfloat16


@pytest.mark.parametrize("name", ["traced", "frozen", "recurrent"])
def test_constants_and_traced_devices_follow_the_model(name):
    x = tshim.ones((3, 1, 2) if name == "recurrent" else (3, 1, 4, 6), device="meta")
    for model in (load(name).to("meta"), load(name, map_location="meta")):
        assert model(x).is_meta


def test_python_hooks_see_the_calls_that_a_parent_makes():
    model = load("small")
    model.act.register_forward_hook(lambda module, args, result: result * 10)
    assert model(tshim.ones(2)).tolist() == [20, 20]


@pytest.mark.parametrize("name", ["traced", "frozen"])
def test_a_trace_compiles_whole(name):
    with tshim.no_grad():
        result = tshim.compile(load(name), fullgraph=True)(ramp(tshim, 3, 1, 4, 6))
    assert_same(result, EXPECTED[f"images-{name}"][0])


def test_a_compiled_model_is_never_stale():
    eager, model, x = load("language"), load("language"), ramp(tshim, 2, 2)
    forward, note = tshim.compile(model, fullgraph=True), tshim.compile(model.note, fullgraph=True)
    changes = [
        lambda m: None,
        lambda m: setattr(m, "scale", 5.0),
        lambda m: m.table["a"].append(1.0),
        lambda m: setattr(m.restored, "shift", tshim.full((2,), 3.0)),
        lambda m: m.linear.weight.mul_(2),
    ]
    with tshim.no_grad():
        for change in changes:
            change(eager), change(model)
            assert_same(forward(x), eager(x))
        for n in (1, 1, 1, 2):
            assert_same((note(x, n), model.seen, model.scale), (eager.note(x, n), eager.seen, eager.scale))


def test_a_model_that_holds_one_can_be_traced_with_free_sizes():
    traced = tshim.jit.trace(tshim.nn.Sequential(load("traced")), tshim.ones(2, 1, 4, 6))
    again = tshim.jit.load(io.BytesIO(traced.save_to_buffer()))
    assert_same(again(ramp(tshim, 3, 1, 4, 6)).detach(), EXPECTED["images-traced"][0])


def test_the_fixtures_hold_no_paths():
    for name in {name for name, _ in USES.values()} | {"small"}:
        with zipfile.ZipFile(FIXTURES / f"{name}.pt") as archive:
            assert not any(b".py" in archive.read(member) for member in archive.namelist())
