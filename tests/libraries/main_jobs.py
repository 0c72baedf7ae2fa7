"""A package of the census at its main job, in each scenario. `make test-census` replays them all."""

import os
import re

import numpy as np

from tests.libraries.scenarios import Scenarios, picture, sample

SCENARIOS = Scenarios()


def perceptron(torch, inputs=4, outputs=3):
    return torch.nn.Sequential(torch.nn.Linear(inputs, 8), torch.nn.ReLU(), torch.nn.Linear(8, outputs))


def convolutional(torch):
    nn = torch.nn
    first, second = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, stride=2)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3)
    return nn.Sequential(first, nn.BatchNorm2d(8), nn.ReLU(), second, nn.ReLU(), *head)


def descend(optimizer, loss_of, steps=3):
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        losses.append(loss_of())
        losses[-1].backward()
        optimizer.step()
    return losses


def sgd(torch, model, lr=0.05):
    return torch.optim.SGD(model.parameters(), lr=lr)


def single(torch, numbers):
    """Python's and NumPy's numbers that were computed in float32, to be compared at that precision."""
    return torch.tensor(np.asarray(numbers, np.float32))


# Training loops


@SCENARIOS.add
def skorch_fits_and_predicts(torch, folder):
    from skorch import NeuralNetClassifier, callbacks

    x, y = np.random.randn(20, 4).astype(np.float32), np.arange(20) % 3
    extras = [callbacks.Checkpoint(dirname=folder), callbacks.LRScheduler("StepLR", step_size=1)]
    options = {"max_epochs": 3, "batch_size": 8, "lr": 0.2, "iterator_train__shuffle": True, "verbose": 0}
    net = NeuralNetClassifier(perceptron(torch), criterion=torch.nn.CrossEntropyLoss, callbacks=extras, **options)
    net.fit(x, y).load_params(checkpoint=extras[0])
    return single(torch, net.history[:, ("train_loss", "valid_loss")]), single(torch, net.predict_proba(x[:4]))


@SCENARIOS.add
def ignite_trains_and_evaluates(torch, folder):
    from ignite import engine, handlers, metrics

    model, criterion = perceptron(torch), torch.nn.CrossEntropyLoss()
    rows = torch.utils.data.TensorDataset(torch.randn(16, 4), torch.arange(16) % 3)
    loader, optimizer = torch.utils.data.DataLoader(rows, 8, shuffle=True), torch.optim.Adam(model.parameters(), 0.05)
    trainer = engine.create_supervised_trainer(model, optimizer, criterion)
    state = {"model": model, "optimizer": optimizer, "trainer": trainer}
    saver = handlers.Checkpoint(state, str(folder))
    trainer.add_event_handler(engine.Events.EPOCH_COMPLETED(once=1), saver)
    last = trainer.run(loader, max_epochs=2).output
    handlers.Checkpoint.load_objects(state, saver.last_checkpoint)
    scores = {"loss": metrics.Loss(criterion), "f1": metrics.Fbeta(1), "confusion": metrics.ConfusionMatrix(3)}
    found = engine.create_supervised_evaluator(model, scores).run(loader).metrics
    return single(torch, [last, found["loss"], found["f1"]]), found["confusion"]


@SCENARIOS.add
def fastai_fits_one_cycle(torch, folder):
    from fastai.vision import all as vision

    for index in range(12):
        picture().rotate(30 * index).save(folder / f"{'ab'[index % 2]}{index}.png")
    options = {"item_tfms": vision.Resize(16), "batch_tfms": vision.aug_transforms(), "bs": 4, "num_workers": 0}
    files = sorted(folder.glob("*.png"))
    loaders = vision.ImageDataLoaders.from_lists(folder, files, [file.name[0] for file in files], 1 / 3, 0, **options)
    model = convolutional(torch)
    model[-1] = torch.nn.Linear(8, 2)
    learner = vision.Learner(loaders, model, metrics=vision.accuracy)
    with learner.no_bar(), learner.no_logging():
        learner.fit_one_cycle(2, 1e-3)
        return single(torch, [row[0] for row in learner.recorder.values]), learner.predict(files[0])[2]


