"""What torchvision does with its C++ operators: detectors and image files. `tools/record_extensions.py` records it."""

import io
import itertools
import struct
import zlib

import numpy as np

from tests.libraries.scenarios import Scenarios, picture, sample
from tests.recordings import outcome

SCENARIOS = Scenarios()


@SCENARIOS.each(["faster", "mask"])
def torchvision_rcnn(kind, torch, folder):
    from torchvision.models.detection import anchor_utils, faster_rcnn, mask_rcnn
    from torchvision.ops import MultiScaleRoIAlign

    backbone = torch.nn.Conv2d(3, 4, 8, 8)
    backbone.out_channels = 4
    parts = {
        "rpn_anchor_generator": anchor_utils.AnchorGenerator(((16, 32),), ((1.0,),)),
        "box_roi_pool": MultiScaleRoIAlign(["0"], 2, 2),
        "box_head": faster_rcnn.TwoMLPHead(16, 8),
        "box_predictor": faster_rcnn.FastRCNNPredictor(8, 3),
    }
    if kind == "mask":
        parts["mask_roi_pool"], parts["mask_head"] = MultiScaleRoIAlign(["0"], 2, 2), mask_rcnn.MaskRCNNHeads(4, [4], 1)
        parts["mask_predictor"] = mask_rcnn.MaskRCNNPredictor(4, 4, 3)
    counts = {"rpn_post_nms_top_n_train": 12, "rpn_post_nms_top_n_test": 12, "box_detections_per_img": 2}
    detector = mask_rcnn.MaskRCNN if kind == "mask" else faster_rcnn.FasterRCNN
    model, images = detector(backbone, min_size=64, max_size=64, **parts, **counts), [torch.rand(3, 64, 64)]
    target = {"boxes": torch.tensor([[4.0, 6, 30, 40], [25, 20, 60, 50]]), "labels": torch.tensor([1, 2])}
    losses = model(images, [target | {"masks": (torch.rand(2, 64, 64) > 0.5).byte()}])
    sum(losses.values()).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    with torch.no_grad():
        (found,) = model.eval()(images)
    if kind == "mask":
        found["masks"] = found["masks"].sum((1, 2, 3))
    return losses, sample(backbone.weight.grad), found


def _chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def _png(kind, depth, extra=b""):
    """Pillow cannot write most of these."""
    row = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[kind] * depth  # the bytes of eight pixels
    chunks = _chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 2, depth, kind, 0, 0, 0))
    chunks += _chunk(b"PLTE", np.random.bytes(3 << depth)) if kind == 3 else b""
    chunks += extra + _chunk(b"IDAT", zlib.compress(b"\0" + np.random.bytes(row) + b"\0" + np.random.bytes(row)))
    return b"\x89PNG\r\n\x1a\n" + chunks + _chunk(b"IEND", b"")


def _saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def _decoded(torch, data, mode="UNCHANGED", **options):
    """Its dtype, shape and strides, and a checksum of its values."""
    from torchvision.io import decode_image

    found = outcome(decode_image, torch.frombuffer(bytearray(data), dtype=torch.uint8), mode, **options)
    if isinstance(found, str):
        return found
    return str(found.dtype), list(found.shape), found.stride(), zlib.crc32(found.numpy().tobytes())


MODES = "UNCHANGED", "GRAY", "GRAY_ALPHA", "RGB", "RGBA"


@SCENARIOS.add
def torchvision_io_png(torch, folder):
    files = [_png(kind, depth) for kind, depth in itertools.product((0, 2, 4, 6), (8, 16))]
    files += [_png(3, 8, _chunk(b"tRNS", np.random.bytes(200))), _png(2, 8, _chunk(b"sRGB", b"\0"))]
    packed = _png(0, 1), _png(0, 4), _png(3, 2)
    return [
        _decoded(torch, *pair) for pair in (*itertools.product(files, MODES), *itertools.product(packed, MODES[1::2]))
    ]


@SCENARIOS.add
def torchvision_io_jpeg_webp_and_gif(torch, folder):
    from PIL import Image

    image, turned = picture(), picture().rotate(180)
    image.putalpha(turned.convert("L"))
    files = [_saved(picture().convert(mode), "JPEG") for mode in ("L", "RGB")]
    files += [_saved(Image.merge("CMYK", image.split()), "JPEG"), _saved(image, "WEBP")]
    gifs = _saved(picture(), "GIF", transparency=3), _saved(picture(), "GIF", save_all=True, append_images=[turned])
    broken = files[1][:-200], _saved(image, "PNG")[:-200], _saved(image, "BMP")
    return [_decoded(torch, *pair) for pair in itertools.product(files, MODES)], [
        _decoded(torch, x) for x in gifs + broken
    ]


@SCENARIOS.add
def torchvision_io_exif_orientation(torch, folder):
    found, exif = [], picture().getexif()
    for kind, exif[0x0112] in itertools.product(("JPEG", "PNG"), range(1, 9)):
        found.append(_decoded(torch, _saved(picture(), kind, exif=exif), apply_exif_orientation=True))
    return found, _decoded(torch, _saved(picture(), "JPEG", exif=exif))


@SCENARIOS.add
def torchvision_io_writing(torch, folder):
    from torchvision import io as files

    image, path = torch.from_numpy(np.array(picture())).permute(2, 0, 1), folder / "a.png"
    files.write_png(image, path)
    bad = [outcome(files.write_png, each, path) for each in (image[:2], image.float(), image[0])]
    bad += [outcome(files.read_file, folder / "absent"), outcome(files.write_jpeg, image, folder / "absent/a.jpg")]
    jpegs = [zlib.crc32(data.numpy().tobytes()) for data in files.encode_jpeg([image, image[:1]], 60)]
    return torch.equal(files.decode_image(path), image), jpegs, bad
