"""Records what PyTorch's operators do, and replays the record on tshim. See README.md in this folder."""
