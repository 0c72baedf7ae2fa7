"""Tiny random models from transformers and timm: outputs, gradients and compiled outputs from one seed."""

import functools

TEXT = {"vocab_size": 64, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
TEXT |= {"max_position_embeddings": 32, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = TEXT | {"num_key_value_heads": 1, "head_dim": 8}
EXPERTS = DECODER | {"num_local_experts": 4, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
PAIR = TEXT | {"decoder_layers": 2, "decoder_attention_heads": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
T5 = {"vocab_size": 64, "d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}
PATCHES = {name: TEXT[name] for name in ("hidden_size", "num_hidden_layers", "num_attention_heads")}
PATCHES |= {"intermediate_size": 32, "image_size": 32, "patch_size": 16}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}

TRANSFORMERS = {
    **dict.fromkeys("bert roberta xlm-roberta camembert mpnet deberta deberta-v2 ernie modernbert".split(), TEXT),
    **dict.fromkeys("albert electra roformer convbert".split(), TEXT | {"embedding_size": 16}),
    **dict.fromkeys("gpt2 openai-gpt gpt_bigcode gpt_neox bloom falcon mpt biogpt persimmon".split(), TEXT),
    **dict.fromkeys("llama mistral qwen2 qwen3 gemma gemma2 gemma3_text phi phi3 olmo olmo2".split(), DECODER),
    **dict.fromkeys("cohere granite starcoder2 stablelm smollm3 glm helium nemotron".split(), DECODER),
    **dict.fromkeys("mixtral qwen3_moe olmoe".split(), EXPERTS),
    **dict.fromkeys("bart mbart pegasus m2m_100 blenderbot".split(), PAIR),
    **dict.fromkeys("t5 mt5 umt5".split(), T5),
    **dict.fromkeys("vit deit beit dinov2 clip_vision_model siglip_vision_model".split(), PATCHES),
    "distilbert": TEXT | {"hidden_dim": 32},
    "opt": TEXT | {"ffn_dim": 32, "word_embed_proj_dim": 16},
    "gptj": TEXT | {"rotary_dim": 4},
    "gpt_neo": TEXT | {"attention_types": [[["global", "local"], 1]]},
    "mamba": TEXT | {"state_size": 4},
    "resnet": STAGES | {"embedding_size": 8},
    "convnext": STAGES | {"num_stages": 2},
    "swin": {"image_size": 32, "embed_dim": 8, "depths": [2, 1], "num_heads": [1, 2], "window_size": 4},
}

# timm's own miniatures of its families, and the options that shrink others.
TIMM = {f"test_{name}": {} for name in "resnet efficientnet convnext byobnet nfnet mambaout".split()}
TIMM |= {"test_vit": {"img_size": 32}, "mixer_s32_224": {"img_size": 32}}


def _results(torch, model, run, fullgraph=True):
    def sample(output):
        return output.flatten()[:: max(output.numel() // 8, 1)]

    output = run(model.eval())
    (output * torch.randn(output.shape)).sum().backward()
    gradients = [parameter.grad.detach().numpy() for parameter in model.parameters() if parameter.grad is not None]
    norm = sum(float((gradient.astype("float64") ** 2).sum()) for gradient in gradients) ** 0.5
    # PyTorch's own results are the eager ones: its compilers add nothing to the reference.
    compiled = torch.compile(model, fullgraph=fullgraph) if torch.__name__ == "tshim" else model
    with torch.no_grad():
        again = run(compiled)
    return {"output": sample(output), "gradients": (len(gradients), torch.tensor(norm)), "compiled": sample(again)}


def _transformers(name, torch):
    from transformers import AutoConfig, AutoModel

    torch.manual_seed(0)
    model = AutoModel.from_config(AutoConfig.for_model(name, **TRANSFORMERS[name]))
    if model.main_input_name == "pixel_values":
        inputs = {"pixel_values": torch.randn(2, 3, 32, 32)}
    else:
        inputs = {
            "input_ids": torch.randint(3, 64, (2, 6)),
            "attention_mask": torch.tensor([[1] * 6, [1] * 4 + [0] * 2]),
        }
        inputs |= {"decoder_input_ids": inputs["input_ids"]} if model.config.is_encoder_decoder else {}
    # The experts run in a custom operator that reads values, so `compile` leaves parts of these models eager.
    return _results(torch, model, lambda model: model(**inputs)[0], fullgraph=TRANSFORMERS[name] is not EXPERTS)


def _timm(name, torch):
    import timm

    torch.manual_seed(0)
    model, images = timm.create_model(name, num_classes=4, **TIMM[name]), torch.randn(2, 3, 32, 32)
    return _results(torch, model, lambda model: model(images))


SCENARIOS = {f"transformers-{name}": functools.partial(_transformers, name) for name in TRANSFORMERS}
SCENARIOS |= {f"timm-{name}": functools.partial(_timm, name) for name in TIMM}
