"""The CPU's instruction set."""

from numpy._core._multiarray_umath import __cpu_features__


def get_cpu_capability() -> str:
    """The widest vectors that this CPU has, by PyTorch's name for them."""
    known = {"AVX512_SKX": "AVX512", "AVX2": "AVX2", "SVE": "SVE256", "VSX": "VSX"}
    return next((name for feature, name in known.items() if __cpu_features__.get(feature)), "DEFAULT")
