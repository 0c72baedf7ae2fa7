"""Packages that bring a library compiled for PyTorch."""

import io

import pytest

import tshim
from tests import recordings
from tests.libraries import extension_operators
from tshim._compat import extensions as _extensions


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.setattr(_extensions, "loaded", set())
    path = tmp_path / "libsound.so"
    path.write_bytes(b"\x7fELF\0soundkit\0resample(Tensor x) -> Tensor\0")
    return path


@pytest.mark.parametrize("load", [tshim.ops.load_library, tshim.classes.load_library])
def test_its_operators_exist_and_raise_when_called(library, load):
    assert not hasattr(tshim.ops.soundkit, "resample")
    load(library)
    operator = tshim.ops.soundkit.resample
    tshim.library.register_autograd(operator.default, print)
    for call in (operator, operator.default):
        with pytest.raises(NotImplementedError, match="'soundkit::resample'.*libsound.so"):
            call(tshim.ones(1))
    assert not hasattr(tshim.ops.soundkit, "sample") and not hasattr(tshim.ops.kit, "resample")


@pytest.fixture
def packages(tmp_path, monkeypatch):
    """As if torchvision and torchaudio had been imported."""
    monkeypatch.setattr(_extensions, "loaded", set())
    monkeypatch.setattr(_extensions, "served", set())
    for path in (tmp_path / "torchvision/_C.so", tmp_path / "torchaudio/lib/libtorchaudio.so"):
        path.parent.mkdir(parents=True)
        path.write_bytes(b"\x7fELF")
        tshim.ops.load_library(path)


def test_operators_exist_once_their_package_has_asked(request, monkeypatch):
    monkeypatch.setattr(_extensions, "loaded", set())
    monkeypatch.setattr(_extensions, "served", set())
    monkeypatch.delitem(vars(tshim.ops._torchaudio), "is_align_available", raising=False)
    assert not hasattr(tshim.ops._torchaudio, "is_align_available")
    request.getfixturevalue("packages")
    assert tshim.ops._torchaudio.is_align_available() is True and not hasattr(tshim.ops.torchaudio, "nms")


@pytest.mark.parametrize("name", extension_operators.SCENARIOS)
def test_against_the_compiled_operators(packages, name):
    recordings.check(tshim, extension_operators, name)


def test_a_package_may_register_rules_but_not_another_kernel(packages):
    library = tshim.library.Library("torchvision", "IMPL")
    tshim.library.register_autograd("torchvision::roi_align", print, lib=library)
    library.impl("roi_align", print, "Meta")
    with pytest.raises(NotImplementedError, match="CPU kernel of torchvision::roi_align"):
        library.impl("roi_align", print, "CPU")
    x, rois = tshim.empty(1, 3, 8, 8, device="meta"), tshim.empty(4, 5, device="meta")
    assert tshim.ops.torchvision.roi_align(x, rois, 1.0, 2, 2, 2, False).shape == (4, 3, 2, 2)


def test_a_region_of_an_image_outside_the_batch_raises(packages):
    with pytest.raises(RuntimeError, match="image 2"):
        tshim.ops.torchvision.roi_align(tshim.ones(2, 2, 5, 6), tshim.full((7, 5), 2.0), 0.5, 3, 2, 2, False)


@pytest.mark.filterwarnings("ignore:.*no StableHLO")
def test_an_archive_holds_them_unless_they_use_files(packages, tmp_path):
    def reloaded(function, *args):
        tshim.jit.save(tshim.jit.trace(function, args), file := io.BytesIO())
        return tshim.jit.load(io.BytesIO(file.getvalue()))

    boxes, scores = tshim.tensor([[0.0, 0, 2, 2], [3, 3, 4, 4]]), tshim.tensor([1.0, 2])
    suppress = reloaded(lambda boxes, scores: tshim.ops.torchvision.nms(boxes, scores, 0.5), boxes, scores)
    assert suppress(boxes, scores).tolist() == [1, 0] and suppress(boxes[[0, 0]], scores).tolist() == [1]
    with pytest.raises(RuntimeError, match="cannot hold the operator image.read_file"):
        reloaded(lambda x: x + tshim.ops.image.read_file(str(tmp_path / "torchvision/_C.so")), tshim.ones(4).byte())


def test_a_changing_number_of_boxes_stops_compiling(packages):
    vision, x, totals = tshim.ops.torchvision, tshim.ones(1, 1, 7, 7), []
    for count in (67, 71, 77, 83, 91, 97, 101, 107, 113, 121):
        boxes = tshim.arange(float(count))[:, None] * tshim.tensor([1, 0, 1, 0]) + tshim.tensor([0, 0, 4, 1])
        assert vision.nms(boxes, -boxes[:, 0], 0.5).tolist() == list(range(0, count, 2))
        pooled = vision.roi_align(x, tshim.nn.functional.pad(boxes / 32, (1, 0)), 1.0, 1, 1, -1, False)
        assert pooled.flatten().tolist() == pytest.approx([1] * count)
        totals.append(tshim.stats().kernels_compiled)
    assert totals[-1] == totals[5]
