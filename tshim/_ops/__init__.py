"""The definitions of the operators, one file for each family. Importing a file registers them."""

from tshim._core.packages import upward
from tshim._ops import (
    advanced_indexing,
    arithmetic,
    by_products,
    compensated,
    copies,
    creation,
    derivation,
    dirichlet_gradient,
    foreach,
    helpers,
    indexing,
    linalg,
    loss_scaling,
    matmul,
    multiplying,
    nn,
    optimizers,
    pointwise,
    queries,
    random,
    rearrange,
    reduction,
    reinterpret,
    semi_structured,
    slices,
    slopes,
    special,
    spectral,
    views,
    vision,
)


def __getattr__(name: str) -> object:
    """PyTorch's module of this name has the classes of `torch.ops`."""
    if name == "ops":
        return upward.ops
    if name not in ("HigherOrderOperator", "OpOverload", "OpOverloadPacket", "_OpNamespace"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(upward.ops, name)
