"""The half of the suite that needs real PyTorch."""
