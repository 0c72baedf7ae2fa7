"""Questions about what `compile` can do."""

from tshim._core.device import available, device


def is_compile_supported(device_type: str) -> bool:
    """XLA compiles for every device that it has."""
    return bool(available(device(device_type).type))
