"""The methods of Tensor, and the functions that make tensors from Python data."""

import tshim._dispatch.dispatch  # noqa: F401  (which makes `aten` callable)
from tshim._tensor import (
    callbacks,
    conversion,
    dlpack,
    gradients,
    jagged,
    legacy_types,
    loans,
    operators,
    passes,
    pinning,
    rare_methods,
    sequences,
    sharing,
    subclasses,
    subscripts,
    transform_primitives,
    writes,
)
from tshim._tensor.construction import as_tensor, asarray, from_numpy, frombuffer, is_tensor, tensor
from tshim._tensor.exchange import from_dlpack, to_dlpack
from tshim._tensor.queries import get_device, is_distributed, typename
from tshim._tensor.sparse import (
    dsmm,
    hsmm,
    saddmm,
    sparse_bsc_tensor,
    sparse_bsr_tensor,
    sparse_compressed_tensor,
    sparse_coo_tensor,
    sparse_csc_tensor,
    sparse_csr_tensor,
    spmm,
)
from tshim._tensor.storages import TypedStorage, UntypedStorage, is_storage

__all__ = [
    "TypedStorage",
    "UntypedStorage",
    "as_tensor",
    "asarray",
    "dsmm",
    "from_dlpack",
    "from_numpy",
    "frombuffer",
    "get_device",
    "hsmm",
    "is_distributed",
    "is_storage",
    "is_tensor",
    "saddmm",
    "sparse_bsc_tensor",
    "sparse_bsr_tensor",
    "sparse_compressed_tensor",
    "sparse_coo_tensor",
    "sparse_csc_tensor",
    "sparse_csr_tensor",
    "spmm",
    "tensor",
    "to_dlpack",
    "typename",
]
