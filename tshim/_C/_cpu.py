"""The instructions that this CPU has."""

from numpy._core._multiarray_umath import __cpu_features__


def _is_vnni_supported() -> bool:
    return bool(__cpu_features__.get("AVX512VNNI"))


def _is_amx_tile_supported() -> bool:
    """Sapphire Rapids brought AMX, and NumPy knows no finer name for it."""
    return bool(__cpu_features__.get("AVX512_SPR"))