@SCENARIOS.add
def opacus_trains_privately(torch, folder):
    from opacus import PrivacyEngine

    rows, results = torch.utils.data.TensorDataset(torch.randn(12, 4), torch.arange(12) % 3), []
    for mode in ("hooks", "functorch", "ghost"):
        model, engine = perceptron(torch), PrivacyEngine(accountant="rdp")
        parts = {"optimizer": sgd(torch, model), "data_loader": torch.utils.data.DataLoader(rows, 6)}
        options = {"noise_multiplier": 1.0, "max_grad_norm": 0.5, "grad_sample_mode": mode}
        private, optimizer, *criterion, loader = engine.make_private(module=model, **parts, **options)
        for x, y in loader:
            optimizer.zero_grad()
            (criterion or [torch.nn.CrossEntropyLoss()])[0](private(x), y).backward()
            optimizer.step()
        results.append((model[0].weight, float(engine.get_epsilon(1e-5))))
    return results


@SCENARIOS.add
def tabnet_classifies_rows(torch, folder):
    from pytorch_tabnet.tab_model import TabNetClassifier

    x, y = np.random.randn(8, 4).astype(np.float32), np.arange(8) % 2
    model = TabNetClassifier(n_steps=1, n_shared=1, n_independent=1, optimizer_fn=torch.optim.SGD, verbose=0)
    model.fit(x, y, max_epochs=2, batch_size=8, virtual_batch_size=8)
    return [single(torch, each) for each in (model.history["loss"], model.predict_proba(x), model.feature_importances_)]


@SCENARIOS.add
def torchdata_resumes_a_loader(torch, folder):
    from torchdata.stateful_dataloader import StatefulDataLoader

    results = []
    for workers in (0, 1):
        first, second = (StatefulDataLoader(torch.arange(8), 2, shuffle=True, num_workers=workers) for _ in range(2))
        batch = next(iter(first))
        second.load_state_dict(first.state_dict())
        results.append([batch, *second])
    return results


@SCENARIOS.add
def schedulefree_optimizes(torch, folder):
    from schedulefree import AdamWScheduleFree

    model, x = perceptron(torch), torch.randn(6, 4)
    optimizer = AdamWScheduleFree(model.parameters(), 0.05, warmup_steps=2, weight_decay=0.1)
    optimizer.train()
    losses = descend(optimizer, lambda: model(x).square().mean())
    optimizer.eval()
    return losses, model(x)


@SCENARIOS.add
def fairscale_checkpoints_activations(torch, folder):
    from fairscale.nn import FlattenParamsWrapper, checkpoint_wrapper

    layers = perceptron(torch).insert(1, torch.nn.BatchNorm1d(8)).insert(2, torch.nn.Dropout())
    model, x = FlattenParamsWrapper(checkpoint_wrapper(layers)), torch.randn(6, 4)
    return descend(sgd(torch, model), lambda: model(x).square().mean()), model.state_dict()


# Looking into models, and making them smaller


@SCENARIOS.add
def captum_attributes(torch, folder):
    from captum import attr

    model, x = perceptron(torch).eval(), torch.randn(2, 4)
    plain = [attr.IntegratedGradients, attr.DeepLift, attr.GuidedBackprop, attr.LRP, attr.FeatureAblation]
    results = [method(model).attribute(x.clone().requires_grad_(), target=1) for method in plain]
    results.append(attr.LayerConductance(model, model[0]).attribute(x, target=1))
    results.append(attr.NoiseTunnel(attr.Saliency(model)).attribute(x, target=1, nt_samples=3))
    return [*results, attr.ShapleyValueSampling(model).attribute(x, target=1, n_samples=2)]


