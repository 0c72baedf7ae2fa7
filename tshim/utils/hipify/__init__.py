"""Translating CUDA source code to HIP, for ROCm.

This rewrites the names, includes and kernel launches of the CUDA runtime, the driver, cuBLAS, cuFFT, cuRAND, cuSPARSE
and CUB. It warns of each CUDA name that it leaves.

`hipify_python.hipify(project_directory, ...)` takes PyTorch's arguments, names files as PyTorch does, and gives a
`HipifyResult` for each source. It never changes a source, and refuses to write over a file that it did not generate.

The names come from rules and a few dozen exceptions in `_names.py`. Under real PyTorch,
`python -m tools.compare_hipify` lists where they disagree with its tables.
"""

from tshim.utils.hipify.version import __version__ as __version__
