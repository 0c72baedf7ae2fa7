"""Fourier transforms, short-time transforms and window functions."""

from tshim._core.packages import gather

gather(globals())
