"""What `SummaryWriter` writes, as TensorBoard reads it back. Recording this needs tensorboard and Pillow."""

import importlib
import io
import tempfile
from pathlib import Path

import numpy as np


def _read(value):
    from PIL import Image

    if value.HasField("image"):
        pixels = np.array(Image.open(io.BytesIO(value.image.encoded_image_string)))
        return pixels.shape, pixels.tobytes().hex()
    if value.HasField("histo"):
        return [value.histo.min, value.histo.sum_squares, list(value.histo.bucket), list(value.histo.bucket_limit)]
    if value.tag.startswith("_hparams_"):
        from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

        return (
            HParamsPluginData.FromString(value.metadata.plugin_data.content).SerializeToString(deterministic=True).hex()
        )
    return value.SerializeToString().hex()


def events(torch):
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    SummaryWriter = importlib.import_module(f"{torch.__name__}.utils.tensorboard").SummaryWriter
    ramp = torch.arange(36.0) / 32
    with tempfile.TemporaryDirectory() as folder:
        with SummaryWriter(folder) as writer:
            writer.add_scalar("loss", torch.tensor([0.25], requires_grad=True), torch.tensor(3))
            writer.add_scalars("a/b", {"x": 1, "y": 2.5}, 4)
            writer.add_text("note", "naïve")
            writer.add_histogram("default", ramp[20:] + 1)
            writer.add_histogram("coarse", ramp, bins=10, max_bins=5)
            writer.add_image("one", ramp.view(3, 3, 4))
            writer.add_images("grid", ramp.view(9, 1, 2, 2))
            writer.add_audio("sound", ramp[:8] - 0.125, sample_rate=8000)
            writer.add_pr_curve("curve", ramp % 0.25 > 0.1, ramp / 2, num_thresholds=5, weights=np.arange(36))
            writer.add_mesh("mesh", ramp.view(2, 6, 3), faces=torch.ones(2, 1, 3).int(), config_dict={"a": 1})
            writer.add_histogram_raw("counted", 0, 2, 3, 3, 5, [1, 2], [1, 2])
            writer.add_image_with_boxes("boxes", torch.zeros(3, 8, 8), torch.tensor([[1.0, 2, 6, 7]]))
            writer.add_custom_scalars({"c": {"m": ["Margin", ["a", "b", "c"]], "l": ["Multiline", ["a"]]}})
            writer.add_hparams({"lr": 0.1, "name": "x", "on": True}, {"score": 1}, {"name": ["x", "y"]}, "run")
        return {
            f"{path.parent.relative_to(folder)}:{value.tag}": (event.step, _read(value))
            for path in Path(folder).rglob("events.out.*")
            for event in LegacyEventFileLoader(str(path)).Load()
            for value in event.summary.value
        }


def projector(torch):
    from PIL import Image

    SummaryWriter = importlib.import_module(f"{torch.__name__}.utils.tensorboard").SummaryWriter
    images = (torch.arange(54.0) / 64).view(3, 3, 2, 3)
    with tempfile.TemporaryDirectory() as folder:
        with SummaryWriter(folder) as writer:
            writer.add_embedding(torch.eye(3) / 3, [("é", 1), ("b", 2), ("c", 3)], images, 7, "a/b%", ["name", "n"])
            writer.add_embedding(np.eye(2), ["x", "y"])
        files = {str(path.relative_to(folder)): path for path in sorted(Path(folder).rglob("*.*"))}
        return {
            name: np.array(Image.open(path)).tolist() if path.suffix == ".png" else path.read_text("utf-8")
            for name, path in files.items()
            if not name.startswith("events")
        }


SCENARIOS = {"tensorboard": events, "tensorboard_projector": projector}
