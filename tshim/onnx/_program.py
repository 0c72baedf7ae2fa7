"""An exported model in memory: saving it, with its weights beside it if they are too large, and running it."""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np

import tshim
from tshim._capture.graphs import archive, replay
from tshim._capture.graphs.graph import Graph
from tshim._core.tensor import Tensor

# The most bytes that a protocol buffer can have.
SIZE_LIMIT = 2**31 - 1
# Smaller tensors stay in the model's file, where shape inference can read them.
_SMALL = 1024
# Runtimes can map a tensor into memory if it starts on a page.
_PAGE = 4096


class ONNXProgram:
    """What `export` gives with `dynamo=True`. Calling it runs it in onnxruntime, on the model's own arguments."""

    def __init__(
        self,
        bare: Any,
        weights: dict[str, np.ndarray],
        constants: dict[str, np.ndarray],
        graph: Graph,
        names: dict[str, str],
    ) -> None:
        # `bare` is the model without its tensors. `names` has the name in it of each of the graph's inputs.
        self._bare, self._weights, self._constants, self._graph, self._names = bare, weights, constants, graph, names
        self._options = {"include_initializers": True, "keep_initializers_as_inputs": False}
        self._session: Any = None

    @functools.cached_property
    def model_proto(self) -> Any:
        """The `onnx.ModelProto`, with its weights."""
        return self._proto(self._options["include_initializers"], self._options["keep_initializers_as_inputs"])

    def _proto(
        self,
        include_initializers: bool,
        keep_initializers_as_inputs: bool,
        data: IO[bytes] | None = None,
        location: str = "",
    ) -> Any:
        from onnx import ModelProto, helper, numpy_helper

        model = ModelProto()
        model.CopyFrom(self._bare)
        if keep_initializers_as_inputs or not include_initializers:
            for name, array in self._weights.items():
                kind = helper.np_dtype_to_tensor_dtype(array.dtype)
                model.graph.input.append(helper.make_tensor_value_info(name, kind, array.shape))
        for name, array in self._tensors(include_initializers).items():
            if data is None or array.nbytes < _SMALL:
                model.graph.initializer.add().CopyFrom(numpy_helper.from_array(array, name))
                continue
            data.write(bytes(-data.tell() % _PAGE))
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            entry = model.graph.initializer.add(name=name, data_type=kind, dims=array.shape, data_location="EXTERNAL")
            for key, value in {"location": location, "offset": data.tell(), "length": array.nbytes}.items():
                entry.external_data.add(key=key, value=str(value))
            data.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return model

    def _tensors(self, with_weights: bool) -> dict[str, np.ndarray]:
        return (self._weights if with_weights else {}) | self._constants

    def save(
        self,
        destination: str | os.PathLike[str] | IO[bytes],
        *,
        include_initializers: bool = True,
        keep_initializers_as_inputs: bool = False,
        external_data: bool | None = None,
    ) -> None:
        """Write the model. With `external_data`, and always above 2 GB, its tensors go to `<destination>.data`."""
        include = include_initializers and self._options["include_initializers"]
        as_inputs = keep_initializers_as_inputs or self._options["keep_initializers_as_inputs"]
        size = self._bare.ByteSize() + sum(a.nbytes + 2 * len(name) + 256 for name, a in self._tensors(include).items())
        with contextlib.ExitStack() as stack:
            file, data, location = stack.enter_context(archive._writing(destination)), None, ""
            if external_data or size > SIZE_LIMIT:
                if not isinstance(destination, (str, os.PathLike)):
                    raise ValueError("external data, which a model above 2 GB must have, needs a path and not a file")
                path = f"{os.fspath(destination)}.data"
                data, location = stack.enter_context(archive._writing(path)), os.path.basename(path)
            file.write(self._proto(include, as_inputs, data, location).SerializeToString())

    def optimize(self) -> None:
        """Does nothing: `export` has dropped dead and repeated nodes, and runtimes fold constants when they load."""

    def rename_axes(self, rename_mapping: Mapping[Any, str]) -> None:
        """Rename dynamic axes of the inputs and outputs."""
        for info in (*self._bare.graph.input, *self._bare.graph.output):
            for dim in info.type.tensor_type.shape.dim:
                if dim.dim_param in rename_mapping:
                    dim.dim_param = rename_mapping[dim.dim_param]
        vars(self).pop("model_proto", None)

    def initialize_inference_session(self, initializer: Callable[[str], Any] | None = None) -> None:
        """Load the model into onnxruntime, or give its path to `initializer`, which makes a session."""
        import onnxruntime

        self._folder = tempfile.TemporaryDirectory()
        self.save(path := os.path.join(self._folder.name, "model.onnx"))
        self._session = (initializer or onnxruntime.InferenceSession)(path)

    def release(self) -> None:
        """Drop the session."""
        if self._session is not None:
            self._session = None
            self._folder.cleanup()

    def __call__(self, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        return self._run(replay.bind(self._graph, args, kwargs))

    def _run(self, given: Mapping[str, Any]) -> tuple[Tensor, ...]:
        if self._session is None:
            self.initialize_inference_session()
        feeds = {name: given[key] for key, name in self._names.items()}
        feeds = {name: x.numpy(force=True) if isinstance(x, Tensor) else np.asarray(x) for name, x in feeds.items()}
        feeds |= {} if self._options["include_initializers"] else self._weights
        return tuple(map(tshim.from_numpy, self._session.run(None, feeds)))

    def __getattr__(self, name: str) -> Any:
        if name in ("model", "exported_program", "apply_weights", "call_reference", "compute_values"):
            raise NotImplementedError(f"ONNXProgram.{name} is not implemented in tshim")
        raise AttributeError(f"'ONNXProgram' object has no attribute {name!r}")
