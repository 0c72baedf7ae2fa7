"""What the pickles of old PyTorch releases name."""
