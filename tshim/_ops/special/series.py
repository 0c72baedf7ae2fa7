"""Tools for evaluating special functions accurately."""

import functools
from collections.abc import Sequence

import numpy as np

from tshim._core.casting import cast
from tshim._ops.helpers import Array
from tshim._ops.pointwise.rules import Function


def in_double(function: Function) -> Function:
    """Compute in float64 and round once, for formulas that lose digits to cancellation."""

    @functools.wraps(function)
    def call(*arrays: Array) -> Array:
        return function(*(cast(array, np.float64) for array in arrays)).astype(arrays[0].dtype)

    return call


def power_series(coefficients: Sequence[float], x: Array) -> Array:
    """The sum of `coefficients[k] * x**k`."""
    return functools.reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients))
