"""Reductions and normalisations that leave out the elements where a mask is false."""

from tshim._compat.placeholders import declare
from tshim.masked._elementwise import cumprod, cumsum, log_softmax, logaddexp, normalize, softmax, softmin
from tshim.masked._reductions import amax, amin, argmax, argmin, logsumexp, mean, median, norm, prod, std, sum, var

__all__ = [
    "amax",
    "amin",
    "argmax",
    "argmin",
    "cumprod",
    "cumsum",
    "log_softmax",
    "logaddexp",
    "logsumexp",
    "mean",
    "median",
    "norm",
    "normalize",
    "prod",
    "softmax",
    "softmin",
    "std",
    "sum",
    "var",
]


declare(__name__, "", {"": "MaskedTensor"})
