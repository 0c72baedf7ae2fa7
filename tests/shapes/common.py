"""These tests run on the CPU, and again on a GPU where there is one, real or simulated."""

import tshim

DEVICE = "cuda" if tshim.cuda.is_available() else "cpu"


def compiles():
    return tshim.stats().kernels_compiled


def is_padded(tensor):
    return tensor._storage.buffer.padding is not None
