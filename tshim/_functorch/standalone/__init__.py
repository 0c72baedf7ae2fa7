"""What `import functorch` gives: the package that came before `func`."""

from tshim._compat.placeholders import declare
from tshim._core.packages import on_first_use
from tshim._functorch.make_functional import (
    FunctionalModule,
    FunctionalModuleWithBuffers,
    combine_state_for_ensemble,
    make_functional,
    make_functional_with_buffers,
)
from tshim.func import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp, vmap
from tshim.torch_version import __version__ as __version__

__all__ = [
    "FunctionalModule",
    "FunctionalModuleWithBuffers",
    "combine_state_for_ensemble",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "make_functional",
    "make_functional_with_buffers",
    "vjp",
    "vmap",
]

declare(
    __name__,
    "",
    {
        "": "functionalize",
        "compile": "aot_function aot_module make_boxed_func memory_efficient_fusion",
        "dim": "Dim DimList Tensor dimlists dims",
    },
)

__getattr__ = on_first_use(__name__, experimental="make_fx")
