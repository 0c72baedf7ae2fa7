"""Third-party libraries at work, unmodified. README.md in this folder says how to record and replay these."""

import io

import numpy as np

from tests.libraries.scenarios import Scenarios, picture

SCENARIOS = Scenarios()
GPT2 = {"vocab_size": 64, "n_positions": 32, "n_embd": 16, "n_layer": 1, "n_head": 2, "eos_token_id": 1}
GPT2 |= {"bos_token_id": 1, "pad_token_id": 0, "initializer_range": 0.3}


def tiny_gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    return GPT2LMHeadModel(GPT2Config(**GPT2))


@SCENARIOS.add
def transformers_generation(torch, folder):
    model, prompt = tiny_gpt2().eval(), torch.tensor([[5, 6, 7], [0, 8, 9]])
    ways = [{}, {"do_sample": True, "top_p": 0.9}, {"num_beams": 3}, {"cache_implementation": "static"}]
    return [model.generate(prompt, attention_mask=prompt != 0, max_new_tokens=3, **way) for way in ways]


@SCENARIOS.add
def transformers_saving_keeps_tied_weights(torch, folder):
    from transformers import AutoModelForCausalLM

    tiny_gpt2().save_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder)
    half = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16, device_map="cpu")
    tied = model.lm_head.weight is model.transformer.wte.weight
    return tied, model(torch.tensor([[5, 6, 7]])).logits[0, -1, :8], half.lm_head.weight[0]


@SCENARIOS.add
def transformers_compiled_with_a_static_cache(torch, folder):
    from transformers import LlamaConfig, LlamaForCausalLM, StaticCache

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=64, initializer_range=0.3, **sizes)).eval()
    cache, step = StaticCache(model.config, max_cache_len=8), torch.compile(model, fullgraph=True, backend="eager")
    with torch.no_grad():
        logits = [model(torch.tensor([[5, 6, 7]]), past_key_values=cache).logits[:, -1:]]
        for _ in range(3):
            logits.append(step(logits[-1].argmax(-1), past_key_values=cache).logits)
    return torch.cat(logits)[..., :6]


@SCENARIOS.add
def transformers_trainer_resumes(torch, folder):
    from transformers import Trainer, TrainingArguments

    rows = [{"input_ids": row, "labels": row} for row in torch.randint(2, 64, (8, 6))]
    options = {"max_steps": 4, "save_steps": 2, "per_device_train_batch_size": 2, "learning_rate": 1e-2}
    arguments = TrainingArguments(folder, report_to=[], disable_tqdm=True, logging_steps=1, **options)
    results = []
    for checkpoint in (None, str(folder / "checkpoint-2")):
        torch.manual_seed(1)
        trainer = Trainer(tiny_gpt2(), arguments, train_dataset=rows, eval_dataset=rows)
        trainer.train(checkpoint)
        losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
        results.append(torch.tensor([*losses, trainer.evaluate()["eval_loss"]]))
    return results


@SCENARIOS.add
def peft_lora_trains_saves_and_merges(torch, folder):
    import peft

    tiny_gpt2().save_pretrained(folder / "base")
    load, tokens = lambda: type(tiny_gpt2()).from_pretrained(folder / "base"), torch.tensor([[5, 6, 7]])
    model = peft.get_peft_model(load(), peft.LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True))
    model(tokens, labels=tokens).loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.5).step()
    model.save_pretrained(folder / "lora")
    merged = peft.PeftModel.from_pretrained(load(), folder / "lora").merge_and_unload()
    return [each.eval()(tokens).logits[0, -1, :6] for each in (load(), model, merged)]


@SCENARIOS.add
def accelerate_accumulates_and_restores(torch, folder):
    import accelerate

    with accelerate.init_empty_weights():
        empty = torch.nn.Linear(3, 1)
    accelerator, model = accelerate.Accelerator(gradient_accumulation_steps=2), torch.nn.Linear(3, 1)
    loader = torch.utils.data.DataLoader(torch.randn(8, 3), batch_size=2, shuffle=True)
    model, optimizer, loader = accelerator.prepare(model, torch.optim.Adam(model.parameters(), lr=0.1), loader)
    accelerator.save_state(folder)
    for batch in loader:
        with accelerator.accumulate(model):
            accelerator.backward(model(batch).square().mean())
            optimizer.step()
            optimizer.zero_grad()
    trained = model.weight.clone()
    accelerator.load_state(folder)
    return str(empty.weight.device), trained, model.weight


