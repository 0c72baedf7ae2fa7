"""Run a saved model with JAX alone: neither tshim nor the model's source is needed.

python examples/run_exported.py classifier.pt2
"""

import json
import sys
import zipfile

import jax
import jax.numpy as jnp
import numpy as np


def load(path):
    """The `forward` of any archive that tshim saved with StableHLO, as a function of arrays."""
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        entry = manifest["methods"]["forward"][0]
        if entry["stablehlo"] is None:
            raise ValueError(f"this model has no StableHLO: {entry['obstacle']}")
        exported = jax.export.deserialize(bytearray(archive.read(entry["stablehlo"]["file"])))
        weights = {}
        for name in entry["stablehlo"]["weights"]:
            tensor = manifest["tensors"][name]
            values = np.frombuffer(archive.read(tensor["file"]), jnp.dtype(tensor["dtype"]))
            weights[name] = values.reshape(tensor["shape"])
    with jax.enable_x64(True):
        weights = jax.device_put(weights)

    def forward(*inputs):
        with jax.enable_x64(True):  # indices are int64, as in PyTorch
            result = exported.call(weights, *inputs)
        if not result["ok"]:
            raise ValueError("the model does not cover these values: an index may be out of range")
        weights.update(result["weights"])  # buffers that the model writes, such as a cache
        return result["outputs"]

    return forward


if __name__ == "__main__":
    forward = load(sys.argv[1] if len(sys.argv) > 1 else "classifier.pt2")
    points = np.array([[0, 0], [0.3, -0.4], [2, 0], [-1, 1.5]], np.float32)
    (logits,) = forward(points)
    for (x, y), label in zip(points, np.argmax(logits, axis=1), strict=True):
        print(f"({x:g}, {y:g}) is {'inside' if label else 'outside'}")
