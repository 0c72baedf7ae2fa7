"""Reading the Python in a Jupyter notebook."""

import ast
import json
import re
import textwrap
from collections.abc import Iterator

# Cell magics whose body is in another language.
_FOREIGN_CELL = re.compile(
    r"%%(!|(bash|sh|sx|shell|system|cmd|html|HTML|markdown|latex|svg|javascript|js|sql|perl|ruby|R)\b"
    r"|script\s+(?!\S*python)|(writefile|file)\b(?!.*\.py\b))"
)
# A line that IPython takes over: a magic, a shell command, a request for help, or a common magic without its `%`.
_ESCAPE = re.compile(
    r"(?P<indent>\s*)((?P<target>[\w\s,.()\[\]]+=\s*)?(?P<command>[%!].*)|\?.*|[\w.*]+\?\??\s*"
    r"|(pip|conda|cd|ls|cat|cp|mv|rm|mkdir|env|run|load_ext|matplotlib)\s.*)"
)
# Magics that run the Python after their options.
_RUNS_PYTHON = re.compile(
    r"%%?(time|timeit|prun|lprun|mprun|memit|debug)\s+(-[nrpslTDf]\s*\S+\s+|-\S+\s+)*(?P<code>[^-].*)"
)


def code_cells(notebook: bytes) -> Iterator[tuple[int, str]]:
    """The number and text of each code cell. Cells of every kind count, from 1."""
    content = json.loads(notebook)
    try:
        metadata = content.get("metadata", {})
        language = metadata.get("kernelspec", {}).get("language") or metadata.get("language_info", {}).get("name")
        if "python" not in (language or "python").lower():
            raise ValueError(f"its language is {language}, not Python")
        for number, cell in enumerate(content["cells"], 1):
            if cell["cell_type"] == "code":
                yield number, "".join(cell["source"])
    except (AttributeError, KeyError, TypeError):
        raise ValueError("it is not a notebook of format 4") from None


def parse(cell: str) -> ast.Module:
    """A cell's Python, on the lines that it has in the cell."""
    lines = textwrap.dedent(cell.replace("\r\n", "\n")).split("\n")
    if _FOREIGN_CELL.match(next((line for line in lines if line and line[0] != "#"), "")):
        return ast.parse("")
    # Only the parser knows whether a `%` that starts a line is a magic, an operator or part of a string.
    while True:
        try:
            return ast.parse("\n".join(lines))
        except SyntaxError as error:
            if not _translate(lines, min(error.lineno or 1, len(lines)) - 1):
                raise


def _translate(lines: list[str], position: int) -> bool:
    """Replace the IPython command on this line with the Python that it runs. False if there is none."""
    first = last = position
    while first > 0 and lines[first - 1].endswith("\\"):
        first -= 1
    while last < len(lines) - 1 and lines[last].endswith("\\"):
        last += 1
    escape = _ESCAPE.fullmatch(" ".join(line.removesuffix("\\") for line in lines[first : last + 1]))
    if escape is None:
        return False
    runs = _RUNS_PYTHON.fullmatch(escape["command"] or "")
    python = escape["indent"] + (escape["target"] or "") + (runs["code"].strip() if runs else "None")
    lines[first : last + 1] = [python, *[""] * (last - first)]
    return True
