"""Reductions and normalisations that leave out the elements where a mask is false."""

from tshim._core.packages import gather

__all__ = gather(globals())


def __getattr__(name: str) -> object:
    if name in ("MaskedTensor", "as_masked_tensor", "is_masked_tensor", "masked_tensor"):
        raise AttributeError(f"masked.{name} is not implemented in tshim. Pass mask= to the functions of `masked`.")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
