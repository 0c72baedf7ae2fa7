"""Reductions, scans, sorting, searching and counting."""

from tshim._core.packages import gather

gather(globals())
