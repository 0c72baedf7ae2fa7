"""The 30 models. Only real PyTorch imports this."""

from collections.abc import Callable
from typing import Any, NamedTuple

import timm
import torch
import transformers
from torchvision import models as vision

from conformance.foreign import own
from conformance.models.architectures import TEXT, TRANSFORMERS

Inputs = Callable[[int], tuple[Any, ...]]


class Model(NamedTuple):
    """`inputs` takes a batch size. `how` is "trace", "script" or "freeze", which scripts first."""

    build: Callable[[], Any]
    inputs: Inputs
    how: str


def _random(*shape: int) -> Inputs:
    return lambda batch: (torch.randn(batch, *shape),)


def _tokens(batch: int) -> tuple[Any, ...]:
    return (torch.randint(3, 64, (batch, 6)),)


def _transformer(name: str, **options: Any) -> Callable[[], Any]:
    config = TRANSFORMERS.get(name, TEXT) | {"use_cache": False} | options
    return lambda: own.Field(transformers.AutoModel.from_config(transformers.AutoConfig.for_model(name, **config)))


def _timm(name: str, **options: Any) -> Callable[[], Any]:
    return lambda: timm.create_model(name, num_classes=8, **options)


def _mobilenet() -> Any:
    return vision.MobileNetV2(8, 0.25, [[1, 16, 1, 1], [2, 24, 2, 2]])


def _segmenter() -> Any:
    body = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3, 2), torch.nn.Conv2d(4, 8, 3, 2))
    backbone = vision._utils.IntermediateLayerGetter(body, {"0": "low", "1": "high"})
    return vision.segmentation.LRASPP(backbone, 4, 8, 3, 8)


_IMAGES, _AUDIO = _random(3, 32, 32), _random(64)
_WAVES = {"conv_dim": (8, 8), "conv_stride": (2, 2), "conv_kernel": (4, 3), "num_conv_pos_embeddings": 4}
_WAVES |= {"num_conv_pos_embedding_groups": 2}

MODELS = {
    "unet": Model(own.UNet, _IMAGES, "script"),
    "tagger": Model(own.Tagger, _tokens, "script"),
    "speller": Model(own.Speller, _tokens, "script"),
    "translator": Model(own.Translator, _tokens, "script"),
    "two_towers": Model(own.TwoTowers, lambda batch: (*_IMAGES(batch), *_tokens(batch)), "trace"),
    "voice_detector": Model(own.VoiceDetector, _AUDIO, "script"),
    "spotter": Model(own.Spotter, _AUDIO, "freeze"),
    "vocoder": Model(own.Vocoder, _AUDIO, "trace"),
    "grid_detector": Model(own.GridDetector, _IMAGES, "freeze"),
    "recommender": Model(own.Recommender, _tokens, "script"),
    "graph_network": Model(own.GraphNetwork, _tokens, "script"),
    "experts": Model(own.Experts, _tokens, "script"),
    "halting": Model(own.Halting, _AUDIO, "script"),
    "warper": Model(own.Warper, _IMAGES, "script"),
    "torchvision.resnet": Model(lambda: vision.ResNet(vision.resnet.BasicBlock, [1] * 4, 8), _IMAGES, "trace"),
    "torchvision.mobilenet": Model(_mobilenet, _IMAGES, "freeze"),
    "torchvision.densenet": Model(lambda: vision.DenseNet(4, (1, 2), 8, num_classes=8), _IMAGES, "script"),
    "torchvision.vit": Model(lambda: vision.VisionTransformer(32, 16, 1, 2, 16, 32, num_classes=8), _IMAGES, "script"),
    "torchvision.swin": Model(lambda: vision.SwinTransformer([4, 4], 8, [2], [2], [4, 4]), _IMAGES, "script"),
    "torchvision.lraspp": Model(_segmenter, _IMAGES, "script"),
    "timm.convnext": Model(_timm("convnextv2_atto", depths=(1,) * 4, dims=(16,) * 4), _IMAGES, "script"),
    "timm.efficientnet": Model(_timm("test_efficientnet"), _IMAGES, "trace"),
    "timm.vit": Model(_timm("test_vit", img_size=32, depth=1), _IMAGES, "script"),
    "transformers.bert": Model(_transformer("bert"), _tokens, "trace"),
    "transformers.distilbert": Model(_transformer("distilbert"), _tokens, "trace"),
    "transformers.gpt2": Model(_transformer("gpt2"), _tokens, "trace"),
    "transformers.llama": Model(_transformer("llama"), _tokens, "trace"),
    "transformers.t5": Model(_transformer("t5"), _tokens, "trace"),
    "transformers.clip_vision": Model(_transformer("clip_vision_model"), _IMAGES, "trace"),
    "transformers.wav2vec2": Model(_transformer("wav2vec2", **_WAVES), _AUDIO, "trace"),
}
