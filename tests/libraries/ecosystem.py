"""diffusers, trl, PyG, Pyro, kornia, tensordict, torchao and sentence-transformers, each at its main job."""

from tests.libraries.scenarios import Scenarios, sample

SCENARIOS = Scenarios()


@SCENARIOS.add
def diffusers_schedulers(torch, folder):
    import diffusers

    results = {}
    for name in "DDPM", "EulerAncestralDiscrete", "UniPCMultistep":
        scheduler, x = getattr(diffusers, f"{name}Scheduler")(), torch.randn(1, 1, 2, 2)
        scheduler.set_timesteps(3)
        for t in scheduler.timesteps:
            x = scheduler.step(scheduler.scale_model_input(x, t).sin() / 2, t, x).prev_sample
        results[name] = x
    return results


@SCENARIOS.add
def diffusers_pipeline(torch, folder):
    import diffusers

    small = {"block_out_channels": (8,), "norm_num_groups": 4}
    blocks = {"down_block_types": ("CrossAttnDownBlock2D",), "up_block_types": ("CrossAttnUpBlock2D",)}
    diffusers.UNet2DConditionModel(
        8, layers_per_block=1, cross_attention_dim=8, attention_head_dim=2, **small, **blocks
    ).save_pretrained(folder)
    vae, prompt = diffusers.AutoencoderKL(**small), torch.randn(1, 3, 8)
    unet = diffusers.UNet2DConditionModel.from_pretrained(folder)
    scheduler = diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)
    pipeline = diffusers.StableDiffusionPipeline(vae, None, None, unet, scheduler, None, None, None, False)
    options = {"num_inference_steps": 2, "generator": torch.Generator().manual_seed(0), "output_type": "pt"}
    return sample(pipeline(prompt_embeds=prompt, negative_prompt_embeds=prompt * 0, **options).images)


@SCENARIOS.add
def trl_preferences(torch, folder):
    import datasets
    import tokenizers
    import transformers
    import trl

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate("_.abcdef")}, "_"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="_", eos_token=".")
    sizes = {"vocab_size": 8, "hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=1, **sizes)).save_pretrained(folder)
    pairs = {"prompt": ["a b", "c d"], "chosen": [" c d", " e f"], "rejected": [" f a", " a a"]}
    quiet = {"report_to": "none", "save_strategy": "no", "disable_tqdm": True, "use_cpu": True, "bf16": False}
    options = trl.DPOConfig(str(folder / "run"), max_steps=2, learning_rate=1e-2, logging_steps=1, **quiet)
    data = datasets.Dataset.from_dict(pairs)
    trainer = trl.DPOTrainer(str(folder), args=options, train_dataset=data, processing_class=tokenizer)
    trainer.train()
    return torch.tensor([[row["loss"], row["grad_norm"]] for row in trainer.state.log_history[:-1]])


@SCENARIOS.add
def cross_encoder(torch, folder):
    import transformers
    from sentence_transformers import CrossEncoder

    words = "[PAD] [UNK] [CLS] [SEP] [MASK] a b".split()
    sizes = {"vocab_size": 7, "hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.BertConfig(num_hidden_layers=1, num_labels=1, initializer_range=1.0, **sizes)
    transformers.BertForSequenceClassification(config).save_pretrained(folder)
    transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained(folder)
    return CrossEncoder(str(folder)).predict([("a", "b"), ("b", "b")], convert_to_tensor=True)


@SCENARIOS.add
def geometric_layers(torch, folder):
    from torch_geometric import EdgeIndex, nn

    edges = EdgeIndex([[0, 1, 1, 2], [1, 0, 2, 1]], sparse_size=(3, 3), sort_order="row")
    x = torch.randn(3, 2, requires_grad=True)
    pooled = nn.global_max_pool(nn.GATConv(2, 2)(x, edges), torch.tensor([0, 0, 1]))
    pooled.sum().backward()
    return repr(edges), edges @ x.detach(), pooled, x.grad


@SCENARIOS.add
def pyro_inference(torch, folder):
    import pyro
    from pyro import distributions, infer

    def model(data):
        pyro.sample("seen", distributions.Normal(pyro.sample("mean", distributions.Normal(0.0, 5.0)), 1.0), obs=data)

    data, losses = torch.tensor(2.0), []
    for loss in infer.Trace_ELBO(), infer.JitTrace_ELBO(ignore_jit_warnings=True):
        pyro.clear_param_store()
        guide = infer.autoguide.AutoNormal(model, init_loc_fn=infer.autoguide.init_to_feasible)
        loss.differentiable_loss(model, guide, data)
        torch.manual_seed(0)  # only PyTorch's tracing moves the generator on
        svi = infer.SVI(model, guide, pyro.optim.Adam({"lr": 0.1}), loss)
        losses.append([svi.step(data) for _ in range(3)])
    chain = infer.MCMC(infer.HMC(model, step_size=0.1, num_steps=2), 3, 2, disable_progbar=True)
    chain.run(data)
    return torch.tensor(losses), chain.get_samples()


@SCENARIOS.add
def kornia_augmentation(torch, folder):
    from kornia import augmentation

    augment = augmentation.AugmentationSequential(
        augmentation.RandomAffine(20, p=1.0), data_keys=["input", "keypoints"]
    )
    image, points = augment(torch.rand(1, 3, 8, 8), torch.rand(1, 2, 2) * 8)
    return sample(image), points


@SCENARIOS.add
def tensordict_ensemble(torch, folder):
    from tensordict import TensorDict
    from tensordict.nn import TensorDictModule, TensorDictParams

    TensorDict(x=torch.randn(4, 3), batch_size=[4]).memmap(folder)
    data, losses = TensorDict.load_memmap(folder), []
    members = [TensorDictModule(torch.nn.Linear(3, 1), ["x"], ["y"]) for _ in range(2)]
    weights = TensorDictParams(TensorDict.from_modules(*members)).lock_()
    optimizer = torch.optim.SGD(weights.parameters(), 0.1)

    def call(weights, data):
        with weights.to_module(members[0]):
            return members[0](data)

    for _ in range(3):
        result = torch.vmap(call, (0, None))(weights, data.clone())
        losses.append(result["y"].square().mean())
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    return losses, list(result.batch_size)


@SCENARIOS.add
def torchao_int8(torch, folder):
    from torchao import quantization
    from torchao.quantization import qat

    model, trained, x = torch.nn.Linear(16, 4), torch.nn.Sequential(torch.nn.Linear(16, 4)), torch.randn(2, 16)
    quantization.quantize_(model, quantization.Int8WeightOnlyConfig())
    torch.save(model.state_dict(), folder / "weights.pt")
    loaded = torch.nn.Linear(16, 4, device="meta")
    loaded.load_state_dict(torch.load(folder / "weights.pt"), assign=True)
    inputs = qat.IntxFakeQuantizeConfig(torch.int8, "per_token", is_symmetric=False)
    weights = qat.IntxFakeQuantizeConfig(torch.int4, group_size=8)
    quantization.quantize_(trained, qat.QATConfig(activation_config=inputs, weight_config=weights, step="prepare"))
    trained(x).square().sum().backward()
    return type(loaded.weight).__name__, loaded(x), trained[0].weight.grad[0]
