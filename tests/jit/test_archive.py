"""The file: what it keeps, that version 1 stays readable, and what happens when it or the saving goes wrong."""

import io
import os
import re
import zipfile
from pathlib import Path

import jax
import pytest

import tshim
from tshim import jit, nn
from tshim._capture.graphs import encoding, stablehlo
from tshim._registry.definitions import PRIVATE
from tshim.testing import assert_close

# Never write this file again: it stands for the archives that users already have. It is a scripted module with tied
# weights, dropout, a counter in a buffer, a branch on a value, a float argument and nested results.
VERSION_1 = Path(__file__).with_name("version1.pt")


def without_stablehlo(members):
    for name in [name for name in members if name.startswith("stablehlo/")]:
        del members[name]


@pytest.mark.parametrize("graph_alone", [False, True])
def test_version_1_opens(graph_alone, edited):
    extra = {"note": "", "absent": "x"}
    model = jit.load(edited(VERSION_1, without_stablehlo) if graph_alone else VERSION_1, "cpu", extra)
    assert extra == {"note": b"one", "absent": b""}
    assert list(model.state_dict()) == ["calls", "embed.weight", "norm.weight", "norm.bias", "head.weight"]
    assert model.head.weight is model.embed.weight and model.width == 4 and not model.training
    found = model(tshim.tensor([[3, 1]]))
    assert_close(found.logits, tshim.tensor([[-0.991129, 5.410581, 1.911040, -1.895253, 1.170242]]))
    assert found.extras["best"].indices == 1 and found.extras["masked"][0, 0] == -tshim.inf
    expected = [[-0.243224, -1.874990, -0.073581, 1.184602, 0.772424]]
    assert_close(model(tshim.tensor([[0, 1]]), temperature=4.0).logits, tshim.tensor(expected))
    expected = [[-1.477577, 1.660601, 1.763878, 0.473950, 2.715091]]
    assert_close(model.train()(tshim.tensor([[3, 1]])).logits, tshim.tensor(expected))
    assert model.calls == 3


def test_the_operators_of_our_own_that_archives_may_name_exist():
    assert all(name.split(".")[1] in PRIVATE for name in encoding.OWN_OPERATORS)
    sources = (Path(tshim.__file__).parent / "nn").rglob("*.py")
    called = {name for path in sources for name in re.findall(r"aten\.(\w+)", path.read_text()) if name in PRIVATE}
    assert {f"tshim.{name}.default" for name in called} <= encoding.OWN_OPERATORS


class Holding(nn.Module):
    def __init__(self):
        super().__init__()
        self.turned = nn.Parameter(tshim.randn(2, 3, 4).permute(2, 0, 1), requires_grad=False)
        for dtype in (tshim.bfloat16, tshim.bool, tshim.complex64):
            self.register_buffer(f"of_{dtype.name}", tshim.tensor([0.0, 1.5]).to(dtype))
        self.register_buffer("nothing", tshim.zeros(0, 2))

    def forward(self, x):
        return self.turned.permute(1, 2, 0).view(-1) * x


def test_tensors_keep_their_values_dtypes_and_order(saved):
    module, x = Holding(), tshim.ones(1)
    loaded = jit.load(file := saved(jit.trace(module, x)))
    assert_close(loaded.state_dict(), module.state_dict(), check_stride=True)
    assert_close(loaded(x), module(x))
    assert not loaded.turned.requires_grad and isinstance(loaded.turned, nn.Parameter)
    assert jit.load(io.BytesIO(file.getvalue()), map_location="meta")(x.to("meta")).shape == (24,)
    loaded.load_state_dict({"turned": tshim.ones(4, 2, 3)}, strict=False)
    assert jit.load(saved(loaded))(x).tolist() == [1] * 24


