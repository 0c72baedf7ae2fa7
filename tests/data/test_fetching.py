"""The batched read of a TensorDataset gives what reading it sample by sample does."""

import numpy as np
import pytest

import tshim
from tshim.utils import data
from tshim.utils.data._utils.collate import collate_tensor_fn, default_collate_fn_map

TENSORS = {
    "rows": lambda: tshim.arange(24.0).view(6, 4),
    "offset": lambda: tshim.arange(9)[3:],
    "transposed": lambda: tshim.arange(24).view(4, 6).T,
    "channels_last": lambda: tshim.arange(72).view(6, 3, 2, 2).contiguous(memory_format=tshim.channels_last),
    "conjugate": lambda: tshim.tensor([1j, 2j, 3j, 4j, 5j, 6j]).conj(),
    "bfloat16": lambda: tshim.arange(6).bfloat16(),
    "empty rows": lambda: tshim.ones(6, 0),
    "numpy": lambda: tshim.from_numpy(np.arange(6)),
    "grad": lambda: tshim.ones(6, 2, requires_grad=True),
}


@pytest.mark.parametrize("kind", TENSORS)
def test_a_batch_equals_the_stack_of_its_samples(kind):
    source, indices = TENSORS[kind](), [4, -1, 0, 4]
    ((found,),) = data.DataLoader(data.TensorDataset(source), batch_sampler=[indices])
    expected = tshim.stack([source[index] for index in indices])
    facts = [(each.tolist(), each.dtype, each.stride(), each.requires_grad) for each in (found, expected)]
    assert facts[0] == facts[1]
    before = source.tolist()
    found.detach().zero_()
    assert source.tolist() == before


def test_plain_tensors_are_not_read_one_by_one_and_compile_nothing(monkeypatch):
    loader = data.DataLoader(data.Subset(data.TensorDataset(tshim.ones(900, 99)), range(800)), 512, shuffle=True)
    monkeypatch.setattr(tshim.Tensor, "__getitem__", None)
    before = tshim.stats()
    assert [rows.shape for (rows,) in loader] == [(512, 99), (288, 99)]
    assert tshim.stats() == before


def test_overrides_are_respected(monkeypatch):
    class Negated(data.TensorDataset):
        def __getitem__(self, index):
            return (-self.tensors[0][index],)

    assert next(iter(data.DataLoader(Negated(tshim.arange(2)), 2)))[0].tolist() == [0, -1]
    monkeypatch.setitem(default_collate_fn_map, tshim.Tensor, lambda batch, **_: collate_tensor_fn(batch) + 1)
    assert next(iter(data.DataLoader(data.TensorDataset(tshim.arange(2)), 2)))[0].tolist() == [1, 2]


def test_declared_item_types_are_checked():
    class Pairs(data.IterDataPipe[tuple[int, str]]):
        def __init__(self, *items):
            self.items = items

        @data.runtime_validation
        def __iter__(self):
            yield from self.items

    @data.argument_validation
    def takes(pairs: data.IterDataPipe[tuple] = None, text: data.IterDataPipe[str] = None):
        return list(pairs)

    assert takes(Pairs((1, "a"))) == [(1, "a")]
    with pytest.raises(RuntimeError, match="subtype"):
        takes(Pairs((1, 2)))
    with data.runtime_validation_disabled():
        assert takes(Pairs(3)) == [3]
    for wrong in ({"text": Pairs()}, {"pairs": [1]}):
        with pytest.raises(TypeError, match="argument"):
            takes(**wrong)
