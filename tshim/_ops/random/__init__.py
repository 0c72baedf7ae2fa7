"""Random operators. Each is a composite over the primitive draws in `laws`."""

from tshim._core.packages import gather

gather(globals())
