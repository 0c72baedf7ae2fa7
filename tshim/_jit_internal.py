"""What TorchScript's compiler is told about Python functions. Here they run as they are."""

from collections.abc import Callable

from tshim.jit import unused

# The functions that choose between two others by a flag. tshim writes each as one function.
boolean_dispatched: dict[Callable[..., object], dict[str, object]] = {}

_copy_to_script_wrapper = unused
