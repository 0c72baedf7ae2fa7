"""What `weights_only=True` refuses, and what is said about files that are damaged or no checkpoints."""

import argparse
import codecs
import collections
import enum
import gzip
import io
import os
import pickle
import random
import tracemalloc
import zipfile
from pickle import UnpicklingError

import numpy as np
import pytest

import tshim
from tshim import _utils, nn, serialization


class Call:
    """Is saved as a call, followed by what else `__reduce__` may ask for."""

    def __init__(self, function, *args, state=None, items=None):
        self.reduced = function, args, state, None, items and iter(items)

    def __reduce__(self):
        return self.reduced


class Colour(enum.Enum):
    RED = 1


@pytest.mark.parametrize("zipped", [True, False])
def test_a_file_runs_no_code_unless_it_is_trusted(zipped, saved, loaded, tmp_path):
    made = tmp_path / "made"
    data = saved([tshim.ones(1), Call(os.mkdir, str(made))], _use_new_zipfile_serialization=zipped)
    with pytest.raises(UnpicklingError, match=r"Unsupported global: GLOBAL \w+.mkdir.*weights_only=False"):
        loaded(data)
    assert serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data)) == [f"{os.name}.mkdir"]
    with pytest.raises(UnpicklingError):
        loaded(pickle.dumps(Call(os.mkdir, str(made))))
    assert not made.exists()
    loaded(data, weights_only=False)
    assert made.exists()


def test_the_environment_can_force_either_mode(saved, loaded, monkeypatch):
    data = saved(argparse.Namespace(a=1))
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    with pytest.warns(UserWarning, match="may run any code"):
        assert loaded(data).a == 1
    with pytest.raises(UnpicklingError):
        loaded(data, weights_only=True)
    monkeypatch.delenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
    monkeypatch.setenv("TORCH_FORCE_WEIGHTS_ONLY_LOAD", "1")
    with pytest.raises(UnpicklingError):
        loaded(data, weights_only=False)


def test_safe_globals(saved, loaded):
    data = saved([argparse.Namespace(a=1), Colour.RED, nn.Linear(2, 1), np.arange(3, dtype=np.uint32)])
    numpy = [np._core.multiarray._reconstruct, np.ndarray, np.dtype, np.dtypes.UInt32DType]
    serialization.add_safe_globals([argparse.Namespace])
    try:
        with serialization.safe_globals([argparse.Namespace, Colour, nn.Linear, *numpy]):
            options, colour, layer, array = loaded(data)
        assert serialization.get_safe_globals() == [argparse.Namespace]
    finally:
        serialization.clear_safe_globals()
    assert (options.a, colour, layer.weight.shape, array.tolist()) == (1, Colour.RED, (1, 2), [0, 1, 2])
    with pytest.raises(UnpicklingError, match="argparse.Namespace"):
        loaded(data)


def view(offset, size, stride):
    return Call(_utils._rebuild_tensor_v2, tshim.ones(4).storage(), offset, size, stride, False, {})


@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize(
    "geometry",
    [(1, (4,), (1,)), (0, (2,), (4,)), (4, (), ()), (-1, (1,), (1,)), (3, (2,), (-1,)), (0, (2, 2), (1,))]
    + [(0, (2**62, 8), (0, 0)), (0, (5,), (2**62,)), (0, (1.0,), (1,)), (0, (1,) * 65, (1,) * 65)],
)
def test_a_tensor_stays_inside_its_storage(geometry, weights_only, saved, loaded):
    with pytest.raises(RuntimeError, match="out of bounds|cannot rebuild"):
        loaded(saved(view(*geometry)), weights_only=weights_only)


def with_state(state):
    return Call(_utils._rebuild_parameter_with_state, tshim.ones(1), False, {}, state)


def nested(depth, width):
    key = ()
    for _ in range(depth):
        key = (key,) * width
    return key


LONG, TEXT = list(range(1000)), "x" * 1000
ABUSES = {
    "large bytearray": lambda: Call(bytearray, 2**40),
    "large tensor": lambda: Call(tshim.Tensor, 2**40),
    "large storage": lambda: Call(tshim.UntypedStorage, 2**40),
    "large legacy tensor": lambda: Call(tshim.FloatTensor, 2**40),
    "other codec": lambda: Call(codecs.encode, b"x", "hex"),
    "iterating a tensor": lambda: Call(set, view(0, (2**40,), (0,))),
    "sizes from a tensor": lambda: Call(tshim.Size, view(0, (2**40,), (0,))),
    "writing to a tensor": lambda: Call(
        *view(0, (4,), (1,)).reduced[:1], *view(0, (4,), (1,)).reduced[1], items=[(0, 1)]
    ),
    "call by proxy": lambda: Call(_utils._rebuild_from_type_v2, bytearray, tshim.Tensor, (2**40,), None),
    "tensor fields": lambda: with_state((None, {"_offset": 99})),
    "tensor methods": lambda: with_state({"_host": bytearray}),
    "dict methods": lambda: Call(collections.OrderedDict, state={"items": bytearray}),
    "shared object": lambda: Call(tshim.device, "cpu", state={"type": "cuda"}),
    "many sets": lambda: [Call(set, LONG) for _ in range(1000)],
    "many bytes": lambda: [Call(codecs.encode, TEXT, "latin1") for _ in range(1000)],
    "slow key": lambda: Call(set, [nested(60, 2)]),
    "deep key": lambda: Call(collections.OrderedDict, items=[(nested(70, 1), 0)]),
}


@pytest.mark.parametrize("abuse", ABUSES)
def test_allowed_names_cannot_be_abused(abuse, saved, loaded):
    with pytest.raises(UnpicklingError, match="Weights only load failed: (the file|a key)"):
        loaded(saved(ABUSES[abuse]()))


