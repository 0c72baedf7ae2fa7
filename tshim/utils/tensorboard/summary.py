"""Values as TensorBoard's `Summary` messages."""

import io
import json
import math
import wave
from collections.abc import Mapping
from typing import Any

import numpy as np
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary, SummaryMetadata
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2
from tensorboard.plugins.mesh.plugin_data_pb2 import MeshPluginData
from tensorboard.plugins.pr_curve.plugin_data_pb2 import PrCurvePluginData
from tensorboard.util.tensor_util import make_tensor_proto

from tshim import Tensor, bfloat16

Array = np.ndarray[Any, Any]
_GRID_COLUMNS = 8
_MOST_THRESHOLDS = 127


def as_array(value: Any) -> Array:
    if isinstance(value, Tensor):
        return (value.float() if value.dtype is bfloat16 else value).clone().numpy(force=True)
    return np.asarray(value)


def _one(tag: str, **fields: Any) -> Summary:
    return Summary(value=[Summary.Value(tag=tag, **fields)])


def _for_plugin(plugin: str, content: bytes = b"") -> SummaryMetadata:
    return SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name=plugin, content=content))


def _floats(values: Array) -> Any:
    """TensorBoard's mesh and curve plugins read a tensor's numbers one by one, and not as bytes."""
    message = make_tensor_proto(np.float32(0), shape=values.shape)
    message.float_val[:] = values.ravel().tolist()
    return message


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


def histogram_raw(
    name: str, min: Any, max: Any, num: Any, sum: Any, sum_squares: Any, bucket_limits: Any, bucket_counts: Any
) -> Summary:
    """A histogram that is already counted, with the right edge of each bucket."""
    if len(bucket_limits) != len(bucket_counts):
        raise ValueError(f"there are {len(bucket_limits)} bucket_limits for {len(bucket_counts)} bucket_counts")
    moments = {"min": min, "max": max, "num": num, "sum": sum, "sum_squares": sum_squares}
    fields = moments | {"bucket_limit": bucket_limits, "bucket": bucket_counts}
    return _one(name, histo=HistogramProto(**{key: as_array(value).tolist() for key, value in fields.items()}))


def tensor_proto(tag: str, tensor: Any) -> Summary:
    """A whole tensor."""
    return _one(tag, tensor=make_tensor_proto(as_array(tensor)), metadata=_for_plugin("tensor"))


def pr_curve_raw(
    tag: str, tp: Any, fp: Any, tn: Any, fn: Any, precision: Any, recall: Any, num_thresholds: int = 127
) -> Summary:
    """A precision-recall curve, from its six values at each threshold."""
    rows = np.stack([as_array(row) for row in (tp, fp, tn, fn, precision, recall)])
    content = PrCurvePluginData(num_thresholds=min(num_thresholds, _MOST_THRESHOLDS)).SerializeToString()
    return _one(tag, tensor=_floats(rows), metadata=_for_plugin("pr_curves", content))


def pr_curve(tag: str, labels: Any, predictions: Any, num_thresholds: int = 127, weights: Any = None) -> Summary:
    """A precision-recall curve, from labels of 0 or 1 and probabilities."""
    count, labels = min(num_thresholds, _MOST_THRESHOLDS), as_array(labels).astype(np.float64)
    levels, weights = np.floor(as_array(predictions) * (count - 1)), 1.0 if weights is None else as_array(weights)
    tp, fp = (
        np.histogram(levels, count, (0, count - 1), weights=share * weights)[0][::-1].cumsum()[::-1]
        for share in (labels, 1 - labels)
    )
    precision, recall = tp / np.maximum(tp + fp, 1e-7), tp / max(tp[0], 1e-7)
    return pr_curve_raw(tag, tp, fp, fp[0] - fp, tp[0] - tp, precision, recall, count)


def mesh(tag: str, vertices: Any, colors: Any, faces: Any, config_dict: Any) -> Summary:
    """A batch of point clouds or meshes. Each part has the shape (batch, count, 3)."""
    given = {MeshPluginData.VERTEX: vertices, MeshPluginData.FACE: faces, MeshPluginData.COLOR: colors}
    parts = {kind: as_array(part) for kind, part in given.items() if part is not None}
    shared = {"json_config": json.dumps(config_dict or {}, sort_keys=True), "components": sum(1 << k for k in parts)}
    made = Summary()
    for kind, part in parts.items():
        if part.ndim != 3:
            raise ValueError(f"each part of a mesh must have three dimensions, not the shape {part.shape}")
        content = MeshPluginData(name=tag, content_type=kind, shape=part.shape, **shared).SerializeToString()
        name = f"{tag}_{MeshPluginData.ContentType.Name(kind)}"
        made.value.add(tag=name, tensor=_floats(part), metadata=_for_plugin("mesh", content))
    return made


