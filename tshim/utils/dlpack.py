"""Sharing memory with other array libraries."""

from tshim._tensor.exchange import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
