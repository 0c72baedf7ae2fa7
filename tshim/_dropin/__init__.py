"""Running unmodified PyTorch programs: the `torch` import alias and the launcher."""
