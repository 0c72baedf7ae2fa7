import io
import json
import runpy
import zipfile
from pathlib import Path

import pytest

import tshim


@pytest.fixture
def saved():
    """Saves a traced, scripted or exported model into a new buffer."""

    def save(model):
        buffer = io.BytesIO()
        (tshim.export if isinstance(model, tshim.export.ExportedProgram) else tshim.jit).save(model, buffer)
        return io.BytesIO(buffer.getvalue())

    return save


@pytest.fixture
def reloaded(saved):
    return lambda model: tshim.jit.load(saved(model))


@pytest.fixture
def in_jax():
    """Loads an archive's StableHLO, with the example's loader."""
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / "run_exported.py"))["load"]


@pytest.fixture
def edited():
    """A copy of an archive, after `change` has edited its members. Those in JSON are given parsed."""

    def edit(file, change):
        with zipfile.ZipFile(file) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        members |= {name: json.loads(content) for name, content in members.items() if name.endswith(".json")}
        change(members)
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
        return io.BytesIO(buffer.getvalue())

    return edit
