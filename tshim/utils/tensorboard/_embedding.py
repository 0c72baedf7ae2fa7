"""The files that TensorBoard's projector reads."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from google.protobuf import text_format
from tensorboard.compat import tf
from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig

from tshim.utils.tensorboard import summary

_IN_FOLDER_NAME = str.maketrans({"%": "%25", "/": "%2f", "\\": "%5c"})


def _table(rows: Iterable[Iterable[Any]]) -> bytes:
    return "".join("\t".join(map(str, row)) + "\n" for row in rows).encode()


def _write(path: str, content: bytes) -> None:
    with tf.io.gfile.GFile(path, "wb") as file:
        file.write(content)


def _labels(metadata: Any, header: Any, count: int) -> bytes:
    if len(metadata) != count:
        raise AssertionError(f"there are {len(metadata)} labels for {count} points")
    if header and len(header) != len(metadata[0]):
        raise AssertionError(f"the header has {len(header)} columns, and the metadata {len(metadata[0])}")
    return _table([header, *metadata] if header else ([label] for label in metadata))


def _sprite(images: summary.Array, count: int) -> bytes:
    """All the images on one square."""
    if len(images) != count:
        raise AssertionError(f"there are {len(images)} images for {count} points")
    grid = summary.tiled(images, "NCHW", math.ceil(math.sqrt(count)))
    side = max(grid.shape[:2])
    square = np.pad(grid, [(0, side - grid.shape[0]), (0, side - grid.shape[1]), (0, 0)])
    return summary.image("", square, "HWC").value[0].image.encoded_image_string


def write_embedding(
    log_dir: str, config: ProjectorConfig, tag: str, step: Any, points: Any, metadata: Any, header: Any, images: Any
) -> None:
    """Write one set of points, and the configuration with an entry for it."""
    points = summary.as_array(points)
    if points.ndim != 2:
        raise AssertionError(f"mat must have one row for each point, not the shape {points.shape}")
    number = str(int(step or 0)).zfill(5)
    folder = f"{number}/{tag.translate(_IN_FOLDER_NAME)}"
    entry = ProjectorConfig().embeddings.add(tensor_name=f"{tag}:{number}", tensor_path=f"{folder}/tensors.tsv")
    files = {entry.tensor_path: _table(points.tolist())}
    if metadata is not None:
        entry.metadata_path = f"{folder}/metadata.tsv"
        files[entry.metadata_path] = _labels(metadata, header, len(points))
    if images is not None:
        images = summary.as_array(images)
        entry.sprite.image_path = f"{folder}/sprite.png"
        files[entry.sprite.image_path] = _sprite(images, len(points))
        entry.sprite.single_image_dim.extend([images.shape[3], images.shape[2]])
    tf.io.gfile.makedirs(f"{log_dir}/{folder}")
    for path, content in files.items():
        _write(f"{log_dir}/{path}", content)
    config.embeddings.append(entry)
    _write(f"{log_dir}/projector_config.pbtxt", text_format.MessageToString(config).encode())