def custom_scalars(layout: Mapping[str, Mapping[str, Any]]) -> Summary:
    """Charts of several scalars, as `{category: {title: (kind, tags)}}`. The kind is "Multiline" or "Margin"."""
    made = Layout()
    for name, charts in layout.items():
        category = made.category.add(title=name)
        for title, (kind, tags) in charts.items():
            if kind != "Margin":
                category.chart.add(title=title, multiline={"tag": tags})
            elif len(tags) == 3:
                category.chart.add(title=title).margin.series.add(value=tags[0], lower=tags[1], upper=tags[2])
            else:
                raise AssertionError(f"a margin chart takes the tags of a value and its two bounds, not {tags}")
    content = make_tensor_proto(made.SerializeToString())
    return _one("custom_scalars__config__", tensor=content, metadata=_for_plugin("custom_scalars"))


def tiled(values: Array, dataformats: str, columns: int = _GRID_COLUMNS) -> Array:
    """One image as HWC, with a batch laid out in rows, and grey as RGB."""
    axes = dataformats.upper()
    if len(axes) != values.ndim or len(set(axes)) != len(axes) or not set("HW") <= set(axes) <= set("NHWC"):
        raise AssertionError(f"the image's shape {values.shape} does not fit dataformats={dataformats!r}")
    absent = [axis for axis in "NHWC" if axis not in axes]
    batch = values.reshape(values.shape + (1,) * len(absent)).transpose([[*axes, *absent].index(a) for a in "NHWC"])
    count, height, width, channels = batch.shape
    columns = min(count, columns)
    batch = np.pad(batch, [(0, -count % columns), (0, 0), (0, 0), (0, 0)])
    grid = batch.reshape(-1, columns, height, width, channels).swapaxes(1, 2).reshape(-1, columns * width, channels)
    return grid.repeat(3, axis=2) if channels == 1 else grid


def _picture(pixels: Array) -> Any:
    """From uint8 values, or from others between 0 and 1. It needs Pillow."""
    from PIL import Image

    if pixels.dtype != np.uint8:
        pixels = (pixels.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels)


def _encoded(tag: str, picture: Any, **options: Any) -> Summary:
    picture.save(encoded := io.BytesIO(), **options)
    size = {"height": picture.height, "width": picture.width, "colorspace": len(picture.getbands())}
    return _one(tag, image=Summary.Image(**size, encoded_image_string=encoded.getvalue()))


def image(tag: str, tensor: Any, dataformats: str = "NCHW") -> Summary:
    """A PNG, from uint8 values or from others between 0 and 1."""
    return _encoded(tag, _picture(tiled(as_array(tensor), dataformats)), format="PNG")


def image_boxes(
    tag: str, tensor_image: Any, tensor_boxes: Any, rescale: float = 1, dataformats: str = "CHW", labels: Any = None
) -> Summary:
    """A PNG with a red frame for each row (left, top, right, bottom), and its label inside."""
    from PIL import ImageDraw

    picture, boxes = _picture(tiled(as_array(tensor_image), dataformats)), as_array(tensor_boxes).tolist()
    pen, labels = ImageDraw.Draw(picture), [labels] if isinstance(labels, str) else labels or [""] * len(boxes)
    for (left, top, right, bottom), label in zip(boxes, labels, strict=True):
        pen.line([(left, top), (left, bottom), (right, bottom), (right, top), (left, top)], "red", width=2)
        pen.text((left + 2, top + 2), label, "red")
    return _encoded(tag, picture.resize([int(side * rescale) for side in picture.size]), format="PNG")


def video(tag: str, tensor: Any, fps: float = 4) -> Summary:
    """An animated GIF, from clips of the shape (batch, time, channels, height, width), which play side by side."""
    clips = as_array(tensor)
    if clips.ndim != 5:
        raise ValueError(f"a video must have the dimensions NTCHW, not the shape {clips.shape}")
    columns = math.ceil(math.sqrt(len(clips)))
    first, *rest = (_picture(tiled(frames, "NCHW", columns)) for frames in clips.swapaxes(0, 1))
    return _encoded(tag, first, format="GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0)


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
