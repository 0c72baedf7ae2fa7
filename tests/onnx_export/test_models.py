"""Small configurations of real models, exported at one size and run in onnxruntime at others."""

import importlib

import pytest

import tshim
import tshim.nn.functional as F
from conformance.models import tiny
from conformance.models.architectures import TIMM, TRANSFORMERS
from tests.onnx_export.running import Call, compare, exported, onnx
from tshim import nn

transformers = pytest.importorskip("transformers")
if importlib.import_module("torch") is not tshim:
    pytest.skip("`make test-libraries` makes the environment that these need", allow_module_level=True)

BATCH, TOKENS = {0: "batch"}, {0: "batch", 1: "sequence"}


@pytest.fixture(autouse=True)
def seed():
    tshim.manual_seed(0)


def kinds(file):
    return {node.op_type for node in onnx.load_from_string(file).graph.node}


def check_images(model, **options):
    tiny._wake(tshim, model.eval())
    file = exported(model, (tshim.randn(2, 3, 32, 32),), input_names=["x"], dynamic_axes={"x": BATCH}, **options)
    compare(file, model, tshim.randn(3, 3, 32, 32))
    return file


def tokens(batch, length):
    mask = tshim.ones(batch, length, dtype=tshim.int64)
    mask[0, -2:] = 0
    return tshim.randint(3, 64, (batch, length)), mask


def check_text(name, **options):
    config = transformers.AutoConfig.for_model(name, **TRANSFORMERS[name], use_cache=False)

    def call(inner, ids, mask):
        more = {"decoder_input_ids": ids[:, 1:]} if config.is_encoder_decoder else {}
        return inner(input_ids=ids, attention_mask=mask, **more)[0]

    model = Call(call, transformers.AutoModel.from_config(config))
    tiny._wake(tshim, model)
    # The example has no padding, which a model must not take for granted.
    example = tokens(2, 6)[0], tshim.ones(2, 6, dtype=tshim.int64)
    file = exported(
        model, example, input_names=["ids", "mask"], dynamic_axes={"ids": TOKENS, "mask": TOKENS}, **options
    )
    compare(file, model, *tokens(3, 9))
    if name in ("distilbert", "gpt2"):
        compare(file, model, *(each[:1, :1] for each in example))
    return file


def test_resnet18():
    from torchvision.models import resnet18

    assert {"Conv", "BatchNormalization", "MaxPool", "Gemm"} <= kinds(check_images(resnet18(num_classes=10)))


def test_vit():
    from torchvision.models import VisionTransformer

    assert "LayerNormalization" in kinds(check_images(VisionTransformer(32, 16, 2, 2, 16, 32, num_classes=10)))


def test_timm_vit():
    import timm

    name, options = TIMM["vision_transformer"]
    check_images(timm.create_model(name, num_classes=16, **options), dynamo=False, opset_version=14)


@pytest.mark.parametrize("name", ["distilbert", "gpt2", "llama", "t5"])
def test_text(name):
    check_text(name)


@pytest.mark.parametrize("name", ["distilbert", "gpt2"])
def test_text_with_the_older_exporter(name):
    check_text(name, dynamo=False, opset_version=11)


def test_a_model_output_and_keyword_arguments():
    config = transformers.AutoConfig.for_model("gpt2", **TRANSFORMERS["gpt2"])
    model, (ids, mask) = transformers.GPT2LMHeadModel(config).eval(), tokens(2, 6)
    shapes = {"input_ids": TOKENS, "attention_mask": TOKENS, "use_cache": None}
    program = tshim.onnx.export(
        model, (ids,), kwargs={"attention_mask": mask, "use_cache": False}, dynamic_shapes=shapes
    )
    ids, mask = tokens(3, 9)
    (logits,) = program(ids, attention_mask=mask, use_cache=False)
    tshim.testing.assert_close(logits, model(ids, attention_mask=mask).logits)
    names = {each.name for each in program.model_proto.graph.initializer}
    assert "transformer.wte.weight" in names and "lm_head.weight" not in names  # they are tied


def test_detection_operators():
    from torchvision.ops import nms, roi_align

    def detect(features, corners, scores):
        boxes = tshim.cat([corners, corners + 3], 1)
        kept = boxes[nms(boxes, scores, 0.3)]
        return kept, *(roi_align(features, F.pad(kept, (1, 0)), 2, 0.5, -1, aligned) for aligned in (True, False))

    def inputs(count):
        return tshim.randn(1, 2, 6, 6), tshim.rand(count, 2) * 6, tshim.randn(count)

    file = exported(Call(detect), inputs(6), dynamic_shapes=(None, {0: "boxes"}, {0: "boxes"}))
    compare(file, Call(detect), *inputs(9))


def test_lstm_tagger():
    model = Call(
        lambda embed, lstm, head, words: F.log_softmax(head(lstm(embed(words))[0]), -1),
        nn.Embedding(64, 8),
        nn.LSTM(8, 6, 2, batch_first=True, bidirectional=True),
        nn.Linear(12, 5),
    )
    file = exported(model, tokens(1, 6)[:1], input_names=["words"], dynamic_axes={"words": TOKENS})
    assert "LSTM" in kinds(file)
    compare(file, model, tokens(3, 9)[0])


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        widths = (3, 4), (4, 8), (8, 8), (16, 8), (8, 4)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU(inplace=True)) for a, b in widths
        )
        self.ups = nn.ModuleList(
            [nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True), nn.ConvTranspose2d(8, 4, 2, 2)]
        )
        self.head = nn.Conv2d(4, 2, 1)

    def forward(self, x):
        skips = []
        for block in self.blocks[:2]:
            skips.append(block(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.blocks[2](x)
        for up, block, skip in zip(self.ups, self.blocks[3:], reversed(skips), strict=True):
            x = up(x)
            rows, columns = skip.size(2) - x.size(2), skip.size(3) - x.size(3)
            x = F.pad(x, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2])
            x = block(tshim.cat([skip, x], 1))
        return self.head(x)


def test_unet():
    model = UNet().eval()
    file = exported(model, (tshim.randn(1, 3, 16, 16),), dynamic_shapes=({0: "batch", 2: "height", 3: "width"},))
    assert {"Resize", "ConvTranspose"} <= kinds(file)
    compare(file, model, tshim.randn(3, 3, 21, 14))
