import collections
import io
import json
import mmap
import os
import pickle
import signal
import stat
import threading
import tracemalloc
import zipfile

import numpy as np
import pytest

import tshim
from tshim import nn, serialization
from tshim.serialization import _files, _locations, _zip_writer

FORMATS = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])


class Tagged(tshim.Tensor):
    __slots__ = ("slot",)


@FORMATS
@pytest.mark.parametrize("protocol", [1, 2, 4, 5])
@pytest.mark.parametrize("weights_only", [True, False])
def test_plain_values_and_tensors_under_every_protocol(zipped, protocol, weights_only, saved, loaded):
    plain = [None, 2**70, "é", b"", b"\xff", bytearray(b"a"), 1j, {1}, frozenset({2}), collections.Counter("aa")]
    state = nn.Linear(2, 1).state_dict()
    data = saved([plain, state], pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    again, twin = loaded(data, weights_only=weights_only)
    assert again == plain and list(map(type, again)) == list(map(type, plain))
    assert twin["weight"].tolist() == state["weight"].tolist() and twin._metadata == state._metadata


def test_a_subclass_keeps_its_attributes_and_slots(saved, loaded):
    tensor = tshim.Tensor._make_subclass(Tagged, tshim.ones(2))
    tensor.slot, tensor.attribute = 1, 2
    with serialization.safe_globals([(Tagged, f"{__name__}.Tagged")]):
        twin = loaded(saved(tensor))
    assert (type(twin), twin.slot, vars(twin), twin.tolist()) == (Tagged, 1, {"attribute": 2}, [1, 1])


def test_another_pickle_module_is_used(saved, loaded):
    cloudpickle = pytest.importorskip("cloudpickle")
    data = saved([lambda x: x + 1, nn.ReLU(), tshim.ones(1)], pickle_module=cloudpickle)
    function, module, tensor = loaded(data, pickle_module=pickle)
    assert function(tensor).item() == 2 and type(module) is nn.ReLU and b"torch.nn.modules.activation" in data
    with pytest.raises(RuntimeError, match="Can not safely load"):
        loaded(data, pickle_module=pickle, weights_only=True)


def test_one_storage_under_two_dtypes_is_refused(saved):
    x = tshim.ones(2)
    with pytest.raises(RuntimeError, match="view the same data as different types"):
        saved([x, x.view(tshim.int32)])


@FORMATS
def test_streams_that_only_write_and_files_that_start_later(zipped, saved):
    class Sink:
        def write(self, data):
            pieces.append(bytes(data))

    class Slow(io.RawIOBase):
        def write(self, data):
            pieces.append(bytes(data[:7]))
            return len(pieces[-1])

    for stream in (Sink(), Slow()):
        pieces = [b"a header"]
        tshim.save(tshim.arange(5), stream, _use_new_zipfile_serialization=zipped)
        file = io.BytesIO(b"".join(pieces))
        file.seek(8)
        assert tshim.load(file).tolist() == [0, 1, 2, 3, 4]


def test_several_saves_in_one_file(saved, loaded):
    file = io.BytesIO(b"".join(saved(tshim.tensor(n), _use_new_zipfile_serialization=False) for n in (1, 2)))
    assert [tshim.load(file).item(), tshim.load(file).item()] == [1, 2]
    with pytest.raises(RuntimeError, match="several saves"):
        loaded(saved(1) + saved(2))


def test_compressed_and_big_endian_files(saved, loaded, rezipped):
    data = saved(tshim.tensor([1 + 2j]))
    assert loaded(rezipped(data, compression=zipfile.ZIP_DEFLATED)).item() == 1 + 2j
    swapped = {"data/0": np.array([1, 2], ">f4").tobytes()}
    assert loaded(rezipped(data, swapped | {"byteorder": b"big"})).item() == 1 + 2j
    serialization.set_default_load_endianness(serialization.LoadEndianness.BIG)
    try:
        assert loaded(rezipped(data, swapped | {"byteorder": None})).item() == 1 + 2j
    finally:
        serialization.set_default_load_endianness(None)


def test_the_fields_of_files_over_4_gb(saved, loaded, monkeypatch):
    monkeypatch.setattr(_zip_writer, "_LARGE", 1000)
    data = saved([tshim.arange(500), tshim.arange(3), tshim.arange(500)])
    assert data.count(b"\xff" * 4) >= 5 and zipfile.ZipFile(io.BytesIO(data)).testzip() is None
    assert [x.tolist() for x in loaded(data)] == [list(range(n)) for n in (500, 3, 500)]


def test_checksums_of_large_records_and_none(saved, loaded):
    x = tshim.from_numpy(np.arange(2**18))
    assert zipfile.ZipFile(io.BytesIO(saved(x))).testzip() is None
    serialization.set_crc32_options(False)
    try:
        data = saved(x)
    finally:
        serialization.set_crc32_options(True)
    assert {record.CRC for record in zipfile.ZipFile(io.BytesIO(data)).infolist()} == {0}
    assert loaded(data)[-1].item() == 2**18 - 1


@FORMATS
def test_saving_copies_nothing_and_loading_allocates_once(zipped, tmp_path):
    def peak(action):
        tracemalloc.start()
        try:
            action()
            return tracemalloc.get_traced_memory()[1] / x.nbytes
        finally:
            tracemalloc.stop()

    x, path = tshim.tensor(np.ones((2048, 1024), np.float32)), tmp_path / "x.pt"
    tshim.save(tshim.ones(1), path)
    assert peak(lambda: tshim.save(x, path, _use_new_zipfile_serialization=zipped)) < 0.1
    assert 1 <= peak(lambda: tshim.load(path)[0].fill_(2)) < 1.1
    assert not zipped or peak(lambda: tshim.load(path, mmap=True)) < 0.1


@FORMATS
def test_map_location(zipped, saved, loaded, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_locations, "_packages", list(_locations._packages))
        serialization.register_package(0, lambda storage: "cuda:7", lambda storage, location: None)
        x = tshim.arange(3)
        data = saved([x, x[1:]], _use_new_zipfile_serialization=zipped)
    with pytest.raises(RuntimeError, match="Attempting to deserialize object on a CUDA device.*map_location"):
        loaded(data)
    asked = []

    def keep(storage, location):
        asked.append((type(storage), storage.nbytes(), location))
        return storage

    for place in ("cpu", tshim.device("cpu"), {"cuda:7": "cpu"}, keep):
        assert [(x.is_cpu, x.tolist()) for x in loaded(data, map_location=place)] == [(1, [0, 1, 2]), (1, [1, 2])]
    assert asked == [(tshim.UntypedStorage, 24, "cuda:7")]
    for place in ("meta", {"cuda:7": "meta"}, lambda storage, location: storage.to(device="meta")):
        assert [(x.is_meta, x.shape) for x in loaded(data, map_location=place)] == [(True, (3,)), (True, (2,))]
    for place in ({"cuda:0": "cpu"}, lambda storage, location: None):
        with pytest.raises(RuntimeError, match="cuda:7"):
            loaded(data, map_location=place)
    with pytest.raises(KeyError):
        loaded(data, map_location=lambda storage, location: {}[location])
    with tshim.device("meta"):
        assert loaded(data, map_location="cpu")[0].is_cpu


def test_a_tensor_saved_from_xla_follows_map_location(saved, loaded):
    class FromXla:
        def __reduce__(self):
            return tshim._utils._rebuild_device_tensor_from_cpu_tensor, (tshim.ones(2), tshim.float32, "xla:9", True)

    found = loaded(saved(FromXla()), map_location={"xla:9": "cpu"})
    assert found.tolist() == [1, 1] and found.requires_grad
    with pytest.raises(RuntimeError, match="xla:9"):
        loaded(saved(FromXla()))


def test_mmap(tmp_path, saved):
    path = tmp_path / "x.pt"
    tshim.save({"x": tshim.arange(4)}, path)
    mapped = tshim.load(path, mmap=True)
    tshim.load(path, mmap=True)["x"][0] = 9
    with serialization.set_default_mmap_options(mmap.MAP_SHARED):
        tshim.load(path, mmap=True)["x"][1] = 7
    assert tshim.load(path)["x"].tolist() == [0, 7, 2, 3]
    tshim.save(mapped, path)  # over the file that it is mapped from
    assert tshim.load(path)["x"][2:].tolist() == mapped["x"][2:].tolist() == [2, 3]
    with pytest.raises(ValueError, match="must be a file path"):
        tshim.load(io.BytesIO(saved(1)), mmap=True)
    tshim.save(1, path, _use_new_zipfile_serialization=False)
    with pytest.raises(RuntimeError, match="mmap can only be used"):
        tshim.load(path, mmap=True)


def test_a_safetensors_file_loads_under_its_own_suffix(tmp_path):
    def write(path, end):
        header = json.dumps({"__metadata__": {}, "w": {"dtype": "I16", "shape": [2, 1], "data_offsets": [0, end]}})
        path.write_bytes(len(header).to_bytes(8, "little") + header.encode() + b"\1\0\2\0")
        return path

    found = tshim.load(write(tmp_path / "a.safetensors", 4))
    assert list(found) == ["w"] and found["w"].tolist() == [[1], [2]] and found["w"].dtype is tshim.int16
    with pytest.raises(RuntimeError, match="does not describe 'w'"):
        tshim.load(write(tmp_path / "a.safetensors", 6))
    with pytest.raises(pickle.UnpicklingError, match="a safetensors file"):
        tshim.load(write(tmp_path / "a.bin", 4))


@pytest.mark.parametrize("unnamed", [True, False])
@pytest.mark.parametrize("error", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(unnamed, error, tmp_path, monkeypatch):
    def fail(self):
        raise error

    if not unnamed:
        monkeypatch.setattr(_files, "_unnamed_file", lambda folder: None)
    path = tmp_path / "x.pt"
    tshim.save(tshim.ones(1), path)
    monkeypatch.setattr(_zip_writer.ZipWriter, "finish", fail)
    with pytest.raises(type(error)):
        tshim.save(tshim.zeros(9), path)
    assert tshim.load(path).tolist() == [1] and os.listdir(tmp_path) == ["x.pt"]


def test_a_killed_save_leaves_the_old_file(tmp_path, python):
    """The system kills the process at the write that passes its limit on file sizes."""
    tshim.save(tshim.ones(1), tmp_path / "x.pt")
    program = """
import resource, signal, numpy, tshim
save, large = tshim.save, tshim.from_numpy(numpy.zeros(2**19))
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))
print("saving", flush=True)
save(large, "x.pt")
"""
    killed = python("-c", program)
    assert (killed.returncode, killed.stdout) == (-signal.SIGXFSZ, "saving\n"), killed.stderr
    assert tshim.load(tmp_path / "x.pt").tolist() == [1]
    if (probe := _files._unnamed_file(str(tmp_path))) is not None:
        probe.close()
        assert os.listdir(tmp_path) == ["x.pt"]


@pytest.mark.parametrize("links", [True, False])
def test_saving_keeps_modes_and_symbolic_links(links, tmp_path, monkeypatch):
    def refuse(*args, **kwargs):
        raise PermissionError

    if not links:
        monkeypatch.setattr(os, "link", refuse)
    path, link = tmp_path / "x.pt", tmp_path / "latest.pt"
    tshim.save(1, path)
    path.chmod(0o600)
    link.symlink_to(path)
    tshim.save(2, link)
    assert link.is_symlink() and tshim.load(path) == 2 and stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(RuntimeError, match="Parent directory .* does not exist"):
        tshim.save(1, tmp_path / "missing" / "x.pt")


def test_a_pipe_is_written_to_and_not_replaced(tmp_path, loaded):
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    tshim.save("through", pipe)
    reader.join(10)
    assert loaded(received[0]) == "through" and pipe.is_fifo()
