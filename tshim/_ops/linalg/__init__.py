"""Linear algebra: the products other than `matmul`, decompositions, solvers and matrix functions."""

from tshim._core.packages import gather

gather(globals())
