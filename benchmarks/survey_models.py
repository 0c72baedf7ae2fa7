"""The models of the operator survey, at their published sizes and with random weights. This is plain PyTorch.

Batches are small enough for a step of about a second on two cores.
"""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import problems
import survey_networks as networks
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, mse_loss


class Task(NamedTuple):
    """A model, and its loss on one batch. Without an optimizer it is only run forward."""

    model: nn.Module
    loss: Callable[[], torch.Tensor]
    optimizer: Callable[..., torch.optim.Optimizer] | None = partial(torch.optim.AdamW, lr=1e-5)


SGD = partial(torch.optim.SGD, lr=1e-4, momentum=0.9)


def library(name: str) -> Any:
    if torch.__spec__.name == "torch":
        importlib.import_module("conformance.models.record").make_torchvision_importable()
    return importlib.import_module(name)


def classifier(model: nn.Module, *shape: int, labels: tuple[int, ...] = (), dtype: Any = torch.float32) -> Task:
    x, y = torch.randn(shape).to(dtype), torch.randint(2, labels or shape[:1])
    return Task(model.to(dtype), lambda: cross_entropy(model(x), y), SGD)


def torchvision(name: str, *shape: int, **options: Any) -> Task:
    return classifier(library("torchvision.models").get_model(name), *shape, **options)


def deeplab() -> Task:
    model = library("torchvision.models").get_model("deeplabv3_mobilenet_v3_large", weights_backbone=None)
    x, y = torch.randn(2, 3, 320, 320), torch.randint(21, (2, 320, 320))
    return Task(model, lambda: cross_entropy(model(x)["out"], y), SGD)


def ddpm() -> Task:
    down, up = ["DownBlock2D"] * 4, ["UpBlock2D"] * 4
    down[1], up[2] = "AttnDownBlock2D", "AttnUpBlock2D"
    widths = (128, 256, 256, 256)
    model = library("diffusers").UNet2DModel(32, down_block_types=down, up_block_types=up, block_out_channels=widths)
    x, noise, times = torch.randn(2, 3, 32, 32), torch.randn(2, 3, 32, 32), torch.randint(1000, (2,))
    return Task(model, lambda: mse_loss(model(x, times).sample, noise))


def dcgan() -> Task:
    model, noise = networks.dcgan(), torch.randn(16, 100, 1, 1)
    return Task(model, lambda: binary_cross_entropy_with_logits(model(noise).flatten(), torch.ones(16)))


def transformer(name: str, config: dict[str, Any], dtype: Any = torch.float32, **inputs: torch.Tensor) -> Task:
    kind = getattr(library("transformers"), name)
    model = kind(kind.config_class(**config)).to(dtype)
    return Task(model, lambda: model(**inputs).loss)


def text(name: str, config: dict[str, Any], *shape: int, dtype: Any = torch.float32) -> Task:
    ids = torch.randint(30000, shape)
    return transformer(name, config, dtype, input_ids=ids, labels=ids)


