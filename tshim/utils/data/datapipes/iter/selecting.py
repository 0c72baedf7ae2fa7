"""Leaving items out."""

from collections.abc import Callable, Iterator
from typing import Any

from tshim.utils.data.datapipes._decorator import functional_datapipe
from tshim.utils.data.datapipes.datapipe import IterDataPipe
from tshim.utils.data.datapipes.utils.common import StreamWrapper, call_on_columns, validate_input_col


@functional_datapipe("filter")
class FilterIterDataPipe(IterDataPipe[Any]):
    """The items for which `filter_fn`, of the item or of its columns `input_col`, is True."""

    def __init__(self, datapipe: Any, filter_fn: Callable[..., Any], input_col: Any = None) -> None:
        validate_input_col(filter_fn, input_col)
        self.datapipe, self.filter_fn, self.input_col = datapipe, filter_fn, input_col

    def __iter__(self) -> Iterator[Any]:
        for item in self.datapipe:
            keep = call_on_columns(self.filter_fn, item, self.input_col)
            if not isinstance(keep, bool):
                raise ValueError(f"Boolean output is required for `filter_fn`, but it gave {type(keep)}")
            if keep:
                yield item
            else:
                StreamWrapper.close_streams(item)
