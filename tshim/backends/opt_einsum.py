"""The order of an `einsum`'s contractions, which cannot be chosen here."""

enabled = False
strategy: str | None = None


def is_available() -> bool:
    """Always False."""
    return False
