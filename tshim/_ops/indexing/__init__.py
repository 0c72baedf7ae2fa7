"""Operators that read or write the elements that an index or a mask picks."""

from tshim._core.packages import gather

gather(globals())
