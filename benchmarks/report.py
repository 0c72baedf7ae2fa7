"""The tables and the chart of docs/performance.md."""

import math
from pathlib import Path
from typing import Any

Result = dict[str, Any]
SIDES = {"tshim": ("tshim", "#1f6feb"), "inductor": ("torch.compile", "#d1570a"), "jax": ("JAX by hand", "#6e7781")}


def time(seconds: float) -> str:
    unit, scale = next((unit, scale) for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= scale)
    value = seconds / (scale or 1e-6)
    return f"{value:.{0 if value >= 100 else 1}f} {unit}"


def judged(ratio: float, target: float | None) -> list[str]:
    missed = target is not None and round(ratio, 2) > target
    return [f"**{ratio:.2f}**" if missed else f"{ratio:.2f}", "" if target is None else f"{target:g}"]


def table(heads: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (heads, *rows)]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(heads) - 1), *lines[1:]]) if rows else ""


def _speed(row: Result) -> list[str]:
    times = [time(row[side][row["figure"]]) for side in ("tshim", "torch")]
    rivals = [f"{row[side]['ratio']:.2f}" if side in row else "" for side in ("inductor", "jax")]
    return [row["label"], *times, *judged(row["tshim"]["ratio"], row["target"]), *rivals]


def _first_calls(row: Result) -> list[str]:
    return [
        row["label"],
        *(time(row[side]["first"]) if side in row else "" for side in ("tshim", "torch", *[*SIDES][1:])),
    ]


def _memory(row: Result) -> list[str]:
    ours, theirs = row["tshim"], row["torch"]
    sizes = [f"{side['memory'] / 2**20:,.0f} MiB" for side in (ours, theirs)]
    verdict = judged(ours["memory"] / theirs["memory"], row["target"])
    return [row["label"], *sizes, *verdict, time(ours["steady"]), time(theirs["steady"])]


def _timed(rows: list[Result]) -> list[Result]:
    return [row for row in rows if "memory" not in row["tshim"]]


def tables(rows: list[Result], startup: dict[str, float] | None) -> dict[str, str]:
    """By the name of the comment that marks each one's place in the page."""
    rivals, timed = ["`torch.compile`", "JAX by hand"], _timed(rows)
    slow_to_start = [row for row in timed if row["tshim"]["first"] > 0.5 and row["figure"] == "steady"]
    found = {
        "speed": table(["Workload", "tshim", "PyTorch", "Ratio", "Target", *rivals], [*map(_speed, timed)]),
        "first": table(["Workload", "tshim", "PyTorch", *rivals], [*map(_first_calls, slow_to_start)]),
        "memory": table(
            ["GPT step", "tshim", "PyTorch", "Ratio", "Target", "Time: tshim", "PyTorch"],
            [_memory(row) for row in rows if row not in timed],
        ),
        "startup": startup
        and (
            f"`import tshim` adds {startup['import']:.2f} s to `import jax`. With an empty cache the demo compiles for "
            f"{startup['compiling']:.1f} s in all, and ends its first\nstep after {startup['cold']:.1f} s. "
            f"A second run ends it after {startup['warm']:.1f} s."
        ),
    }
    return {name: text for name, text in found.items() if text}


def chart(rows: list[Result]) -> str:
    """Each ratio as a dot on a logarithmic axis, with a tick at its target."""
    top, pitch, left, step = 56, 20, 230, 68
    bottom = top + pitch * len(rows)

    def at(ratio: float) -> str:
        return f"{left + step * (min(max(math.log2(ratio), -3), 4) + 3):.0f}"

    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for n, (name, colour) in enumerate([*SIDES.values(), ("target", "black")]):
        parts.append(f'<text x="{left + 120 * n}" y="18" fill="{colour}">{"|" if n == 3 else "●"} {name}</text>')
    for power in range(-3, 5):
        x, shade = at(2**power), "black" if power == 0 else "#e1e4e8"
        parts.append(f'<path d="M{x} {top - 10}V{bottom - 8}" stroke="{shade}"/>')
        parts.append(f'<text x="{x}" y="{top - 16}" text-anchor="middle">{2**power:g}</text>')
    for y, row in zip(range(top, bottom, pitch), rows, strict=True):
        parts.append(f'<text x="{left - 12}" y="{y + 4}" text-anchor="end">{row["label"].replace("`", "")}</text>')
        if row["target"]:
            parts.append(f'<path d="M{at(row["target"])} {y - 7}v14" stroke="black" stroke-width="2"/>')
        for side in reversed([side for side in SIDES if side in row]):
            parts.append(f'<circle cx="{at(row[side]["ratio"])}" cy="{y}" r="4.5" fill="{SIDES[side][1]}"/>')
    caption = f"Time over eager PyTorch's, on {rows[0]['device']}. Left of 1 is faster."
    parts.append(f'<text x="{left}" y="{bottom + 12}">{caption}</text>')
    size = f'width="{left + 7 * step + 24}" height="{bottom + 24}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def write(page: Path, found: dict[str, str], rows: list[Result]) -> None:
    text = page.read_text(encoding="utf-8")
    for name, section in found.items():
        before, rest = text.split(opening := f"<!-- {name} -->\n")
        text = f"{before}{opening}\n{section}\n\n{rest[rest.index('<!-- end -->') :]}"
    page.write_text(text, encoding="utf-8")
    if _timed(rows):
        page.with_suffix(".svg").write_text(chart(_timed(rows)), encoding="utf-8")
