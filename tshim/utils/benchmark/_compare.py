"""Tables of measurements."""

import math
from collections.abc import Iterable

from tshim.utils.benchmark._measurement import UNITS, Measurement, select_unit, trim_sigfig

_GREEN, _RED, _PLAIN = "\033[92m", "\033[31m", "\033[0m"


class Compare:
    """A table for each label, with a column for each description and a row for each sub-label and count of threads."""

    def __init__(self, results: Iterable[Measurement]) -> None:
        self._results: list[Measurement] = []
        self._trims = self._warns = False
        self._colours: str | None = None
        self.extend_results(results)

    def extend_results(self, results: Iterable[Measurement]) -> None:
        results = list(results)
        if not all(isinstance(each, Measurement) for each in results):
            raise ValueError("Compare takes instances of Measurement")
        self._results += results

    def trim_significant_figures(self) -> None:
        """Show only the digits that the spread of the times leaves certain."""
        self._trims = True

    def colorize(self, rowwise: bool = False) -> None:
        """Show the best of each column, or row, in green, and what takes twice as long in red."""
        self._colours = "row" if rowwise else "column"

    def highlight_warnings(self) -> None:
        """Mark the times that vary much."""
        self._warns = True

    def print(self) -> None:
        print(self)

    def __str__(self) -> str:
        tables: dict[str | None, list[Measurement]] = {}
        for each in Measurement.merge(self._results):
            tables.setdefault(each.label, []).append(each)
        return "\n".join(self._table(label or "", results) for label, results in tables.items())

    def _cell(self, result: Measurement, scale: float, decimals: int) -> str:
        value = trim_sigfig(result.median, result.significant_figures) if self._trims else result.median
        warning = f" (! {result.iqr / result.median:.0%})" if self._warns and result.has_warnings else ""
        return f"{value / scale:.{decimals}f}{warning}"

    def _coloured(self, text: str, result: Measurement | None, results: list[Measurement]) -> str:
        if self._colours is None or result is None:
            return text
        shared = "as_row_name" if self._colours == "row" else "description"
        rivals = [each for each in results if getattr(each, shared) == getattr(result, shared)]
        best = min(each.median for each in rivals if each.num_threads == result.num_threads)
        colour = _GREEN if result.median <= 1.01 * best else _RED if result.median >= 2 * best else ""
        return f"{colour}{text}{_PLAIN}" if colour else text

    def _table(self, label: str, results: list[Measurement]) -> str:
        least = min(each.median for each in results)
        unit, scale = select_unit(least)
        digits = min(each.significant_figures for each in results) - math.floor(math.log10(least / scale)) - 1
        decimals = max(digits, 0) if self._trims else 1
        has_envs = len({each.env for each in results}) > 1
        rows: dict[tuple[int, str], dict[str, Measurement]] = {}
        for each in sorted(results, key=lambda each: each.num_threads):
            name = f"({each.env})  " * has_envs + each.as_row_name
            rows.setdefault((each.num_threads, name), {})[each.description or ""] = each
        widths = {each.description or "": len(each.description or "") for each in results}
        for row in rows.values():
            for column, each in row.items():
                widths[column] = max(widths[column], len(self._cell(each, scale, decimals)))
        left = 6 + max(len(name) for _, name in rows)
        lines = ["  |  ".join([" " * left, *(column.center(width) for column, width in widths.items())])]
        whole, threads = len(lines[0]), None
        for (count, name), row in rows.items():
            if count != threads:
                threads = count
                lines.append(f"{count} threads: ".ljust(whole, "-"))
            texts = {column: self._cell(each, scale, decimals) for column, each in row.items()}
            cells = [self._coloured(texts.get(c, "").rjust(width), row.get(c), results) for c, width in widths.items()]
            lines.append("  |  ".join([f"      {name}".ljust(left), *cells]))
        heading = f"[{f' {label} '.center(whole - 2, '-')}]"
        return "\n".join([heading, *lines, "", f"Times are in {UNITS[unit][1]}s ({unit}).", ""])
