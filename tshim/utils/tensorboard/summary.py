"""Values as TensorBoard's `Summary` messages."""

import io
import wave
from collections.abc import Mapping
from typing import Any

import numpy as np
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary, SummaryMetadata
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2
from tensorboard.util.tensor_util import make_tensor_proto

from tshim import Tensor, bfloat16

Array = np.ndarray[Any, Any]
_GRID_COLUMNS = 8


def as_array(value: Any) -> Array:
    if isinstance(value, Tensor):
        return (value.float() if value.dtype is bfloat16 else value).clone().numpy(force=True)
    return np.asarray(value)


def _one(tag: str, **fields: Any) -> Summary:
    return Summary(value=[Summary.Value(tag=tag, **fields)])


def _for_plugin(plugin: str) -> SummaryMetadata:
    return SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name=plugin))


def scalar(name: str, tensor: Any, new_style: bool = False, double_precision: bool = False) -> Summary:
    """One number."""
    values = as_array(tensor)
    if values.size != 1:
        raise AssertionError(f"Tensor should contain one element (0 dimensions), and {name!r} has {values.size}")
    if not new_style:
        return _one(name, simple_value=float(values.item()))
    number = values.reshape(()).astype(np.float64 if double_precision else np.float32)
    return _one(name, tensor=make_tensor_proto(number), metadata=_for_plugin("scalars"))


def text(tag: str, text: str) -> Summary:
    """A piece of Markdown."""
    return _one(f"{tag}/text_summary", tensor=make_tensor_proto([text.encode()]), metadata=_for_plugin("text"))


def histogram(name: str, values: Any, bins: Any, max_bins: int | None = None) -> Summary:
    """The counts from the first bin that is not empty to the last, merged until there are about `max_bins`."""
    values = as_array(values).astype(np.float64).ravel()
    if values.size == 0:
        raise ValueError("The input has no element.")
    counts, edges = np.histogram(values, bins)
    if max_bins is not None and len(counts) > max_bins:
        starts = np.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = np.add.reduceat(counts, starts), np.append(edges[starts], edges[-1])
    used = np.flatnonzero(counts)
    if used.size == 0:
        raise ValueError(f"The histogram is empty: no value of {name!r} is finite and within the bins.")
    # The format has only right edges, so an empty bucket in front gives the first left edge.
    buckets = {"bucket": [0, *counts[used[0] : used[-1] + 1]], "bucket_limit": edges[used[0] : used[-1] + 2]}
    moments = {"num": values.size, "sum": values.sum(), "sum_squares": values @ values}
    return _one(name, histo=HistogramProto(min=values.min(), max=values.max(), **moments, **buckets))


def _tiled(values: Array, dataformats: str) -> Array:
    """One image as HWC, with a batch laid out in rows, and grey as RGB."""
    axes = dataformats.upper()
    if len(axes) != values.ndim or len(set(axes)) != len(axes) or not set("HW") <= set(axes) <= set("NHWC"):
        raise AssertionError(f"the image's shape {values.shape} does not fit dataformats={dataformats!r}")
    absent = [axis for axis in "NHWC" if axis not in axes]
    batch = values.reshape(values.shape + (1,) * len(absent)).transpose([[*axes, *absent].index(a) for a in "NHWC"])
    count, height, width, channels = batch.shape
    columns = min(count, _GRID_COLUMNS)
    batch = np.pad(batch, [(0, -count % columns), (0, 0), (0, 0), (0, 0)])
    grid = batch.reshape(-1, columns, height, width, channels).swapaxes(1, 2).reshape(-1, columns * width, channels)
    return grid.repeat(3, axis=2) if channels == 1 else grid


def image(tag: str, tensor: Any, dataformats: str = "NCHW") -> Summary:
    """A PNG, from uint8 values or from others between 0 and 1. It needs Pillow."""
    from PIL import Image

    pixels = _tiled(as_array(tensor), dataformats)
    if pixels.dtype != np.uint8:
        pixels = (pixels.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(encoded := io.BytesIO(), format="PNG")
    size = dict(zip(("height", "width", "colorspace"), pixels.shape, strict=True))
    return _one(tag, image=Summary.Image(**size, encoded_image_string=encoded.getvalue()))


def audio(tag: str, tensor: Any, sample_rate: int = 44100) -> Summary:
    """A mono WAV, from samples between -1 and 1."""
    samples = as_array(tensor).squeeze()
    if samples.ndim != 1:
        raise AssertionError(f"audio must have one dimension, not the shape {samples.shape}")
    with wave.open(encoded := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, sample_rate, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    facts = {"sample_rate": sample_rate, "num_channels": 1, "length_frames": len(samples), "content_type": "audio/wav"}
    return _one(tag, audio=Summary.Audio(**facts, encoded_audio_string=encoded.getvalue()))


def hparams(
    hparam_dict: Any = None, metric_dict: Any = None, hparam_domain_discrete: Mapping[str, list[Any]] | None = None
) -> tuple[Summary, Summary, Summary]:
    """The three messages of one run: the experiment's columns, its start with the values, and its end."""
    if not (isinstance(hparam_dict, dict) and isinstance(metric_dict, dict)):
        raise TypeError("hparam_dict and metric_dict should be dictionary.")
    experiment, start = api_pb2.Experiment(), plugin_data_pb2.SessionStartInfo()
    for name, value in hparam_dict.items():
        if value is None:
            continue
        value = value.item() if isinstance(value, (Tensor, np.generic)) else value
        if not isinstance(value, (int, float, str)):
            raise ValueError(f"the value of {name!r} should be one of int, float, str, bool, or torch.Tensor")
        if isinstance(value, str):
            start.hparams[name].string_value, kind = value, api_pb2.DATA_TYPE_STRING
        else:  # PyTorch logs a bool as a number too
            start.hparams[name].number_value, kind = float(value), api_pb2.DATA_TYPE_FLOAT64
        column = experiment.hparam_infos.add(name=name, type=kind)
        if name in (hparam_domain_discrete or {}):
            column.domain_discrete.extend((hparam_domain_discrete or {})[name])
    for name in metric_dict:
        experiment.metric_infos.add(name=api_pb2.MetricName(tag=name))

    def message(tag: str, **part: Any) -> Summary:
        return _one(tag, metadata=metadata.create_summary_metadata(plugin_data_pb2.HParamsPluginData(**part)))

    end = plugin_data_pb2.SessionEndInfo(status=api_pb2.STATUS_SUCCESS)
    return (
        message(metadata.EXPERIMENT_TAG, experiment=experiment),
        message(metadata.SESSION_START_INFO_TAG, session_start_info=start),
        message(metadata.SESSION_END_INFO_TAG, session_end_info=end),
    )
