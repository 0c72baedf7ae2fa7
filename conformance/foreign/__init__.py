"""Whether tshim opens the models that PyTorch saved, as TorchScript and as .pt2. See conformance/README.md."""

from pathlib import Path

FILES = Path(__file__).parent / "files"
