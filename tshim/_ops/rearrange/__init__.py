"""Operators that build a tensor from a pattern, or from other tensors laid out anew."""

from tshim._core.packages import gather

gather(globals())
