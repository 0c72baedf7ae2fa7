"""How each kind of primitive keeps padding out of its values. Importing this registers the rules."""

from tshim._execute.padding.rules import control, fourier, indexing, moving, pointwise, reducing, windows

__all__ = ["control", "fourier", "indexing", "moving", "pointwise", "reducing", "windows"]
