"""The base of context managers that also decorate functions."""

from tshim._core.contexts import ContextDecorator


class _DecoratorContextManager(ContextDecorator):
    """A subclass whose constructor takes arguments overrides `clone`."""

    def clone(self) -> "_DecoratorContextManager":
        return type(self)()
