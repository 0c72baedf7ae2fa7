"""NNPACK, which tshim does not use."""

_flags = (True,)


def is_available() -> bool:
    """Always False."""
    return False


def set_flags(_enabled: bool) -> tuple[bool]:
    """Record the switch, and give what it was."""
    global _flags
    before, _flags = _flags, (_enabled,)
    return before
