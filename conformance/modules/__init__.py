"""Conformance of `nn` modules, on inputs from PyTorch's `module_db`."""

from pathlib import Path

COMMITTED = Path(__file__).parent / "reference"
SWEEP = Path(__file__).parent / "sweep"
