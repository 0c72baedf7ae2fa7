"""Apple's GPUs, which tshim does not use."""

from tshim.mps import is_available

is_built = is_available


def is_macos_or_newer(major: int, minor: int) -> bool:
    """False, as in every build without MPS."""
    return False
