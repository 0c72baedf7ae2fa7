"""The chi-squared distribution."""

from typing import Any

from tshim import Size
from tshim.distributions import constraints
from tshim.distributions.distribution import Value
from tshim.distributions.gamma import Gamma

__all__ = ["Chi2"]


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal variables."""

    arg_constraints = {"df": constraints.positive}
    df = property(lambda self: 2 * self.concentration)

    def __init__(self, df: Value, validate_args: bool | None = None) -> None:
        super().__init__(df / 2, 0.5, validate_args)

    def _expanded(self, name: str, value: Any, batch_shape: Size) -> Any:
        return value.expand(batch_shape) if name in Gamma.arg_constraints else value
