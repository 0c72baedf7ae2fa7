"""`distributed.checkpoint` on folders that PyTorch saved. sharded_states.py has their source."""

import argparse
import os
import pickle
import re
import shutil
from pathlib import Path

import pytest

import tshim
import tshim.distributed.checkpoint as dcp
from tests import mutations
from tshim.distributed.checkpoint import _sharded
from tshim.distributed.checkpoint._loading import whole_state
from tshim.distributed.checkpoint.format_utils import dcp_to_torch_save
from tshim.distributed.checkpoint.metadata import MetadataIndex
from tshim.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from tshim.testing import assert_close
from tshim.utils._pytree import tree_flatten

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module")
def states(program):
    return program("sharded_states")


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIXTURES / "sharded", tmp_path / "sharded")


def assert_same(found, expected):
    (ours, structure), (theirs, wanted) = tree_flatten(found), tree_flatten(expected)
    assert structure == wanted
    for a, b in zip(ours, theirs, strict=True):
        assert type(a) is type(b) and (a.dtype is b.dtype and a.equal(b) if isinstance(b, tshim.Tensor) else a == b)


def test_a_model_and_its_optimizer(states):
    model, optimizer = states["trained"](0)
    state = dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True)) | {"epoch": 0}
    dcp.load(state, checkpoint_id=FIXTURES / "single")
    set_state_dict(model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"])
    expected, its_optimizer = states["trained"](2)
    assert_close(model.state_dict(), expected.state_dict())
    assert_close(optimizer.state_dict()["state"], its_optimizer.state_dict()["state"])
    assert optimizer.param_groups[0]["lr"] == 0.125 and state["epoch"] == 3


def test_converting_to_one_file(states, tmp_path):
    dcp_to_torch_save(FIXTURES / "single", tmp_path / "whole.pt")
    found, expected = tshim.load(tmp_path / "whole.pt"), states["others"]()
    assert_same({key: found[key] for key in expected}, expected)


def test_chunks_of_several_ranks_are_joined(states):
    expected = states["whole"]() | {"copied": tshim.ones(2), "rank0": 0, "rank1": 1}
    state = {key: tshim.zeros_like(x) if isinstance(x, tshim.Tensor) else None for key, x in expected.items()}
    dcp.load(state, storage_reader=dcp.FileSystemReader(FIXTURES / "sharded"))
    assert_same(state, expected)


def test_metadata_of_either_kind(states, tmp_path):
    dcp.save(states["whole"]() | {"rank0": 0}, checkpoint_id=tmp_path)
    for path, chunks in {FIXTURES / "sharded": [(0, 0), (0, 3)], tmp_path: [(0, 0)]}.items():
        found = dcp.FileSystemReader(path).read_metadata().state_dict_metadata
        assert found["tiles"].size == (4, 6) and found["tiles"].properties.dtype is tshim.bfloat16
        assert [chunk.offsets for chunk in found["tiles"].chunks] == chunks
        assert isinstance(found["rank0"], dcp.BytesStorageMetadata)


def test_saving_over_pytorchs(folder):
    with pytest.raises(RuntimeError, match="already exists"):
        dcp.save({"rank0": 5}, storage_writer=dcp.FileSystemWriter(folder, overwrite=False))
    dcp.save({"rank0": 5}, checkpoint_id=folder)
    assert whole_state(dcp.FileSystemReader(folder)) == {"rank0": 5}
    os.utime(folder / "checkpoint.pt", (0, 0))
    with pytest.warns(UserWarning, match="a later checkpoint from PyTorch"):
        whole_state(dcp.FileSystemReader(folder))


def replacing(old, new):
    def change(folder):
        assert old in (content := (folder / ".metadata").read_bytes())
        (folder / ".metadata").write_bytes(content.replace(old, new))

    return change


def assert_refused(folder, message):
    state = {"tiles": tshim.zeros(4, 6), "rank0": None, "rows": tshim.zeros(5, 4), "rank1": None}
    with pytest.raises(dcp.CheckpointException, match=message):
        dcp.load(state, checkpoint_id=folder)
    assert not state["tiles"].any() and not state["rows"].any() and state["rank0"] is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda folder: (folder / ".metadata").unlink(), "has no .metadata"),
        (lambda folder: (folder / ".metadata").rename(folder / "__0.metadata"), "use_collectives=False"),
        (lambda folder: (folder / "__1_0.distcp").unlink(), "'__1_0.distcp' is missing"),
        (lambda folder: os.truncate(folder / "__1_0.distcp", 3000), "3,000 bytes, fewer than its index says"),
        (lambda folder: os.truncate(folder / ".metadata", 900), "truncated or damaged"),
        (lambda folder: os.truncate(folder / ".metadata", 2 << 30), "more than 1,073,741,824 bytes"),
        (lambda folder: (folder / ".metadata").write_bytes(b"cos\ngetcwd\n)R."), "os.getcwd was not an allowed"),
        (replacing(b"1.0.0", b"2.0.0"), "version 2.0.0 of the format"),
        (replacing(b"__1_0.distcp", b"../_0.distcp"), "no file in its folder"),
        (replacing(b"K\x05K\x04\x86", b"K\xffK\x04\x86"), "chunks of rows do not add up"),
        (replacing(b"K\x03K\x00\x86", b"K\x02K\x00\x86"), "chunks of rows overlap"),
        (replacing(b"float32", b"float64"), "not the tensor that its index describes"),
    ],
)
def test_a_failed_load_names_the_cause_and_changes_nothing(folder, change, message):
    change(folder)
    assert_refused(folder, message)


def test_other_values_pass_the_allow_list(folder, monkeypatch):
    index = _sharded.read_metadata(folder)
    tshim.save(argparse.Namespace(lr=1), folder / "other.distcp")
    size = (folder / "other.distcp").stat().st_size
    index.storage_data[MetadataIndex("rank1")] = _sharded._StorageInfo("other.distcp", 0, size)
    monkeypatch.setattr(_sharded, "read_metadata", lambda folder: index)
    assert_refused(folder, "rank1, in other.distcp, cannot be read: .*argparse.Namespace")
    with tshim.serialization.safe_globals([argparse.Namespace]):
        dcp.load(state := {"rank1": None}, checkpoint_id=folder)
    assert state["rank1"].lr == 1


def test_a_thousand_mutations_load_or_raise(folder):
    contents = {path: path.read_bytes() for path in sorted(folder.iterdir())}
    places = list(_sharded.read_metadata(folder).storage_data.items())

    def attempt(rng):
        path, (index, place) = folder / ".metadata", rng.choice(places)
        if rng.random() < 0.6:
            content = mutations.mutated(contents[path], rng)
        else:  # one value, which keeps its place
            path, span = folder / place.relative_path, slice(place.offset, place.offset + place.length)
            content = bytearray(contents[path])
            content[span] = mutations.mutated_zip(bytes(content[span]), rng)[: place.length].ljust(place.length, b"\0")
        path.write_bytes(content)
        try:
            dcp.load({index.fqn: None}, checkpoint_id=folder)
        except dcp.CheckpointException as error:
            raise error.failures[0][0] from None
        finally:
            path.write_bytes(contents[path])

    outcomes = mutations.survey(attempt, (RuntimeError, pickle.UnpicklingError))
    assert outcomes["loaded"] > 50 and outcomes["raised"] > 300


def test_fixtures_hold_no_paths():
    files = [path for name in ("single", "sharded") for path in (FIXTURES / name).iterdir()]
    assert len(files) == 5 and not [path for path in files if re.search(rb"[^\w]/\w\w+/\w", path.read_bytes())]
