"""Run DistilBERT in float32 and dynamically quantized, on tshim and on PyTorch, and print times and weight sizes.

Both interpreters need transformers. The model is downloaded on first use. The run fails if quantizing on tshim changes
a label of these model-written sentences, or if the weights do not shrink to a quarter.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SUBJECTS = ("The film", "Her second novel", "Dinner at the new place", "The final episode")
VERDICTS = (
    *("was a delight from start to finish.", "was a waste of an evening.", "moved me more than I expected."),
    *("never rises above its cliches.", "is flawed, but I would happily go back to it.", "drags badly in the middle."),
    *(
        "deserves all the praise it has had.",
        "left me cold.",
        "is not as bad as people say.",
        "looks better than it is.",
    ),
)
SENTENCES = [f"{subject} {verdict}" for subject in SUBJECTS for verdict in VERDICTS]
SHAPES = {"1 x 16 tokens": (1, 16), "8 x 128 tokens": (8, 128)}


def linear_bytes(torch: Any, model: Any) -> int:
    weights = [m.weight for m in model.modules() if isinstance(m, torch.nn.Linear)]
    weights += [m.weight() for m in model.modules() if isinstance(m, torch.ao.nn.quantized.dynamic.Linear)]
    return sum(weight.untyped_storage().nbytes() for weight in weights)


def seconds(model: Any, tokens: Any, repeats: int) -> float:
    times = []
    for _ in range(2 + repeats):
        start = time.perf_counter()
        model(tokens).logits[0, 0].item()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


def measure(repeats: int, product: str | None, compiled: bool) -> dict[str, Any]:
    import torch
    import transformers

    if torch.__spec__.name == "torch":
        sys.path.append(str(Path(__file__).parent.parent))
        importlib.import_module("conformance.models.record").make_torchvision_importable()
    if product:
        from tshim._kinds.quantized import products

        products.PRODUCT = product
    torch.set_grad_enabled(False)
    batch = transformers.AutoTokenizer.from_pretrained(MODEL)(SENTENCES, padding=True, return_tensors="pt")
    exact = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL).eval()
    models = {"float32": exact, "int8": torch.ao.quantization.quantize_dynamic(exact, {torch.nn.Linear})}
    found = {}
    for name, model in models.items():
        run = torch.compile(model) if compiled else model
        shapes = SHAPES if repeats else {}
        found[name] = {
            "labels": model(batch["input_ids"], batch["attention_mask"]).logits.argmax(1).tolist(),
            "bytes": linear_bytes(torch, model),
            "seconds": [seconds(run, torch.randint(1000, 9000, shape), repeats) for shape in shapes.values()],
        }
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    side = parser.add_mutually_exclusive_group(required=True)
    side.add_argument("--torch", help="an interpreter that has real PyTorch")
    side.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--repeats", type=int, default=10, help="timed calls for each shape; 0 only checks the labels")
    parser.add_argument("--product", help="tshim's int8 product, of `PRODUCTS` in tshim/_kinds/quantized/products.py")
    parser.add_argument("--compile", action="store_true", help="time tshim under `compile`")
    args = parser.parse_args()
    if args.measure:
        print(json.dumps(measure(args.repeats, args.product, args.compile)))
        return
    from tshim._execute import allocator

    common = [__file__, "--measure", "--repeats", str(args.repeats)]
    ours = [*(["--product", args.product] if args.product else []), *["--compile"] * args.compile]
    commands = {"PyTorch": [args.torch, *common], "tshim": [sys.executable, "-m", "tshim", *common, *ours]}
    envs = {"PyTorch": os.environ | allocator.as_environment(), "tshim": None}
    results = {
        name: json.loads(subprocess.check_output(command, env=envs[name]).splitlines()[-1])
        for name, command in commands.items()
    }
    columns = ["Linear weights", "Labels as PyTorch's float32", *(SHAPES if args.repeats else ())]
    print(f"| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for library, runs in results.items():
        for name, run in runs.items():
            same = sum(a == b for a, b in zip(run["labels"], results["PyTorch"]["float32"]["labels"], strict=True))
            cells = [f"{run['bytes'] / 2**20:.1f} MiB", f"{same} / {len(SENTENCES)}"]
            print(f"| {library}, {name} | {' | '.join([*cells, *(f'{1000 * s:.1f} ms' for s in run['seconds'])])} |")
    exact, quantized = results["tshim"]["float32"], results["tshim"]["int8"]
    if quantized["labels"] != exact["labels"] or 4 * quantized["bytes"] != exact["bytes"]:
        sys.exit("The quantized model changed a label, or its weights are not a quarter of the size.")


if __name__ == "__main__":
    main()
