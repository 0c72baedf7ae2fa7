"""Intel's GPUs, which tshim does not use. Seeding them is harmless."""

from tshim._compat.placeholders import declare
from tshim.mps import device_count, empty_cache, is_available, manual_seed

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed"]

is_initialized = is_current_stream_capturing = is_available
manual_seed_all = manual_seed


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Always False."""
    return False


def memory_allocated(device: object = None) -> int:
    """Always 0."""
    return 0


max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated

declare(
    __name__,
    "Test torch.xpu.is_available() first.",
    {
        "": """Event Stream current_device device get_device_capability get_device_name get_device_properties
            get_rng_state get_rng_state_all mem_get_info reset_peak_memory_stats set_device set_rng_state
            set_rng_state_all synchronize"""
    },
)
