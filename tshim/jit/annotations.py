"""Names for type annotations. Scripted code runs as Python, so they only have to exist."""

from typing import Any, Dict, List, Optional, Tuple, Union  # noqa: F401, UP035


class _BroadcastingList:
    """`BroadcastingList2[int]` means one int, or two."""

    def __getitem__(self, item: Any) -> Any:
        return item | list[item] | tuple[item, ...]


BroadcastingList1 = BroadcastingList2 = BroadcastingList3 = _BroadcastingList()
