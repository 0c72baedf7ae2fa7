"""The arguments of one call, as `get_supported_dtypes` takes them."""

from collections.abc import Callable
from typing import Any


class SampleInput:
    """The call `op(input, *args, **kwargs)`. Give the arguments in line, or as `args=` and `kwargs=`."""

    def __init__(
        self,
        input: Any,
        *var_args: Any,
        args: tuple[Any, ...] | None = None,
        kwargs: dict[str, Any] | None = None,
        output_process_fn_grad: Callable[[Any], Any] | None = None,
        broadcasts_input: bool | None = None,
        name: str | None = None,
        **var_kwargs: Any,
    ) -> None:
        if (var_args or var_kwargs) and (args is not None or kwargs is not None):
            raise AssertionError("Give a SampleInput its arguments in line or as `args=` and `kwargs=`, not both.")
        self.input = input
        self.args = var_args if args is None else args
        self.kwargs = var_kwargs if kwargs is None else kwargs
        self.output_process_fn_grad = output_process_fn_grad or (lambda output: output)
        self.broadcasts_input = bool(broadcasts_input)
        self.name = name or ""

    def __repr__(self) -> str:
        fields = ("input", "args", "kwargs", "broadcasts_input", "name")
        return f"SampleInput({', '.join(f'{field}={getattr(self, field)!r}' for field in fields)})"
