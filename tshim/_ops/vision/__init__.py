"""Operators on signals, images and volumes: convolution, pooling, padding and resampling.

Each is written once for any `rank`, the number of trailing spatial dimensions.
"""

from tshim._ops.vision import (
    arguments,
    average_pooling,
    convolution,
    convolution_forms,
    correlation,
    filters,
    formats,
    grid_sampling,
    max_pooling,
    padding,
    rearranging,
    upsampling,
    windows,
)
