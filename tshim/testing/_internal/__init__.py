"""The few of PyTorch's internal test helpers that other projects import."""