@SCENARIOS.add
def grad_cam_draws_heat_maps(torch, folder):
    from pytorch_grad_cam import GradCAM, GradCAMPlusPlus, GuidedBackpropReLUModel

    model, x, maps = convolutional(torch), torch.randn(1, 3, 8, 8), []
    for method in (GradCAM, GradCAMPlusPlus):
        with method(model, [model[2]]) as cam:
            maps.append(cam(x, None))
    return [sample(single(torch, each)) for each in (*maps, GuidedBackpropReLUModel(model, "cpu")(x))]


@SCENARIOS.add
def torchviz_draws_the_graph(torch, folder):
    from torchviz import make_dot

    model = convolutional(torch)
    graph = make_dot(model(torch.randn(1, 3, 8, 8)).sum(), dict(model.named_parameters()))
    return re.findall(r'label="?([\w.]+)', graph.source), graph.source.count("->")


@SCENARIOS.add
def ptflops_counts_operations(torch, folder):
    from ptflops import get_model_complexity_info

    model, options = convolutional(torch), {"as_strings": False, "print_per_layer_stat": False}
    return [get_model_complexity_info(model, (3, 8, 8), backend=way, **options) for way in ("pytorch", "aten")]


@SCENARIOS.add
def torchinfo_summarizes(torch, folder):
    from torchinfo import summary

    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    cases = (convolutional(torch), (2, 3, 8, 8)), (layer, (2, 5, 8)), (torch.nn.LSTM(4, 6), (5, 2, 4))
    return [str(summary(model, size, verbose=0)).splitlines() for model, size in cases]


@SCENARIOS.add
def fvcore_counts_flops(torch, folder):
    from fvcore.nn import ActivationCountAnalysis, FlopCountAnalysis

    model, x = convolutional(torch).eval(), torch.randn(1, 3, 8, 8)
    counts = FlopCountAnalysis(model, x).by_operator(), FlopCountAnalysis(model, x).by_module()
    return [{key: int(value) for key, value in each.items()} for each in counts], int(
        ActivationCountAnalysis(model, x).total()
    )


@SCENARIOS.add
def torch_pruning_removes_channels(torch, folder):
    import torch_pruning as pruning

    model, x = convolutional(torch).eval(), torch.randn(1, 3, 8, 8)
    importance = pruning.importance.GroupMagnitudeImportance()
    pruning.pruner.BasePruner(model, x, importance, pruning_ratio=0.5, ignored_layers=[model[-1]]).step()
    return [list(each.shape) for each in model.parameters()], model(x)


@SCENARIOS.add
def brevitas_trains_quantized(torch, folder):
    from brevitas import nn

    layers = nn.QuantLinear(4, 8, weight_bit_width=4), nn.QuantReLU(bit_width=4), nn.QuantLinear(8, 3)
    model, x = torch.nn.Sequential(nn.QuantIdentity(), *layers), torch.randn(6, 4)
    losses = descend(sgd(torch, model), lambda: torch.nn.functional.cross_entropy(model(x), torch.arange(6) % 3))
    return losses, model.eval()(x), layers[0].quant_weight().int()


@SCENARIOS.add
def brevitas_quantizes_a_graph(torch, folder):
    from brevitas.graph.calibrate import calibration_mode
    from brevitas.graph.quantize import preprocess_for_quantize, quantize

    model, x = quantize(preprocess_for_quantize(convolutional(torch).eval())), torch.randn(1, 3, 8, 8)
    with torch.no_grad(), calibration_mode(model):
        model(x)
    result = model.eval()(x)
    return getattr(result, "value", result)


@SCENARIOS.add
def quanto_quantizes_and_freezes(torch, folder):
    from optimum import quanto

    model, x = perceptron(torch), torch.randn(6, 4)
    quanto.quantize(model, weights=quanto.qint8, activations=quanto.qint8)
    with torch.no_grad():
        with quanto.Calibration():
            model(x)
        quanto.freeze(model)
        return model(x).dequantize(), model.state_dict()["0.weight._data"]


# Images, text and sound


