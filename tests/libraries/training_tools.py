"""torchmetrics in each of its domains, and Lightning beyond `fit`."""

import importlib

from tests.libraries.scenarios import Scenarios

SCENARIOS = Scenarios()
CLASSES = {"num_classes": 3}
# The class under `torchmetrics`, the kind of input that it takes, and its options.
METRICS = {
    "classification.BinaryPrecisionRecallCurve": ("binary", {}),
    "classification.BinaryROC": ("binary", {"thresholds": 5}),
    "classification.BinaryCalibrationError": ("binary", {"n_bins": 4}),
    "classification.MulticlassAveragePrecision": ("classes", CLASSES),
    "classification.MulticlassCohenKappa": ("classes", CLASSES),
    "classification.MulticlassJaccardIndex": ("classes", CLASSES),
    "classification.MulticlassMatthewsCorrCoef": ("classes", CLASSES),
    "classification.MulticlassRecall": ("classes", CLASSES | {"top_k": 2}),
    "classification.MultilabelRankingLoss": ("labels", {"num_labels": 3}),
    "regression.ExplainedVariance": ("values", {}),
    "regression.KendallRankCorrCoef": ("values", {}),
    "regression.SpearmanCorrCoef": ("values", {}),
    "clustering.AdjustedMutualInfoScore": ("groups", {}),
    "nominal.CramersV": ("groups", CLASSES | {"bias_correction": False}),
    "retrieval.RetrievalNormalizedDCG": ("queries", {}),
    "retrieval.RetrievalMAP": ("queries", {}),
    "image.PeakSignalNoiseRatio": ("images", {"data_range": 1.0}),
    "image.StructuralSimilarityIndexMeasure": ("images", {"data_range": 1.0}),
    "segmentation.DiceScore": ("masks", CLASSES | {"input_format": "index"}),
    "audio.ScaleInvariantSignalDistortionRatio": ("values", {}),
    "audio.SignalDistortionRatio": ("values", {"filter_length": 4}),
    "text.BLEUScore": ("sentences", {"n_gram": 2}),
    "text.CHRFScore": ("sentences", {}),
    "text.Perplexity": ("tokens", {}),
}


def _inputs(torch, kind):
    scores, labels = torch.randn(16, 3), torch.randint(3, (16,))
    return {
        "binary": lambda: (scores[:, 0], labels % 2),
        "classes": lambda: (scores, labels),
        "labels": lambda: (scores, torch.randint(2, (16, 3))),
        "values": lambda: (scores[:, 0], scores[:, 1]),
        "groups": lambda: (labels.flip(0), labels),
        "queries": lambda: (scores[:, 0].sigmoid(), labels == 1, torch.arange(16) // 8),
        "images": lambda: tuple(torch.rand(2, 1, 1, 16, 16)),
        "masks": lambda: tuple(torch.randint(3, (2, 2, 4, 4))),
        "sentences": lambda: (["the cat sat on a mat"], [["the cat sat on the mat"]]),
        "tokens": lambda: (scores[None], labels[None]),
    }[kind]()


@SCENARIOS.each(METRICS)
def torchmetrics(name, torch, folder):
    (domain, title), (kind, options) = name.split("."), METRICS[name]
    metric = getattr(importlib.import_module(f"torchmetrics.{domain}"), title)(**options)
    for _ in range(2):
        metric.update(*_inputs(torch, kind))
    return metric.compute()


@SCENARIOS.add
def torchmetrics_wrappers_and_arithmetic(torch, folder):
    import torchmetrics as m

    error, inputs = m.MeanSquaredError(), _inputs(torch, "values")
    metrics = [m.BootStrapper(error.clone(), 2, sampling_strategy="multinomial"), m.MinMaxMetric(error.clone())]
    mean = m.MeanMetric()
    mean.persistent(True)
    mean(inputs[0], weight=inputs[1].abs())
    return [metric(*inputs) for metric in (*metrics, error**0.5 + 1)], dict(mean.state_dict())


def _regressor(torch):
    import lightning

    class Regressor(lightning.LightningModule):
        def __init__(self, lr=0.1):
            super().__init__()
            self.save_hyperparameters()
            self.linear = torch.nn.Linear(3, 1)

        def forward(self, batch):
            return self.linear(batch)

        def training_step(self, batch):
            self.log("loss", loss := self(batch).square().mean(), on_epoch=True)
            return loss

        def test_step(self, batch):
            self.training_step(batch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=self.hparams.lr)

    return Regressor()


@SCENARIOS.each(["bf16-mixed", "64-true", "profiled", "averaged", "pruned", "compiled"])
def lightning_fits_tests_and_predicts(way, torch, folder):
    import lightning
    from lightning.pytorch import callbacks

    options = {
        "profiled": {"profiler": "pytorch", "deterministic": "warn", "detect_anomaly": True},
        "averaged": {"callbacks": [callbacks.StochasticWeightAveraging(0.05, 1)], "accumulate_grad_batches": 2},
        "pruned": {"callbacks": [callbacks.ModelPruning("l1_unstructured", parameter_names=["weight"], amount=1)]},
        "compiled": {},
    }.get(way, {"precision": way})
    # Uniform draws are PyTorch's to the last bit, which float64's tolerance needs.
    model, loader = _regressor(torch), torch.utils.data.DataLoader(torch.rand(8, 3), 4)
    trainer = lightning.Trainer(max_epochs=2, default_root_dir=folder, enable_progress_bar=False, **options)
    model.example_input_array = torch.ones(4, 3, dtype=torch.float64 if way == "64-true" else None)
    torch.use_deterministic_algorithms(False)
    # PyTorch's tracer fails on `log`, so its eager results are the reference.
    trainer.fit(torch.compile(model) if way == "compiled" and torch.__spec__.name == "tshim" else model, loader)
    trained = dict(trainer.callback_metrics)
    trainer.test(model, loader, verbose=False)
    return trained, dict(trainer.callback_metrics), trainer.predict(model, loader)[0]


@SCENARIOS.add
def lightning_fabric_and_the_rate_finder(torch, folder):
    import lightning
    from lightning.pytorch.tuner import Tuner

    model, loader = _regressor(torch), torch.utils.data.DataLoader(torch.randn(8, 3), 4)
    trainer = lightning.Trainer(default_root_dir=folder, enable_progress_bar=False, max_epochs=4)
    losses = Tuner(trainer).lr_find(model, loader, num_training=4, update_attr=False).results["loss"]
    fabric, linear = lightning.Fabric(), torch.nn.Linear(3, 1)
    wrapped, optimizer = fabric.setup(linear, torch.optim.SGD(linear.parameters(), lr=0.1))
    for batch in fabric.setup_dataloaders(loader):
        fabric.backward(wrapped(batch).square().mean())
        fabric.clip_gradients(wrapped, optimizer, max_norm=0.5)
        optimizer.step()
    fabric.save(folder / "state", {"model": wrapped})
    return torch.tensor(losses), dict(fabric.load(folder / "state")["model"])
