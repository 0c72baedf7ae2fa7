"""Helpers of the standard pipes."""