@SCENARIOS.add
def monai_segments_volumes(torch, folder):
    from monai import data, inferers, losses, metrics, networks, transforms

    keys, volume = ("image", "label"), np.random.randn(1, 8, 8, 8).astype(np.float32)
    affine = transforms.RandAffined(keys, prob=1, rotate_range=0.3)
    steps = [transforms.ScaleIntensityd("image"), transforms.RandFlipd(keys, 1), affine]
    augment = transforms.Compose(steps).set_random_state(0)
    rows = data.Dataset([{"image": volume, "label": np.float32(volume > 0)}] * 2, augment)
    batch, model = next(iter(data.DataLoader(rows, batch_size=2))), networks.nets.UNet(3, 1, 1, (2, 4), (2,))
    dice = descend(sgd(torch, model), lambda: losses.DiceLoss(sigmoid=True)(model(batch["image"]), batch["label"]), 2)
    with torch.no_grad():
        found = inferers.sliding_window_inference(batch["image"], (8, 8, 4), 2, model.eval(), mode="gaussian")
    score = metrics.DiceMetric()(found > 0, batch["label"] > 0.5)
    return dice, sample(found.as_tensor()), type(found).__name__, score, batch["image"].affine.float()


@SCENARIOS.add
def segmentation_models_trains_a_unet(torch, folder):
    import segmentation_models_pytorch as smp

    model = smp.Unet("resnet18", encoder_depth=2, encoder_weights=None, decoder_channels=(8, 4), classes=3)
    x, y = torch.randn(2, 3, 16, 16), torch.randint(3, (2, 16, 16))
    criteria = smp.losses.DiceLoss("multiclass"), smp.losses.FocalLoss("multiclass")
    losses = descend(sgd(torch, model), lambda: sum(criterion(model(x), y) for criterion in criteria), 2)
    logits = model.predict(x)
    counts = smp.metrics.get_stats(logits.argmax(1), y, "multiclass", num_classes=3)
    return losses, sample(logits), smp.metrics.iou_score(*counts, reduction="micro")


@SCENARIOS.add
def ultralytics_trains_and_detects(torch, folder):
    os.environ.update(
        YOLO_OFFLINE="1", YOLO_CONFIG_DIR=str(folder)
    )  # or its import looks up hosts, and writes settings
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.tasks import DetectionModel
    from ultralytics.utils.nms import TorchNMS
    from ultralytics.utils.ops import xywh2xyxy

    backbone = [[-1, 1, "Conv", [8, 3, 2]], [-1, 1, "Conv", [8, 3, 2]], [-1, 1, "C2f", [8]], [-1, 1, "SPPF", [8]]]
    model = DetectionModel({"nc": 2, "backbone": backbone, "head": [[[3], 1, "Detect", ["nc"]]]}, verbose=False)
    model.args, boxes = get_cfg(), torch.tensor([[0.5, 0.5, 0.6, 0.4], [0.4, 0.6, 0.5, 0.7]])
    batch = {"img": torch.rand(2, 3, 32, 32), "batch_idx": torch.arange(2.0), "cls": torch.eye(2, 1), "bboxes": boxes}
    losses = descend(sgd(torch, model, 0.01), lambda: model(batch)[0].sum(), 2)
    with torch.no_grad():
        found = model.eval().fuse(verbose=False)(batch["img"])[0]
    return losses, sample(found), TorchNMS.nms(xywh2xyxy(found[0, :4].T), torch.rand(64), 0.45)


@SCENARIOS.add
def open_clip_trains_contrastively(torch, folder):
    import open_clip

    vision = {"layers": 1, "width": 16, "head_width": 8, "patch_size": 8, "image_size": 16}
    model = open_clip.CLIP(8, vision, {"context_length": 6, "width": 16, "heads": 2, "layers": 1})
    prepare = open_clip.image_transform(16, is_train=True)
    images, texts = torch.stack([prepare(picture()), prepare(picture())]), open_clip.tokenize(["a cat", "two dogs"], 6)
    losses = descend(sgd(torch, model, 1e-3), lambda: open_clip.ClipLoss()(*model(images, texts)), 2)
    return losses, model.eval().get_logits(images, texts)[0]


