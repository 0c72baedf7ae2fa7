"""Record what torchvision's and torchaudio's C++ operators give: `python tools/record_extensions.py`.

Their libraries do not load beside PyTorch's CPU build, so this needs an environment with the CUDA one, but no GPU.
"""

import importlib
import sys
from pathlib import Path

import torch
import torchaudio
import torchvision


def main() -> None:
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
    recordings = importlib.import_module("tests.recordings")
    releases = {package.__name__: package.__version__ for package in (torch, torchvision, torchaudio)}
    for name in ("extension_operators", "detection"):
        module = importlib.import_module(f"tests.libraries.{name}")
        results = {key: recordings.observe(torch, scenario) for key, scenario in module.SCENARIOS.items()}
        recordings.write(recordings.path_of(module), {"recorded with": releases} | results)
        print(f"{name}: {len(results)} scenarios")


if __name__ == "__main__":
    main()
