"""The names that functorch had on trial."""

from tshim.func import hessian, jacfwd, jvp, replace_all_batch_norm_modules_
from tshim.fx.experimental.proxy_tensor import make_fx

__all__ = ["hessian", "jacfwd", "jvp", "make_fx", "replace_all_batch_norm_modules_"]
