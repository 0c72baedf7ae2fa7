"""Operators on signals, images and volumes: convolution, pooling, padding and resampling.

Each is written once for any `rank`, the number of trailing spatial dimensions.
"""

from tshim._core.packages import gather

gather(globals())
