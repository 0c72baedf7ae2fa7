"""OpenMP, which tshim does not use."""


def is_available() -> bool:
    """Always False."""
    return False
