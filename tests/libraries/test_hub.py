"""`hub`, on file:// URLs."""

import contextlib
import hashlib
import zipfile

import pytest

import tshim
from tshim import hub


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    return tmp_path / "home" / "hub"


@pytest.fixture
def weights(tmp_path):
    tshim.save({"w": tshim.arange(3)}, path := tmp_path / "w.pth")
    return path.rename(tmp_path / f"net-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}.pth")


def test_weights_are_downloaded_once(weights, cache):
    assert hub.load_state_dict_from_url(weights.as_uri(), check_hash=True)["w"].tolist() == [0, 1, 2]
    weights.unlink()
    assert hub.load_state_dict_from_url(weights.as_uri(), map_location="meta")["w"].is_meta
    assert [path.name for path in (cache / "checkpoints").iterdir()] == [weights.name]


def test_a_wrong_hash_or_a_failed_download_leaves_nothing(weights, cache):
    with pytest.raises(RuntimeError, match="invalid hash value"):
        hub.load_state_dict_from_url(weights.as_uri(), check_hash=True, file_name="net-0000.pth", progress=False)
    with pytest.raises(OSError):
        hub.load_state_dict_from_url(weights.with_name("absent.pth").as_uri())
    assert list((cache / "checkpoints").iterdir()) == []


def test_a_zipped_checkpoint(weights, tmp_path):
    with zipfile.ZipFile(tmp_path / "net.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(weights, "net.pth")
    assert hub.load_state_dict_from_url((tmp_path / "net.zip").as_uri())["w"].tolist() == [0, 1, 2]


def test_entry_points_come_from_a_folder_or_the_cache(cache):
    (folder := cache / "owner_name_main").mkdir(parents=True)
    (folder / "hubconf.py").write_text("SIZE = 2\ndef build(n):\n    'Doubles.'\n    return n * SIZE\n")
    assert hub.load(folder, "build", 3, source="local") == hub.load("owner/name", "build", n=3) == 6
    assert (hub.list("owner/name:main"), hub.help("owner/name", "build")) == (["build"], "Doubles.")
    with pytest.raises(RuntimeError, match="Cannot find callable"):
        hub.load("owner/name", "SIZE")
    with pytest.raises(NotImplementedError, match="Clone it"):
        hub.load("owner/name:v2", "build", 3)


@pytest.mark.parametrize("answer, error", [("", Exception), ("No", Exception), ("maybe", ValueError), ("y", None)])
def test_no_code_runs_from_a_distrusted_repository_until_the_user_agrees(cache, monkeypatch, capsys, answer, error):
    (folder := cache / "owner_name_main").mkdir(parents=True)
    (folder / "hubconf.py").write_text("print('ran')\nbuild = int\n")
    monkeypatch.setattr("builtins.input", lambda question: answer)
    for function, *arguments in [(hub.load, "build"), (hub.help, "build"), (hub.list,)]:
        with pytest.raises(error, match="Untrusted|Unrecognized") if error else contextlib.nullcontext():
            function("owner/name", *arguments, trust_repo=False)
    assert capsys.readouterr().out == ("" if error else "ran\n" * 3)
