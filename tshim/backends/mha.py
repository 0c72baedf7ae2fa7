"""The switch of PyTorch's fused transformer layers. With it off, an encoder computes padded positions too."""

_enabled = True


def get_fastpath_enabled() -> bool:
    """The value last given to `set_fastpath_enabled`."""
    return _enabled


def set_fastpath_enabled(value: bool) -> None:
    """Allow or forbid the fused layers."""
    global _enabled
    _enabled = value