@SCENARIOS.add
def metric_learning_mines_and_embeds(torch, folder):
    from pytorch_metric_learning import losses, miners

    model, x, y = perceptron(torch), torch.randn(9, 4), torch.arange(9) % 3
    pairs = miners.MultiSimilarityMiner()(model(x), y)
    criteria = losses.TripletMarginLoss(), losses.NTXentLoss(), losses.ArcFaceLoss(3, 3), losses.SupConLoss()
    values = [criterion(model(x), y, pairs) for criterion in criteria]
    return pairs, values, torch.autograd.grad(sum(values), model[0].weight)


@SCENARIOS.add
def x_transformers_trains_and_generates(torch, folder):
    from x_transformers import AutoregressiveWrapper, Decoder, TransformerWrapper

    layers = Decoder(dim=16, depth=1, heads=2, rotary_pos_emb=True, ff_glu=True, use_rmsnorm=True, attn_flash=True)
    model = AutoregressiveWrapper(TransformerWrapper(num_tokens=32, max_seq_len=8, attn_layers=layers))
    tokens = torch.randint(32, (2, 6))
    return descend(sgd(torch, model), lambda: model(tokens), 2), model.generate(tokens[:, :2], 2)


@SCENARIOS.add
def vector_quantize_learns_codebooks(torch, folder):
    from vector_quantize_pytorch import FSQ, ResidualVQ

    model, x = ResidualVQ(dim=4, num_quantizers=2, codebook_size=6), torch.randn(2, 8, 4, requires_grad=True)
    quantized, codes, losses = [model(x) for _ in range(2)][-1]
    (quantized.square().sum() + losses.sum()).backward()
    return codes, losses, model.codebooks, x.grad[0], FSQ([5, 4, 3, 3])(x)[1]


@SCENARIOS.add
def torchcrf_scores_and_decodes(torch, folder):
    from torchcrf import CRF

    model, emissions, tags = CRF(4, batch_first=True), torch.randn(2, 5, 4), torch.randint(4, (2, 5))
    mask = torch.arange(5) < torch.tensor([[5], [3]])
    return descend(sgd(torch, model), lambda: -model(emissions, tags, mask)), model.decode(emissions, mask)


@SCENARIOS.add
def whisper_decodes_speech(torch, folder):
    import whisper

    model = whisper.Whisper(whisper.ModelDimensions(80, 10, 16, 2, 1, 51865, 16, 16, 2, 1)).eval()
    torch.nn.init.normal_(model.decoder.positional_embedding)  # whisper leaves it uninitialised
    mel, options = whisper.log_mel_spectrogram(torch.randn(3200)), {"fp16": False, "sample_len": 3}
    results = [whisper.decode(model, mel, whisper.DecodingOptions(beam_size=size, **options)) for size in (None, 2)]
    return sample(mel), [(each.language, each.tokens, single(torch, each.avg_logprob)) for each in results]


@SCENARIOS.add
def silero_vad_hears_voices(torch, folder):
    from silero_vad import load_silero_vad

    model, time = load_silero_vad(), torch.arange(1536) / 16000  # TorchScript with trained weights, in the package
    voice = sum(torch.sin(900 * harmonic * time) / harmonic for harmonic in range(1, 6)) / 4
    return [model(chunk, 16000) for chunk in (voice + torch.randn(1536) / 50).split(512)]


@SCENARIOS.add
def julius_resamples_and_filters(torch, folder):
    import julius

    x = torch.randn(2, 64)
    filtered = julius.lowpass_filter(x, 0.2, fft=True), julius.split_bands(x, 100, 3)
    return [sample(each) for each in (julius.resample_frac(x, 4, 3), *filtered)]


@SCENARIOS.add
def piq_scores_images(torch, folder):
    import piq

    x = torch.rand(1, 3, 16, 16, requires_grad=True)
    y = (x.detach() + torch.randn_like(x) / 10).clamp(0, 1)
    scores = [score(x, y) for score in (piq.psnr, piq.ssim, piq.gmsd, piq.haarpsi)]
    return scores, sample(torch.autograd.grad(scores[1], x)[0])