def distilbert(batch: int = 8, length: int = 64, dtype: Any = torch.float32) -> Task:
    ids, labels = torch.randint(30000, (batch, length)), torch.randint(2, (batch,))
    mask = (torch.arange(length) < torch.randint(length // 2, length, (batch, 1))).long()
    inputs = {"input_ids": ids, "attention_mask": mask, "labels": labels}
    return transformer("DistilBertForSequenceClassification", {}, dtype, **inputs)


def distilbert_int8(*shape: int) -> Task:
    model = torch.ao.quantization.quantize_dynamic(distilbert().model.distilbert.eval(), {nn.Linear})
    ids = torch.randint(30000, shape)
    return Task(model, torch.no_grad()(lambda: model(ids).last_hidden_state.abs().mean()), None)


def wav2vec2() -> Task:
    config = {"layerdrop": 0.0, "mask_time_prob": 0.0}
    return transformer(
        "Wav2Vec2ForCTC", config, input_values=torch.randn(1, 32000), labels=torch.randint(1, 32, (1, 20))
    )


def whisper() -> Task:
    inputs = {"input_features": torch.randn(1, 80, 3000), "labels": torch.randint(50000, (1, 32))}
    return transformer("WhisperForConditionalGeneration", {}, **inputs)


def long_gpt() -> Task:
    model, ids, targets = problems.gpt(batch=1, context=4096, width=256, depth=1)
    return Task(model, lambda: cross_entropy(model(ids)[0], targets[0]))


def self_contained(kind: Callable[[], nn.Module]) -> Task:
    model = kind()
    return Task(model, model)


def graph(name: str, nodes: int, edges: int, features: int, *sizes: int, **options: Any) -> Task:
    model = getattr(library("torch_geometric.nn"), name)(features, *sizes, **options)
    x, pairs, y = torch.randn(nodes, features), torch.randint(nodes, (2, edges)), torch.randint(3, (nodes,))
    return Task(model, lambda: cross_entropy(model(x, pairs), y))


SMOL_LM = {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "vocab_size": 49152}
SMOL_LM |= {"num_attention_heads": 9, "num_key_value_heads": 3, "tie_word_embeddings": True}
IMAGE = 3, 224, 224

MODELS: dict[str, Callable[[], Task]] = {
    "resnet18_cifar": partial(torchvision, "resnet18", 64, 3, 32, 32),
    "resnet50": partial(torchvision, "resnet50", 2, *IMAGE),
    "alexnet": partial(torchvision, "alexnet", 8, *IMAGE),
    "squeezenet": partial(torchvision, "squeezenet1_1", 8, *IMAGE),
    "regnet": partial(torchvision, "regnet_y_400mf", 8, *IMAGE),
    "mobilenet_v2": partial(torchvision, "mobilenet_v2", 4, *IMAGE),
    "efficientnet": partial(torchvision, "efficientnet_b0", 4, *IMAGE),
    "convnext": partial(torchvision, "convnext_tiny", 2, *IMAGE),
    "deeplab": deeplab,
    "dcgan": dcgan,
    "r3d": partial(torchvision, "r3d_18", 1, 3, 8, 112, 112),
    "unet_3d": lambda: classifier(networks.UNet(3, 1, 16), 1, 1, 48, 48, 48, labels=(1, 48, 48, 48)),
    "unet": lambda: classifier(networks.UNet(2, 3, 32), 2, 3, 128, 128, labels=(2, 128, 128)),
    "ddpm": ddpm,
    "wav2vec2": wav2vec2,
    "whisper": whisper,
    "wavenet": partial(self_contained, networks.WaveNet),
    "deep_speech": partial(self_contained, networks.DeepSpeech),
    "distilgpt2": partial(text, "GPT2LMHeadModel", {"n_layer": 6}, 2, 128),
    "distilbert": distilbert,
    "smol_lm": partial(text, "LlamaForCausalLM", SMOL_LM, 1, 128),
    "t5": partial(text, "T5ForConditionalGeneration", {"decoder_start_token_id": 0}, 4, 64),
    "vit": lambda: classifier(library("timm").create_model("vit_small_patch16_224"), 4, *IMAGE),
    "swin": partial(torchvision, "swin_t", 2, *IMAGE),
    "long_gpt": long_gpt,
    "word_lstm": partial(self_contained, networks.WordModel),
    "translator": partial(self_contained, networks.Translator),
    "dlrm": partial(self_contained, networks.DLRM),
    "ncf": partial(self_contained, networks.NCF),
    "gcn": partial(graph, "GCN", 19717, 88648, 500, 64, 2, 3, dropout=0.5),
    "gat": partial(graph, "GAT", 2708, 10556, 1433, 64, 2, 7, heads=8, dropout=0.6),
    "dgcnn": partial(self_contained, networks.DGCNN),
    "resnet18_bfloat16": partial(torchvision, "resnet18", 2, 3, 32, 32, dtype=torch.bfloat16),
    "distilbert_bfloat16": partial(distilbert, 1, 16, torch.bfloat16),
    "distilbert_int8": partial(distilbert_int8, 8, 128),
    "distilbert_int8_short": partial(distilbert_int8, 1, 16),
}
