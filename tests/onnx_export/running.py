"""Exports a model, holds the file to ONNX's checker, and compares onnxruntime's results with tshim's."""

import io

import numpy as np
import pytest

import tshim as torch
from tshim.utils import _pytree as pytree

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


class Call(torch.nn.Module):
    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.parts = function, torch.nn.ModuleList(modules)
        self.eval()

    def forward(self, *args):
        return self.function(*self.parts, *args)


def exported(model, args, **options):
    torch.onnx.export(model, args, file := io.BytesIO(), **options)
    onnx.checker.check_model(file.getvalue(), full_check=True)
    return file.getvalue()


def run(file, *args, **named):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(file, options)
    feeds = dict(zip((each.name for each in session.get_inputs()), args, strict=False)) | named
    return session.run(None, {name: each.detach().numpy() for name, each in feeds.items()})


def compare(file, model, *args, rtol=1e-4, atol=1e-5):
    with torch.no_grad():
        expected = pytree.tree_leaves(model(*(each.clone() for each in args)))
    for found, wanted in zip(run(file, *args), expected, strict=True):
        np.testing.assert_allclose(found, torch.as_tensor(wanted).numpy(), rtol=rtol, atol=atol, strict=True)