# Reinforcement learning


@SCENARIOS.add
def stable_baselines_learns_cartpole(torch, folder):
    from stable_baselines3 import PPO, SAC

    options = {"policy_kwargs": {"net_arch": [8]}, "seed": 0, "batch_size": 8}
    PPO("MlpPolicy", "CartPole-v1", n_steps=16, n_epochs=2, **options).learn(32).save(folder / "ppo")
    ppo = PPO.load(folder / "ppo")
    sac = SAC("MlpPolicy", "Pendulum-v1", learning_starts=8, buffer_size=16, **options).learn(11)
    return ppo.policy.action_net.weight, sac.actor.mu.weight, single(torch, sac.predict(np.ones(3))[0])


@SCENARIOS.add
def torchrl_collects_and_optimizes(torch, folder):
    from tensordict.nn import NormalParamExtractor, TensorDictModule
    from torchrl import collectors, data, envs, modules, objectives

    env = envs.TransformedEnv(envs.GymEnv("Pendulum-v1"), envs.StepCounter(5))
    env.set_seed(0)
    network = TensorDictModule(perceptron(torch, 3, 2).append(NormalParamExtractor()), "observation", ["loc", "scale"])
    options = {"distribution_class": modules.TanhNormal, "return_log_prob": True}
    actor = modules.ProbabilisticActor(network, ["loc", "scale"], spec=env.action_spec, **options)
    critic = modules.ValueOperator(perceptron(torch, 3, 1))
    (batch,) = collectors.Collector(env, actor, frames_per_batch=8, total_frames=8)
    with torch.no_grad():
        objectives.value.GAE(gamma=0.9, lmbda=0.9, value_network=critic)(batch)
    buffer, ppo = (
        data.ReplayBuffer(storage=data.LazyTensorStorage(8), batch_size=4),
        objectives.ClipPPOLoss(actor, critic),
    )
    buffer.extend(batch)
    losses = descend(
        sgd(torch, ppo), lambda: sum(ppo(buffer.sample()).select("loss_objective", "loss_critic").values())
    )
    return batch["action"], batch["advantage"], losses


# Probability, geometry and dynamics


@SCENARIOS.add
def gpytorch_regresses(torch, folder):
    import gpytorch

    class Process(gpytorch.models.ExactGP):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.mean, self.kernel = gpytorch.means.ConstantMean(), gpytorch.kernels.MaternKernel()

        def forward(self, x):
            return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))

    x, likelihood = torch.linspace(0, 3, 10), gpytorch.likelihoods.GaussianLikelihood()
    model = Process(x, x.sin(), likelihood)
    evidence = gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model)
    losses = descend(torch.optim.Adam(model.parameters(), 0.1), lambda: -evidence(model(x), x.sin()))
    with torch.no_grad(), gpytorch.settings.fast_pred_var():
        predicted = likelihood(model.eval()(torch.rand(3)))
        return losses, predicted.mean, predicted.variance, predicted.sample()


@SCENARIOS.add
def botorch_proposes_a_point(torch, folder):
    from botorch import acquisition, fit, models, optim
    from gpytorch.mlls import ExactMarginalLogLikelihood

    x = torch.rand(6, 2, dtype=torch.float64)
    y = -(x - 0.4).square().sum(1, keepdim=True)
    model, bounds = models.SingleTaskGP(x, y), torch.tensor([[0, 0], [1, 1]], dtype=torch.float64)
    fit.fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    improvement = acquisition.LogExpectedImprovement(model, y.max())
    point, value = optim.optimize_acqf(improvement, bounds, q=1, num_restarts=1, raw_samples=8)
    # L-BFGS-B stops at its own tolerance, which is far above float64's.
    return model.covar_module.lengthscale.float(), point.float(), value.float()


