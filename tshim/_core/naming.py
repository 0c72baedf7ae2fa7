"""Classes that print under PyTorch's name for them."""


class TorchNamed(type):
    """Programs print `type(x)` and match on it, so these classes give their `torch` path.

    `__module__` stays truthful, which keeps pickles loadable without the import alias.
    """

    def __repr__(cls) -> str:
        if cls.__module__.startswith("tshim._"):
            return f"<class 'torch.{cls.__qualname__}'>"
        return super().__repr__().replace("<class 'tshim.", "<class 'torch.")
