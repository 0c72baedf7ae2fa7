"""PyTorch's private paths for parts of `library`."""
