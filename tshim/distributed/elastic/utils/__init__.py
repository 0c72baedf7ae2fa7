"""Helpers for programs that launch workers."""