@SCENARIOS.add
def pomegranate_fits_mixtures_and_chains(torch, folder):
    from pomegranate import distributions, gmm, hmm

    x = torch.randn(16, 2) + torch.arange(16)[:, None] // 8 * 3
    mixture = gmm.GeneralMixtureModel([distributions.Normal() for _ in range(2)], max_iter=2, random_state=0).fit(x)
    chain = hmm.DenseHMM(list(mixture.distributions), max_iter=2)
    return mixture.predict_proba(x), chain.fit(x.view(4, 4, 2)).predict(x.view(4, 4, 2)), chain.edges.exp()


@SCENARIOS.add
def tensorly_decomposes(torch, folder):
    import tensorly
    from tensorly import decomposition

    with tensorly.backend_context("pytorch"):
        x = torch.randn(4, 4, 4)
        cp, tucker = decomposition.parafac(x, 2, n_iter_max=3), decomposition.tucker(x, [2, 2, 2], n_iter_max=3)
        return cp.factors, tucker.core, sample(tensorly.tucker_to_tensor(tucker))


@SCENARIOS.add
def zuko_fits_a_flow(torch, folder):
    import zuko

    flow, x, context = zuko.flows.NSF(2, 1, transforms=1, hidden_features=[8]), torch.randn(6, 2), torch.randn(1)
    return descend(sgd(torch, flow), lambda: -flow(context).log_prob(x).mean(), 2), flow(context).sample((6,))


@SCENARIOS.add
def torchsde_integrates_with_adjoints(torch, folder):
    import torchsde

    class Equation(torch.nn.Linear):
        noise_type, sde_type = "diagonal", "stratonovich"

        def f(self, t, y):
            return self(y).tanh()

        def g(self, t, y):
            return 0.3 * y.cos()

    equation, start, times, results = Equation(2, 2), torch.randn(3, 2), torch.tensor([0, 0.5, 1]), []
    for solve in (torchsde.sdeint, torchsde.sdeint_adjoint):
        path = solve(equation, start, times, torchsde.BrownianInterval(0, 1, (3, 2), entropy=1), dt=0.25)
        results.append((path, torch.autograd.grad(path.square().sum(), equation.weight)))
    return results


@SCENARIOS.add
def e3nn_convolves_equivariantly(torch, folder):
    from e3nn import o3

    product, positions = o3.FullyConnectedTensorProduct("1x0e + 1x1o", "1x0e + 1x1o", "2x0e + 1x1o"), torch.randn(3, 3)
    features, linear = torch.randn(3, 4), o3.Linear(product.irreps_out, "1x0e + 1x1o")
    harmonics = o3.spherical_harmonics([0, 1], positions.requires_grad_(), normalize=True)
    result = linear(product(features, harmonics))
    gradients = torch.autograd.grad(result.square().sum(), (positions, product.weight))
    return result, gradients, linear.irreps_out.D_from_matrix(o3.rand_matrix())


@SCENARIOS.add
def geoopt_optimizes_on_manifolds(torch, folder):
    import geoopt

    ball, stiefel = geoopt.PoincareBall(), geoopt.Stiefel()
    point, frame = geoopt.ManifoldParameter(ball.random(2, 3)), geoopt.ManifoldParameter(stiefel.random(3, 2))
    optimizer, target = geoopt.optim.RiemannianAdam([point, frame], 0.05), ball.random(2, 2)
    return descend(optimizer, lambda: ball.dist(point @ frame, target).sum(), 2), point, frame


@SCENARIOS.add
def snntorch_trains_spiking_neurons(torch, folder):
    import snntorch
    from snntorch import functional, spikegen, surrogate, utils

    neurons = snntorch.Leaky(0.9, 0.3, surrogate.fast_sigmoid(), init_hidden=True, learn_beta=True)
    model, spikes = torch.nn.Sequential(torch.nn.Linear(4, 3), neurons), spikegen.rate(torch.rand(3, 4), num_steps=5)

    def loss():
        utils.reset(model)
        return functional.ce_rate_loss()(torch.stack([model(step) for step in spikes]), torch.arange(3))

    return descend(sgd(torch, model), loss), model[0].weight, neurons.beta
