"""Data loading, checkpointing, hooks and other tools around models."""
