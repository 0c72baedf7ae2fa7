"""Switches for how `Module.to` treats parameters. Only PyTorch's default, which converts in place, is implemented."""

from tshim._placeholders import refuse


def get_overwrite_module_params_on_conversion() -> bool:
    """False: a converted parameter is the same object."""
    return False


def set_overwrite_module_params_on_conversion(value: bool) -> None:
    """Only False is accepted."""
    if value:
        refuse(f"{__name__}.set_overwrite_module_params_on_conversion(True)")


def get_swap_module_params_on_conversion() -> bool:
    """False: a converted parameter gets new data, and is not swapped with another."""
    return False


def set_swap_module_params_on_conversion(value: bool) -> None:
    """Only False is accepted."""
    if value:
        refuse(f"{__name__}.set_swap_module_params_on_conversion(True)")
