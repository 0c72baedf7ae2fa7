"""Whether tshim opens the models that PyTorch saved, as TorchScript and as .pt2. See docs/pytorch-files.md."""

from pathlib import Path

FILES = Path(__file__).parent / "files"
