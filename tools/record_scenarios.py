"""Record what the test scenarios give on real PyTorch: `python tools/record_scenarios.py [MODULE...]`.

With no argument, every `tests/**/*_scenarios.py` is recorded. The optimizers' options come from PyTorch's `optim_db`.
"""

import importlib
import sys
from pathlib import Path
from typing import Any

import torch
from torch.testing._internal.common_optimizers import optim_db

ROOT = Path(__file__).resolve().parent.parent


def optimizer_options() -> dict[str, Any]:
    def encode(value: Any) -> Any:
        return {"tensor": value.item()} if isinstance(value, torch.Tensor) else value

    return {
        info.optim_cls.__name__: [
            {name: encode(value) for name, value in case.kwargs.items()}
            for case in info.optim_inputs_func(device="cpu")
        ]
        for info in optim_db
    }


def main(names: list[str]) -> None:
    sys.path.insert(0, str(ROOT))
    recordings = importlib.import_module("tests.recordings")
    importlib.import_module("conformance.models.record").make_torchvision_importable()
    recordings.write(ROOT / "tests/optim/optim_db.json", optimizer_options())
    found = sorted(path.relative_to(ROOT).with_suffix("") for path in ROOT.glob("tests/**/*_scenarios.py"))
    for name in names or [".".join(path.parts) for path in found]:
        module = importlib.import_module(name)
        results = {key: recordings.observe(torch, scenario) for key, scenario in module.SCENARIOS.items()}
        recordings.write(recordings.path_of(module), results)
        print(f"{name}: {len(results)} scenarios")


if __name__ == "__main__":
    main(sys.argv[1:])
