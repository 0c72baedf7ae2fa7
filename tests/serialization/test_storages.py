"""The storage API, and pickling and copying of tensors. The expected values are PyTorch's."""

import copy
import ctypes
import pickle

import numpy as np
import pytest

import tshim
from tshim import UntypedStorage, nn


def test_printing_and_types():
    typed = tshim.ones(2).storage()
    assert repr(UntypedStorage([1, 2])) == " 1\n 2\n[torch.storage.UntypedStorage(device=cpu) of size 2]"
    assert repr(typed) == " 1.0\n 1.0\n[torch.storage.TypedStorage(dtype=torch.float32, device=cpu) of size 2]"
    assert repr(UntypedStorage(2, device="meta")) == "...\n[torch.storage.UntypedStorage(device=meta) of size 2]"
    assert isinstance(typed, tshim.FloatStorage) and not isinstance(typed, tshim.LongStorage)
    assert type(tshim.FloatStorage(2)) is tshim.TypedStorage and typed.type() == "torch.FloatStorage"
    assert tshim.is_storage(typed) and tshim.Storage is tshim.FloatStorage
    assert UntypedStorage([1, 2]).float().tolist() == [1.0, 2.0]
    assert tshim.ShortStorage.from_buffer(b"abcd", "big").tolist() == [24930, 25444]


def test_writes_slices_and_addresses_reach_the_tensor():
    x = tshim.tensor([1, 2, 3, 4], dtype=tshim.uint8)
    storage = x.untyped_storage()
    twin, part = storage.clone(), storage[1:3]
    storage[0] = 9
    part.fill_(7)
    assert (x.tolist(), twin.tolist(), storage[-1]) == ([9, 7, 7, 4], [1, 2, 3, 4], 4)
    assert part.data_ptr() == x[1].data_ptr() == storage.data_ptr() + 1
    assert ctypes.string_at(x.data_ptr(), 4) == b"\x09\7\7\4"
    assert storage.copy_(twin) is storage and x.tolist() == [1, 2, 3, 4]
    with pytest.raises(RuntimeError, match="size does not match"):
        storage.copy_(part)
    with pytest.raises(RuntimeError, match="step"):
        storage[::2]
    with pytest.raises(IndexError):
        storage[4]


def test_resizing():
    x = tshim.tensor([1.0, 2.0])
    storage = x.untyped_storage()
    assert storage.resize_(13).nbytes() == 13 and x.tolist() == [1, 2]
    storage.resize_(0).resize_(8)
    assert x.copy_(tshim.tensor([3.0, 4.0])).tolist() == x.storage().tolist() == [3, 4]
    with pytest.raises(RuntimeError, match="not resizable"):
        tshim.from_numpy(np.ones(2)).untyped_storage().resize_(100)


def test_mapping_a_file(tmp_path):
    path = tmp_path / "weights"
    path.write_bytes(b"head" + np.arange(6, dtype=np.float32).tobytes())
    # The steps that safetensors takes.
    part = UntypedStorage.from_file(str(path), shared=False, nbytes=28).untyped()[4:28]
    weight = tshim.asarray(part, dtype=tshim.uint8).view(dtype=tshim.float32).reshape([2, 3])
    assert (weight + 1).tolist() == [[1, 2, 3], [4, 5, 6]]
    assert weight.zero_().tolist() == [[0] * 3] * 2
    assert tshim.from_file(str(path), size=7)[1:].tolist() == [0, 1, 2, 3, 4, 5]
    shared = UntypedStorage.from_file(str(path), True, 32)
    shared[:4].fill_(33)
    assert path.read_bytes()[:4] == b"!!!!" and path.stat().st_size == 32 and shared.filename == str(path)
    with pytest.raises(RuntimeError, match="fewer than the 99"):
        UntypedStorage.from_file(str(path), False, 99)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["copy", "pickle"])
def test_duplicates_keep_layout_class_and_attributes(duplicate):
    base, weight = tshim.arange(6).reshape(2, 3), nn.Parameter(tshim.ones(2))
    base.note = weight.note = ["kept"]
    twin, flipped, parameter, storage = duplicate([base, base.t(), weight, base.storage()])
    twin[0, 1] = 9
    assert (flipped[1, 0].item(), flipped.stride(), storage[1], base[0, 1].item()) == (9, (1, 3), 9, 1)
    assert type(parameter) is nn.Parameter and parameter.requires_grad and parameter.is_leaf
    assert twin.note == parameter.note == ["kept"] and twin.note is not base.note
    assert duplicate(tshim.empty(2, 3, device="meta").t()).stride() == (1, 3)


def test_a_shallow_copy_shares_memory():
    x = tshim.zeros(2)
    copy.copy(x).fill_(1)
    assert x.tolist() == [1, 1]
