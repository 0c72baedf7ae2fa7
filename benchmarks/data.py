"""Time an epoch of an image-style dataset with two workers, on tshim and on PyTorch alternately, and print the ratio.

A sample is a compressed 256 x 256 picture that is decoded, cropped to 224 x 224, flipped at random and normalised.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
import zlib
from typing import Any

import numpy as np

SIDE, CROP, DISTINCT = 256, 224, 64


def epoch_seconds(images: int, epochs: int, persistent: bool) -> float:
    """The median epoch, after one to warm up. Unless workers are persistent, it includes starting them."""
    import torch

    class Pictures(torch.utils.data.Dataset):
        def __init__(self) -> None:
            pixels = np.random.default_rng(0).integers(0, 16, (min(images, DISTINCT), SIDE, SIDE, 3), np.uint8)
            self.files = [zlib.compress(picture.cumsum(0, np.uint8).tobytes(), 1) for picture in pixels]
            self.mean = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
            self.std = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)

        def __len__(self) -> int:
            return images

        def __getitem__(self, index: int) -> tuple[Any, int]:
            decoded = bytearray(zlib.decompress(self.files[index % len(self.files)]))
            picture = torch.from_numpy(np.frombuffer(decoded, np.uint8).reshape(SIDE, SIDE, 3))
            top, left = torch.randint(SIDE - CROP + 1, (2,)).tolist()
            image = picture[top : top + CROP, left : left + CROP].permute(2, 0, 1).contiguous()
            if torch.rand(1).item() < 0.5:
                image = image.flip(-1)
            return (image.float().div(255) - self.mean) / self.std, index % 1000

    loader = torch.utils.data.DataLoader(Pictures(), 32, shuffle=True, num_workers=2, persistent_workers=persistent)
    samples = []
    for _ in range(1 + epochs):
        start = time.perf_counter()
        for batch, _ in loader:
            batch[-1, -1, -1, -1].item()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    side = parser.add_mutually_exclusive_group(required=True)
    side.add_argument("--torch", help="an interpreter that has real PyTorch")
    side.add_argument("--only", choices=["fresh", "persistent"], help="time this kind of worker here, and print that")
    parser.add_argument("--images", type=int, default=2048, help="how many an epoch has")
    parser.add_argument("--epochs", type=int, default=3, help="how many to time in each run")
    parser.add_argument("--pairs", type=int, default=3, help="how often to run each side")
    args = parser.parse_args()
    if args.only:
        print(epoch_seconds(args.images, args.epochs, args.only == "persistent"))
        return

    from tshim._execute import allocator

    def run(workers: str, *python: str) -> float:
        command = [*python, __file__, f"--only={workers}", f"--images={args.images}", f"--epochs={args.epochs}"]
        env = None if "tshim" in python else os.environ | allocator.as_environment()
        return float(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, env=env).stdout)

    print("| Workers | tshim | PyTorch | Ratio |\n|---|--:|--:|--:|")
    for workers in ("fresh", "persistent"):
        pairs = [(run(workers, sys.executable, "-m", "tshim"), run(workers, args.torch)) for _ in range(args.pairs)]
        ratio = statistics.median(ours / theirs for ours, theirs in pairs)
        times = " | ".join(f"{statistics.median(side):.2f} s" for side in zip(*pairs, strict=True))
        print(f"| {workers} | {times} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
