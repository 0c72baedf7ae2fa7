"""Apple's GPUs, which tshim does not use. Seeding them is harmless."""

from tshim._compat.placeholders import declare


def is_available() -> bool:
    """Always False."""
    return False


def device_count() -> int:
    """Always 0."""
    return 0


def manual_seed(seed: int) -> None:
    """There is no generator to seed."""


def empty_cache() -> None:
    """There is no memory to free."""


declare(
    __name__,
    "Test torch.mps.is_available() first.",
    {
        "": """Event compile_shader current_allocated_memory driver_allocated_memory get_rng_state
            recommended_max_memory set_rng_state synchronize"""
    },
)