@SCENARIOS.add
def lightning_validates_logs_and_resumes(torch, folder):
    import lightning

    class Regressor(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.linear = torch.nn.Linear(3, 1)

        def training_step(self, batch):
            return self.linear(batch).square().mean()

        def validation_step(self, batch):
            self.log("loss", self.training_step(batch))

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)
            return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]

    loader, checkpoint, losses = torch.utils.data.DataLoader(torch.randn(8, 3), 4), None, []
    for epochs in (1, 2):
        options = {"gradient_clip_val": 0.5, "log_every_n_steps": 1, "enable_progress_bar": False}
        trainer = lightning.Trainer(max_epochs=epochs, default_root_dir=folder, **options)
        trainer.fit(Regressor(), loader, loader, ckpt_path=checkpoint)
        checkpoint = trainer.checkpoint_callback.best_model_path
        losses.append(trainer.callback_metrics["loss"])
    return losses, type(trainer.logger).__name__, len(list(folder.rglob("events.out.*"))) > 0


@SCENARIOS.add
def torchmetrics_classification_and_regression(torch, folder):
    import torchmetrics as m

    scores, labels, task = torch.randn(16, 3), torch.randint(3, (16,)), {"task": "multiclass", "num_classes": 3}
    classes = m.MetricCollection([m.Accuracy(**task), m.F1Score(**task), m.AUROC(**task), m.ConfusionMatrix(**task)])
    values = m.MetricCollection([m.MeanSquaredError(), m.R2Score(), m.PearsonCorrCoef()])
    for _ in range(2):
        classes.update(scores, labels)
        values.update(scores[:, 0], scores[:, 1])
    return classes.compute(), values.compute()


@SCENARIOS.add
def einops_functions_and_layers(torch, folder):
    import einops
    from einops.layers.torch import EinMix, Rearrange

    x = torch.randn(2, 3, 4, requires_grad=True)
    layers = torch.nn.Sequential(Rearrange("b h w -> b (w h)"), EinMix("b i -> b o", "i o", "o", i=12, o=2))
    layers(x).sum().backward()
    packed, _ = einops.pack([x, x[..., 0]], "b *")
    return x.grad, einops.reduce(x, "b h (w 2) -> b w", "max"), einops.repeat(x[0, 0], "w -> 2 w"), packed


@SCENARIOS.add
def safetensors_bytes_and_slices(torch, folder):
    import safetensors.torch

    tensors = {str(dtype): (torch.randn(3, 2) * 9).to(dtype) for dtype in (torch.bfloat16, torch.int64, torch.bool)}
    safetensors.torch.save_file(tensors, folder / "file")
    with safetensors.safe_open(folder / "file", "pt") as file:
        rows = file.get_slice("torch.int64")[1:]
    data = (folder / "file").read_bytes()
    return data.hex(), rows, safetensors.torch.load(data), safetensors.torch.load_file(folder / "file")


@SCENARIOS.add
def torchvision_transforms(torch, folder):
    from torchvision import transforms as T

    steps = [T.RandomResizedCrop(8), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize([0.5] * 3, [0.2] * 3)]
    on_tensors = [T.PILToTensor(), T.ConvertImageDtype(torch.float32), T.Resize(8), T.ColorJitter(0.3, 0.3, 0.3, 0.1)]
    return T.Compose(steps)(picture())[:, 0], T.Compose([*on_tensors, T.GaussianBlur(3)])(picture())[:, 0]


@SCENARIOS.add
def torchvision_transforms_v2(torch, folder):
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    boxes = tv_tensors.BoundingBoxes([[2, 3, 12, 14]], format="XYXY", canvas_size=(24, 20))
    steps = [v2.ToImage(), v2.RandomCrop(16), v2.RandomHorizontalFlip(1), v2.ToDtype(torch.float32, scale=True)]
    image, boxes = v2.Compose([*steps, v2.Resize(8)])(picture(), boxes)
    return type(image).__name__, type(boxes).__name__, image[:, 0], boxes, type(image + 1).__name__


@SCENARIOS.add
def torchvision_datasets_and_save_image(torch, folder):
    import torchvision
    from PIL import Image

    for name in "ab":
        (folder / name).mkdir()
        picture().save(folder / name / "0.png")
    dataset = torchvision.datasets.ImageFolder(folder, torchvision.transforms.ToTensor())
    images, labels = next(iter(torch.utils.data.DataLoader(dataset, batch_size=2)))
    torchvision.utils.save_image(images, saved := io.BytesIO(), format="png")
    return labels, np.array(Image.open(saved))[5].tolist()


@SCENARIOS.add
def torchvision_resnet18(torch, folder):
    import torchvision

    return torchvision.models.resnet18(num_classes=4).eval()(torch.randn(1, 3, 32, 32))
