"""Applying a function to each item."""

from collections.abc import Callable, Iterator
from typing import Any

from tshim.utils.data._utils.collate import default_collate
from tshim.utils.data.datapipes._decorator import functional_datapipe
from tshim.utils.data.datapipes.datapipe import IterDataPipe
from tshim.utils.data.datapipes.utils.common import call_on_columns, length_of, validate_input_col


@functional_datapipe("map")
class MapperIterDataPipe(IterDataPipe[Any]):
    """`fn` of each item, or of its columns `input_col`.

    The result replaces those columns, unless `output_col` names its place. There, -1 appends it.
    """

    def __init__(self, datapipe: Any, fn: Callable[..., Any], input_col: Any = None, output_col: Any = None) -> None:
        validate_input_col(fn, input_col)
        if input_col is None and output_col is not None:
            raise ValueError("`output_col` must be None when `input_col` is None.")
        if isinstance(output_col, (list, tuple)):
            if len(output_col) != 1:
                raise ValueError(f"`output_col` names one column, not {len(output_col)}")
            (output_col,) = output_col
        self.datapipe, self.fn, self.input_col, self.output_col = datapipe, fn, input_col, output_col

    def _apply_fn(self, item: Any) -> Any:
        result = call_on_columns(self.fn, item, self.input_col)
        if self.input_col is None:
            return result
        row = list(item) if isinstance(item, tuple) else item
        if self.output_col is None:
            first, *others = self.input_col if isinstance(self.input_col, (list, tuple)) else [self.input_col]
            row[first] = result
            for column in sorted(others, reverse=True):
                del row[column]
        elif self.output_col == -1:
            row.append(result)
        else:
            row[self.output_col] = result
        return tuple(row) if isinstance(item, tuple) else row

    def __iter__(self) -> Iterator[Any]:
        for item in self.datapipe:
            yield self._apply_fn(item)

    def __len__(self) -> int:
        return length_of(self, self.datapipe)


@functional_datapipe("collate")
class CollatorIterDataPipe(MapperIterDataPipe):
    """Each list of samples as one batch."""

    def __init__(self, datapipe: Any, conversion: Any = default_collate, collate_fn: Any = None) -> None:
        if collate_fn is None and not callable(conversion):
            raise NotImplementedError("a `conversion` by column needs DataFrame pipes, which tshim does not implement")
        super().__init__(datapipe, conversion if collate_fn is None else collate_fn)
