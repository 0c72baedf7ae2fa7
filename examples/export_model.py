"""Train a small classifier and export it. `run_exported.py` then runs the file with JAX alone.

python -m tshim examples/export_model.py classifier.pt2
"""

import sys

import torch
from torch import nn


def main(path: str) -> None:
    torch.manual_seed(0)
    # Is a point of the plane inside the unit circle?
    points = torch.randn(256, 2)
    inside = (points.square().sum(1) < 1).long()
    model = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(100):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(points), inside).backward()
        optimizer.step()

    program = torch.export.export(model.eval(), (points,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    torch.export.save(program, path)
    print(f"saved {path}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "classifier.pt2")