@pytest.mark.parametrize("kind", ["trace", "script", "export"])
def test_an_archive_holds_no_paths(kind, saved):
    def record(module):
        if kind == "export":
            return tshim.export.export(module, (x,), dynamic_shapes=({0: tshim.export.Dim("n")},))
        return jit.trace(module, x) if kind == "trace" else jit.script(module, example_inputs=[(x,)])

    class Guarded(nn.Linear):
        def forward(self, x):
            return super().forward(x).softmax(1) if x.size(1) > 1 else x

    x, before = tshim.ones(3, 2), jax.config.jax_traceback_in_locations_limit
    with zipfile.ZipFile(saved(record(Guarded(2, 2)))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert b"test_archive.py:" in members["graphs/forward.0.json"] and b".py" not in members["stablehlo/forward.0"]
    for folder in (Path(__file__).parent, Path(tshim.__file__).parent, Path(jax.__file__).parent):
        assert not [name for name, content in members.items() if os.fsencode(folder) in content]
    assert jax.config.jax_traceback_in_locations_limit == before != 0


def test_the_reason_for_no_stablehlo_holds_no_paths(saved, monkeypatch):
    def fail(*args):
        raise TypeError("2 / 3 of it at /home/my name/code/model.py:3 and C:\\code\\net.py")

    monkeypatch.setattr(stablehlo, "_export", fail)
    with pytest.warns(UserWarning, match="2 / 3 of it at model.py:3 and net.py"):
        assert b"/home" not in zipfile.ZipFile(saved(jit.trace(tshim.neg, tshim.ones(1)))).read("manifest.json")


def test_writes_to_shared_memory_are_not_saved(saved):
    whole = tshim.zeros(2)
    part = whole[:1]
    with pytest.raises(RuntimeError, match="several of its tensors share"):
        saved(jit.trace(lambda x: part.add_(x) + whole, tshim.ones(1)))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path, traced = tmp_path / "model.pt", jit.trace(tshim.neg, tshim.ones(1))
    traced.save(path)
    before = path.read_bytes()

    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        traced.save(path, {"more": b"bytes"})
    assert path.read_bytes() == before and os.listdir(tmp_path) == ["model.pt"]
    assert jit.load(str(path))(tshim.ones(2)).tolist() == [-1, -1]


def test_damage_is_reported():
    whole = VERSION_1.read_bytes()
    start = whole.index(zipfile.ZipFile(VERSION_1).read("tensors/2"))
    for content in (b"", b"text", whole[:-30], whole[:start] + bytes([whole[start] ^ 1]) + whole[start + 1 :]):
        with pytest.raises(RuntimeError, match="damaged"):
            jit.load(io.BytesIO(content))
    with pytest.raises(ValueError, match="does not exist"):
        jit.load(VERSION_1.with_name("missing.pt"))
    with pytest.raises(RuntimeError, match="use torch.jit.load"):
        tshim.export.load(VERSION_1)


def first_node(members):
    return members["graphs/forward.0.json"]["nodes"][0]


EDITS = {
    "version 3 .* Upgrade": lambda members: members["manifest.json"].update(version=3),
    "damaged.*tensors/0": lambda members: members.pop("tensors/0"),
    "damaged.*reshape": lambda members: members["manifest.json"]["tensors"]["embed.weight"].update(shape=[9]),
    "damaged.*before it is defined": lambda members: first_node(members)["args"].update(self={"ref": "%99"}),
    "damaged.*__class__": lambda members: first_node(members)["args"].update(self={"ref": "@__class__"}),
    "os.getcwd is not implemented": lambda members: first_node(members).update(op="os.getcwd"),
    "cannot hold": lambda members: first_node(members).update(op="aten.from_file.default"),
    "TorchScript archive is damaged.*no data.pkl": lambda members: members.update(
        {"m/constants.pkl": members.pop("manifest.json")}
    ),
}


@pytest.mark.parametrize("message", EDITS)
def test_a_wrong_archive_gets_a_clear_error(message, edited):
    with pytest.raises(RuntimeError, match=message):
        jit.load(edited(VERSION_1, EDITS[message]))
