"""TorchScript's operators that change a list or a dict. Each checks its operand, which the archive's code chose."""

from collections.abc import Callable
from typing import Any

from tshim.jit._torchscript._values import check_length, position_of


def _expect(value: Any, *kinds: type) -> None:
    if type(value) not in kinds:
        raise TypeError(f"expected a {' or '.join(kind.__name__ for kind in kinds)}, not a {type(value).__name__}")


def append(items: list[Any], item: Any) -> list[Any]:
    _expect(items, list)
    items.append(item)
    return items


def extend(items: list[Any], others: list[Any]) -> list[Any]:
    _expect(items, list)
    _expect(others, list)
    check_length(len(items) + len(others))
    items.extend(others)
    return items


def repeat(items: list[Any], count: int) -> list[Any]:
    _expect(items, list)
    check_length(len(items) * int(count))
    items[:] = items * int(count)
    return items


def insert(items: list[Any], index: int, item: Any) -> None:
    _expect(items, list)
    items.insert(index, item)


def remove(items: list[Any], item: Any) -> None:
    _expect(items, list)
    if (position := position_of(items, item)) < 0:
        raise ValueError("list.remove(x): x not in list")
    del items[position]


def reverse(items: list[Any]) -> None:
    _expect(items, list)
    items.reverse()


def replace(items: list[Any], others: list[Any]) -> None:
    _expect(items, list)
    items[:] = others


def clear(container: Any) -> None:
    _expect(container, list, dict)
    container.clear()


def pop(container: Any, *key_and_default: Any) -> Any:
    _expect(container, list, dict)
    return container.pop(*key_and_default)


def set_item(container: Any, key: Any, value: Any) -> Any:
    _expect(container, list, dict)
    container[key] = value
    return container


def delete(container: Any, key: Any) -> None:
    _expect(container, list, dict)
    del container[key]


def setdefault(table: dict[Any, Any], key: Any, default: Any) -> Any:
    _expect(table, dict)
    return table.setdefault(key, default)


def update(table: dict[Any, Any], others: dict[Any, Any]) -> None:
    _expect(table, dict)
    _expect(others, dict)
    table.update(others)


def popitem(table: dict[Any, Any]) -> tuple[Any, Any]:
    """Unlike Python's, this takes the first item."""
    _expect(table, dict)
    if not table:
        raise KeyError("popitem(): dictionary is empty")
    key = next(iter(table))
    return key, table.pop(key)


OPERATORS: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (append, extend, insert, remove, reverse, clear, pop, setdefault, update)},
    **{"popitem": popitem, "add_": extend, "mul_": repeat, "_set_item": set_item, "Delete": delete},
}
