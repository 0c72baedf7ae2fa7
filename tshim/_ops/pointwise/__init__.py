"""Operators that work on each element by itself. The four basic ones are in `arithmetic`, beside this package."""

from tshim._core.packages import gather

gather(globals())
