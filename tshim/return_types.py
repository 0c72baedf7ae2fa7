"""The named tuples that operators with several results return."""

from tshim._registry import results


def __getattr__(name: str) -> type:
    found = results.named(name)
    if found is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return found
