"""The table of ATen schemas, and the one definition of each operator.

`schemas.tsv` holds the interface facts of PyTorch's `native_functions.yaml`: schemas, Python bindings, tags, and the
name and saved tensors of each graph node. `tools/generate_schemas.py` writes it, and `autogen.tsv`, the overloads that
follow from declared ones. Each entry is implemented, or `table.exclude` gives the reason that it raises.

`derive("gelu_backward")` defines a backward operator as `jax.vjp` of its forward kernel. `_ops/backward`, `internal`
and `vendor` load when a call first finds no definition. `_ops/extensions` has the operators of other packages, whose
schemas start with a namespace such as `torchvision::`. It loads once such a package has called `ops.load_library`.
"""

from tshim._registry.definitions import Host, composite, generic, kernel, pointwise, view
from tshim._registry.namespace import aten
from tshim._registry.promotion import Promote
from tshim._registry.table import entries

__all__ = ["Host", "Promote", "aten", "composite", "entries", "generic", "kernel", "pointwise", "view"]