def test_lengths_in_the_file_are_not_believed(saved, loaded, rezipped):
    data = saved(tshim.ones(2))
    huge_bytes = b"\x80\x04\x8e" + (2**40).to_bytes(8, "little")
    for file in (huge_bytes, rezipped(data, {"data.pkl": huge_bytes})):
        with pytest.raises(UnpicklingError, match="truncated or damaged"):
            loaded(file)
    assert loaded(rezipped(data, {"data.pkl": b"\x80\x02Nr\xff\xff\xff\x7f."})) is None  # memo entry 2**31 - 1
    with pytest.raises(RuntimeError, match="has 4 bytes, for 2 elements"):
        loaded(rezipped(data, {"data/0": bytes(4)}))


def test_a_zip_bomb_is_refused_unless_trusted(saved, loaded, rezipped, monkeypatch):
    monkeypatch.setattr(serialization._zip_reader, "MAX_EXTRA", 0)
    data = rezipped(saved(tshim.from_numpy(np.zeros(2**16))), compression=zipfile.ZIP_DEFLATED)
    with pytest.raises(RuntimeError, match="would unpack to"):
        loaded(data)
    assert loaded(data, weights_only=False).shape == (2**16,)


@pytest.mark.parametrize("weights_only", [True, False])
def test_wrong_files_are_named(weights_only, saved, loaded, rezipped):
    data, legacy = (saved(tshim.ones(64), _use_new_zipfile_serialization=zipped) for zipped in (True, False))
    np.savez(arrays := io.BytesIO(), a=[1])
    cases = [
        (b"", EOFError, "empty"),
        (data[:3], RuntimeError, "truncated"),
        (data[:-1], RuntimeError, "truncated"),
        (legacy[:-1], RuntimeError, "truncated"),
        (legacy[:150], UnpicklingError, "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", UnpicklingError, "Git LFS"),
        (b"\n<!DOCTYPE html>\n<html><title>404</title>", UnpicklingError, "HTML"),
        (b'{"error": "Not found"}', UnpicklingError, "JSON"),
        (b"Entry not found", UnpicklingError, "starts with b'Entry not found'"),
        (b"\x80\0\0\0\0\0\0\0" + b'{"w": {}}', UnpicklingError, "safetensors"),
        (gzip.compress(data), UnpicklingError, "gzip"),
        (bytes(600), UnpicklingError, "zeros"),
        (pickle.dumps({"a": 1}), RuntimeError, "plain pickle"),
        (arrays.getvalue(), RuntimeError, "npz"),
        (rezipped(data, {"constants.pkl": b"\x80\x02)."}), RuntimeError, "TorchScript"),
        (rezipped(data, {"data/0": None}), RuntimeError, "no record for the storage"),
        (rezipped(data, {"data.pkl": b"ctorch._utils\n_rebuild_made_up\n."}), Exception, "_rebuild_made_up"),
    ]
    for contents, error, cause in cases:
        with pytest.raises(error, match=cause):
            loaded(contents, weights_only=weights_only)


def test_a_traced_model_is_sent_to_its_own_loader(loaded):
    tshim.jit.save(tshim.jit.trace(nn.ReLU(), tshim.ones(1)), buffer := io.BytesIO())
    with pytest.raises(RuntimeError, match="use torch.jit.load"):
        loaded(buffer.getvalue())


def test_a_buffer_that_was_not_rewound():
    tshim.save(1, buffer := io.BytesIO())
    with pytest.raises(EOFError, match=r"seek\(0\)"):
        tshim.load(buffer)


def mutate(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at, length = rng.randrange(len(data) + 1), rng.choice([1, 2, 4, 8])
        match rng.randrange(12):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + length]
            case 2:
                data[at:at] = rng.randbytes(length)
            case 3 | 4:
                data[at : at + length] = rng.choice([b"\0", b"\xff", b"\x7f"]) * length
            case _:
                data[at : at + 1] = [byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1]]
    return bytes(data)


def read_every_tensor(value):
    if isinstance(value, tshim.Tensor) and not value.is_meta and value.numel() < 10**5:
        value.tolist()
    for item in value.values() if isinstance(value, dict) else ():
        read_every_tensor(item)


def test_2000_mutated_files_load_or_raise_cleanly(saved, loaded, rezipped):
    grid = tshim.arange(6).reshape(2, 3)
    contents = collections.OrderedDict(grid=grid, column=grid[:, 1], weight=nn.Parameter(tshim.ones(2)), step=(1, {2}))
    contents.update(wide=tshim.tensor([1], dtype=tshim.uint16), size=grid.shape)
    data, legacy = (saved(contents, _use_new_zipfile_serialization=zipped) for zipped in (True, False))
    deflated = rezipped(data, compression=zipfile.ZIP_DEFLATED)
    pickled = zipfile.ZipFile(io.BytesIO(data)).read("archive/data.pkl")
    rng, outcomes = random.Random(0), collections.Counter()
    # Most changes to an archive's length stop at its table of contents, so a share go straight into the pickle.
    files = [mutate(original, rng) for original in (data, legacy, deflated) for _ in range(500)]
    files += [rezipped(data, {"data.pkl": mutate(pickled, rng)}) for _ in range(500)]
    loaded(data)
    tracemalloc.start()
    try:
        for file in files:
            try:
                found = loaded(file)
            except (UnpicklingError, RuntimeError, EOFError) as error:
                outcomes[type(error)] += 1
            else:
                read_every_tensor(found)
                outcomes["loaded"] += 1
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert outcomes.total() == 2000 and min(outcomes[each] for each in ("loaded", UnpicklingError, RuntimeError)) > 100
    assert peak < 2**24 and not outcomes[RecursionError]
