"""Every module that PyTorch pickled before 1.3 has a `_backend`, which is rebuilt by a call of this function."""


def _get_thnn_function_backend() -> None:
    """None: nothing reads a module's `_backend`."""
