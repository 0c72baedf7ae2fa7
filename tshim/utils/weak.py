"""Weak references that compare by identity, since `==` on tensors is elementwise."""

import weakref
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from copy import deepcopy
from typing import Any, Self

from tshim._core.tensor import Tensor

__all__ = ["TensorWeakRef", "WeakIdKeyDictionary", "WeakIdRef", "WeakTensorKeyDictionary"]


class WeakIdRef(weakref.ref[Any]):
    """Equal to another while both lead to one object."""

    __slots__ = ("_id",)

    def __init__(self, key: Any, callback: Callable[[Any], Any] | None = None) -> None:
        self._id = id(key)

    def __hash__(self) -> int:
        return self._id

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, WeakIdRef) and self() is not None and self() is other())

    def __ne__(self, other: object) -> bool:
        return not self == other


class WeakIdKeyDictionary(MutableMapping[Any, Any]):
    """A mapping that finds keys by identity, and drops an entry when nothing else holds its key."""

    def __init__(self, dict: Any = None, ref_type: type[WeakIdRef] = WeakIdRef) -> None:
        self.ref_type, own = ref_type, weakref.ref(self)
        self.data: MutableMapping[WeakIdRef, Any] = {}

        def drop(reference: WeakIdRef) -> None:
            if (mapping := own()) is not None:
                mapping.data.pop(reference, None)

        self._drop = drop
        self.update(dict or ())

    def __getitem__(self, key: Any) -> Any:
        return self.data[self.ref_type(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.data[self.ref_type(key, self._drop)] = value

    def __delitem__(self, key: Any) -> None:
        del self.data[self.ref_type(key)]

    def __contains__(self, key: object) -> bool:
        try:
            return self.ref_type(key) in self.data
        except TypeError:  # it can have no weak reference
            return False

    def __iter__(self) -> Iterator[Any]:
        return (key for reference in self.keyrefs() if (key := reference()) is not None)

    def __len__(self) -> int:
        return len(self.data)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return {id(key): value for key, value in self.items()} == {id(key): value for key, value in other.items()}

    def __or__(self, other: Mapping[Any, Any]) -> Self:
        return type(self)([*self.items(), *other.items()], self.ref_type)

    def keyrefs(self) -> list[WeakIdRef]:
        return list(self.data)

    def copy(self) -> Self:
        return self | {}

    __copy__ = copy

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)([(key, deepcopy(value, memo)) for key, value in self.items()], self.ref_type)


WeakTensorKeyDictionary = WeakIdKeyDictionary


class TensorWeakRef:
    """Calling it gives the tensor, or None once that is gone."""

    def __init__(self, tensor: Tensor) -> None:
        if not isinstance(tensor, Tensor):
            raise AssertionError(f"expected a Tensor, got {type(tensor).__name__}")
        self.ref = weakref.ref(tensor)

    def __call__(self) -> Tensor | None:
        return self.ref()
