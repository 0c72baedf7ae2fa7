"""The base classes of DataPipes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, ClassVar, TypeVar

from tshim.utils.data.dataset import Dataset, IterableDataset

__all__ = ["DFIterDataPipe", "DataChunk", "IterDataPipe", "MapDataPipe"]

_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)


class DataChunk(list[_T]):
    """The list that `batch` and `groupby` make, told apart from one that is a sample."""

    def __init__(self, items: Iterable[_T]) -> None:
        super().__init__(items)
        self.items = list(self)

    def as_str(self, indent: str = "") -> str:
        return f"{indent}[{', '.join(map(str, self))}]"

    def raw_iterator(self) -> Iterator[_T]:
        return iter(self.items)


class _Chainable:
    """Registered pipes are methods: `pipe.map(f)` is `Mapper(pipe, f)`."""

    functions: ClassVar[dict[str, Callable[..., Any]]]
    reduce_ex_hook: ClassVar[Any] = None
    getstate_hook: ClassVar[Any] = None
    str_hook: ClassVar[Any] = None
    repr_hook: ClassVar[Any] = None

    def __getattr__(self, name: str) -> Any:
        if name not in self.functions:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        method = functools.partial(self.functions[name], self)
        method.__doc__ = self.functions[name].__doc__
        return method

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.functions]

    @classmethod
    def register_function(cls, function_name: str, function: Callable[..., Any]) -> None:
        cls.functions[function_name] = function

    @classmethod
    def register_datapipe_as_function(
        cls, function_name: str, cls_to_register: Any, enable_df_api_tracing: bool = False
    ) -> None:
        if enable_df_api_tracing:
            raise NotImplementedError("enable_df_api_tracing: tshim does not implement DataFrame pipes")
        if function_name in cls.functions:
            raise Exception(f"the DataPipe function name {function_name!r} is already taken")
        cls.functions[function_name] = cls_to_register

    @classmethod
    def _set_hook(cls, name: str, hook: Any) -> None:
        kind = IterDataPipe if issubclass(cls, IterDataPipe) else MapDataPipe
        if hook is not None and getattr(kind, name) is not None:
            raise RuntimeError(f"a {name} is already set: set it to None first")
        setattr(kind, name, hook)

    @classmethod
    def set_getstate_hook(cls, hook_fn: Any) -> None:
        cls._set_hook("getstate_hook", hook_fn)

    @classmethod
    def set_reduce_ex_hook(cls, hook_fn: Any) -> None:
        cls._set_hook("reduce_ex_hook", hook_fn)

    def __getstate__(self) -> Any:
        hook = type(self).getstate_hook
        return vars(self) if hook is None else hook(vars(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        hook = type(self).reduce_ex_hook
        try:
            return super().__reduce_ex__(protocol) if hook is None else hook(self)
        except NotImplementedError:
            return super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        hook = type(self).repr_hook
        return type(self).__qualname__ if hook is None else hook(self)

    def __str__(self) -> str:
        hook = type(self).str_hook
        return type(self).__qualname__ if hook is None else hook(self)


def invalidated(pipe: Any) -> RuntimeError:
    return RuntimeError(
        f"This iterator has been invalidated, because another was made from the same {type(pipe).__name__}. "
        "To read one pipe twice at once, use `fork`."
    )


def _begin_pass(pipe: Any) -> int:
    pipe._pass += 1
    pipe.reset()
    return pipe._pass


def _guarded_generator(pipe: Any, start: Callable[..., Any]) -> Generator[Any, Any, None]:
    """The pass begins at the first `next`, as the generator's body does."""
    number, items, request = _begin_pass(pipe), start(pipe), None
    try:
        while True:
            if pipe._pass != number:
                raise invalidated(pipe)
            request = yield items.send(request)
    except StopIteration:
        return
    finally:
        items.close()


class _GuardedIterator:
    def __init__(self, pipe: Any, start: Callable[..., Any]) -> None:
        self._pipe, self._number = pipe, _begin_pass(pipe)
        self._items = start(pipe)

    def __iter__(self) -> _GuardedIterator:
        return self

    def __next__(self) -> Any:
        if self._pipe._pass != self._number:
            raise invalidated(self._pipe)
        return next(self._items)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_items"), name)


def _guard(start: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(start)
    def __iter__(pipe: Any) -> Any:
        if type(pipe).__iter__ is not __iter__:  # reached through `super()`, within a pass that has begun
            return start(pipe)
        return (_guarded_generator if lazy else _GuardedIterator)(pipe, start)

    lazy = inspect.isgeneratorfunction(start)
    return __iter__


class IterDataPipe(_Chainable, IterableDataset[_T_co]):
    """A stream. Define `__iter__`, and `reset` if there is state to clear before each pass.

    Only the newest iterator of a pipe is valid, since a pipe may keep the state of its pass.
    """

    functions: ClassVar[dict[str, Callable[..., Any]]] = {}
    _pass = 0

    def __init_subclass__(cls, guard: bool = True, **options: Any) -> None:
        super().__init_subclass__(**options)
        if guard and "__iter__" in vars(cls):
            cls.__iter__ = _guard(vars(cls)["__iter__"])  # type: ignore[method-assign]

    def __iter__(self) -> Iterator[_T_co]:
        return self  # type: ignore[return-value]  # for a subclass that defines `__next__`

    def reset(self) -> None:
        """Called before each pass. By default there is nothing to clear."""


class DFIterDataPipe(IterDataPipe[Any]):
    """A stream of data frames."""

    def _is_dfpipe(self) -> bool:
        return True


class MapDataPipe(_Chainable, Dataset[_T_co]):
    """Samples by key. Define `__getitem__` and `__len__`."""

    functions: ClassVar[dict[str, Callable[..., Any]]] = {}


class _Forwarding:
    """PyTorch wraps a pipe to pickle its lambdas. tshim's workers take those as they are, so this only forwards."""

    def __init__(self, datapipe: Any) -> None:
        self._datapipe = datapipe

    def __len__(self) -> int:
        return len(self._datapipe)


class _IterDataPipeSerializationWrapper(_Forwarding, IterDataPipe[_T_co]):
    def __iter__(self) -> Iterator[_T_co]:
        return iter(self._datapipe)


class _MapDataPipeSerializationWrapper(_Forwarding, MapDataPipe[_T_co]):
    def __getitem__(self, index: Any) -> Any:
        return self._datapipe[index]
