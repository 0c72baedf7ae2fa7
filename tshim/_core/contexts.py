"""Context managers that also decorate functions."""

import copy
import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from tshim._core.mistakes import warn

F = TypeVar("F", bound=Callable[..., Any])


class ContextDecorator:
    """Each call of a decorated function enters a fresh clone. A generator is inside it only while it runs."""

    def clone(self) -> Any:
        return copy.copy(self)

    def __call__(self, orig_func: F) -> F:
        if inspect.isclass(orig_func):
            warn(
                "Decorating a class covers only its constructor, and makes it a function. Decorate its methods.",
                FutureWarning,
            )

        @functools.wraps(orig_func)
        def call(*args: Any, **kwargs: Any) -> Any:
            with self.clone():
                return orig_func(*args, **kwargs)

        @functools.wraps(orig_func)
        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator = orig_func(*args, **kwargs)
            resume, sent = generator.send, None
            while True:
                try:
                    with self.clone():
                        value = resume(sent)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, sent = generator.send, (yield value)
                except BaseException as error:
                    resume, sent = generator.throw, error

        return cast(F, generate if inspect.isgeneratorfunction(orig_func) else call)
