"""Datasets that are chained from small steps."""

from tshim.utils.data.datapipes import iter, map, utils

__all__ = ["iter", "map", "utils"]
