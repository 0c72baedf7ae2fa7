"""Probing what an operator supports."""
