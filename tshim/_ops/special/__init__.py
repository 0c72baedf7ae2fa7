"""Special functions. Their coefficients are worked out from each function's series, not fitted."""

from tshim._core.packages import gather

gather(globals())
