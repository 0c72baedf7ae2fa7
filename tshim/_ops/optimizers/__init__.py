"""The update rules of the optimizers. Each is one operator that steps a whole list of parameters."""

from tshim._core.packages import gather

gather(globals())
