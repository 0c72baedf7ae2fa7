"""Carrying an exception, with its traceback as text, out of a thread or a process."""

import copy
import sys
import traceback
from types import TracebackType
from typing import NoReturn, Self


class _Verbatim(str):
    """KeyError shows the `repr` of its argument, which would put a traceback on one line."""

    def __repr__(self) -> str:
        return str(self)


class ExceptionWrapper:
    """Holds the exception that is being handled, or that of `exc_info`, to be raised again somewhere else."""

    def __init__(
        self,
        exc_info: tuple[type[BaseException], BaseException, TracebackType | None] | None = None,
        where: str = "in background",
    ) -> None:
        error = sys.exception() if exc_info is None else exc_info[1]
        if error is None:
            raise RuntimeError("ExceptionWrapper needs exc_info, unless an exception is being handled")
        self.exc_type: type[BaseException] = type(error)
        self.exc_msg, self.where = "".join(traceback.format_exception(error)), where
        self.message = f"Caught {self.exc_type.__name__} {where}.\nOriginal {self.exc_msg}"
        self.spare: BaseException | None = None
        if self._rebuilt() is None:
            try:
                self.spare = copy.copy(error)
            except Exception:
                self.spare = None

    def _rebuilt(self) -> BaseException | None:
        try:
            return self.exc_type(_Verbatim(self.message) if issubclass(self.exc_type, KeyError) else self.message)
        except Exception:
            return None

    def simplified(self) -> Self:
        """For an exception that cannot be pickled."""
        self.exc_type, self.spare = RuntimeError, None
        return self

    def exception(self) -> BaseException:
        """Of the original class, unless that can neither be made from a message nor be copied."""
        spare, self.spare = self.spare, None  # kept, it would form a cycle with its traceback, and so keep the workers
        if spare is None:
            rebuilt = self._rebuilt()
            return RuntimeError(self.message) if rebuilt is None else rebuilt
        spare.add_note(self.message)
        return spare

    def reraise(self) -> NoReturn:
        raise self.exception()
