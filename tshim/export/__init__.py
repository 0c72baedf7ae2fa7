"""Exporting a module as a graph with declared dynamic dimensions. See docs/saving-models.md."""

from tshim.export._program import ExportedProgram, export, load, register_dataclass, save
from tshim.export.dynamic_shapes import Dim, ShapesCollection, dims

__all__ = ["Dim", "ExportedProgram", "ShapesCollection", "dims", "export", "load", "register_dataclass", "save"]
