"""PyTorch's Python API on pure JAX."""

import importlib.util
import sys as _sys
import typing as _typing
import warnings as _warnings
from math import e, inf, nan, pi

from tshim import _tensor, _utils, functional
from tshim._compat import former_paths as _former_paths
from tshim._core import dtypes as _dtypes
from tshim._core import packages as _packages
from tshim._core.device import device, get_default_device, set_default_device
from tshim._core.dtypes import dtype, get_default_dtype, set_default_dtype
from tshim._core.formats import (
    channels_last,
    channels_last_3d,
    contiguous_format,
    jagged,
    layout,
    memory_format,
    preserve_format,
    sparse_bsc,
    sparse_bsr,
    sparse_coo,
    sparse_csc,
    sparse_csr,
    strided,
)
from tshim._core.generator import Generator, default_generator
from tshim._core.limits import finfo, iinfo
from tshim._core.printing import set_printoptions
from tshim._core.qschemes import (
    per_channel_affine,
    per_channel_affine_float_qparams,
    per_channel_symmetric,
    per_tensor_affine,
    per_tensor_symmetric,
    qscheme,
)
from tshim._core.sizes import Size
from tshim._core.tensor import Tensor
from tshim._dispatch import dispatch as _operators
from tshim._dispatch import overrides as _overrides
from tshim._execute.executables import stats
from tshim._tensor import (
    TypedStorage,
    UntypedStorage,
    as_tensor,
    asarray,
    dsmm,
    from_dlpack,
    from_numpy,
    frombuffer,
    get_device,
    hsmm,
    is_distributed,
    is_storage,
    is_tensor,
    saddmm,
    sparse_bsc_tensor,
    sparse_bsr_tensor,
    sparse_compressed_tensor,
    sparse_coo_tensor,
    sparse_csc_tensor,
    sparse_csr_tensor,
    spmm,
    tensor,
    to_dlpack,
    typename,
)
from tshim._tensor import legacy_types as _legacy_types
from tshim._tensor import subclasses as _tensor_subclasses
from tshim._utils import _rebuild_from_type_v2
from tshim.autograd.grad_mode import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    is_inference_mode_enabled,
    no_grad,
    set_grad_enabled,
)
from tshim.functional import (
    _segment_reduce,
    atleast_1d,
    atleast_2d,
    atleast_3d,
    block_diag,
    broadcast_shapes,
    broadcast_tensors,
    cartesian_prod,
    cdist,
    chain_matmul,
    eig,
    einsum,
    lobpcg,
    lstsq,
    lu,
    matrix_rank,
    meshgrid,
    nonzero,
    norm,
    numel,
    pca_lowrank,
    solve,
    split,
    stft,
    svd_lowrank,
    symeig,
    tensordot,
    unique,
    unique_consecutive,
    unravel_index,
)
from tshim.torch_version import __version__

# All that a layer uses of a higher one, as `packages.upward.<name>`. Beside each is the API that forces it.
_packages.upward.paths.update(
    ao="tshim.ao",  # older paths such as `nn.quantized`, and layers whose `from_float` runs `prepare`
    compile="tshim:compile",  # `Module.compile`
    data_parallel="tshim.distributed._data_parallel",  # `nn.parallel.DistributedDataParallel`
    decompose="tshim._compat.torch_dispatch.calls:decompose",  # `OpOverload.decompose`
    DISPATCH="tshim._compat.torch_dispatch.interpreter:DISPATCH",  # `__torch_dispatch__`
    distributed="tshim.distributed",  # `nn.SyncBatchNorm`
    sync_batch_norm="tshim.distributed._batch_norm:batch_norm",  # `nn.SyncBatchNorm`
    func="tshim.func",  # `flex_attention`, and forward mode in `gradcheck` and `jacobian`
    get_device_module="tshim._devices:get_device_module",  # `_utils._get_device_module`
    is_compiling="tshim.compiler:is_compiling",  # `_utils.is_compiling`
    jit_archives="tshim.jit._serialization",  # `ScriptModule.save` and `.graph`
    load="tshim.serialization:load",  # `storage._load_from_bytes`
    operator_signatures="tshim.fx.operator_schemas:get_signature_for_torch_op",  # `overrides.get_testing_overrides`
    ops="tshim.ops",  # `_ops.OpOverload`
    Parameter="tshim.nn.parameter:Parameter",  # `_utils._rebuild_parameter`
    pickling="tshim._utils",  # a storage's `__reduce__`
    nn_functional="tshim.nn.functional",  # `overrides.get_overridable_functions`
    rebuild_quantized="tshim._kinds.quantized.conversion:rebuild",  # `_utils._rebuild_qtensor`
    # Operators that load when a call first needs them.
    collective_operators="tshim.distributed._operators",
    decomposed_operators="tshim.ao.quantization.fx._decomposed",
    profiler_operators="tshim.compiler._profiler_operators",
    extension_operators="tshim._ops.extensions",
    rare_operators="tshim._ops.rare",
    **{family: f"tshim._kinds.{family}" for family in ("sparse", "quantized", "nested", "complex32")},
)

_sys.meta_path.append(_former_paths.Finder())

newaxis = None
legacy_contiguous_format = contiguous_format

# A function that is written in Python stands instead of the generated one of its name.
globals().update(_operators.operators("torch") | globals())
_overrides.publish(globals(), ["as_tensor", "asarray", "tensor"], by_subclasses=False)
_tensor_subclasses.publish_methods()
vars(_tensor)["_rebuild_from_type_v2"] = _rebuild_from_type_v2  # where PyTorch's plain pickles look for it
globals().update(_dtypes.BY_NAME, **_dtypes.ALIASES)
globals().update(_legacy_types.tensor_types("cpu", __name__))

# Names that are imported on first use, by the module that has them. So is every sub-package.
_LAZY = {
    "random": "manual_seed seed initial_seed get_rng_state set_rng_state",
    "ops": "Tag",
    "func": "vmap",
    "amp.autocast_mode": "autocast get_autocast_dtype is_autocast_enabled set_autocast_dtype set_autocast_enabled",
    "amp.grad_scaler": "GradScaler",
    "amp._older": """get_autocast_cpu_dtype get_autocast_gpu_dtype is_autocast_cpu_enabled set_autocast_cpu_dtype
        set_autocast_cpu_enabled set_autocast_gpu_dtype get_autocast_xla_dtype set_autocast_xla_dtype
        is_autocast_xla_enabled set_autocast_xla_enabled""",
    "autograd.anomaly_mode": "is_anomaly_check_nan_enabled is_anomaly_enabled set_anomaly_enabled",
    "compiler": "compile explain",
    "_higher_order_ops": "cond while_loop",
    "serialization": "save load",
    "storage": """Storage BFloat16Storage BoolStorage ByteStorage CharStorage ComplexDoubleStorage ComplexFloatStorage
        DoubleStorage FloatStorage HalfStorage IntStorage LongStorage ShortStorage QInt8Storage QInt32Storage
        QUInt8Storage QUInt4x2Storage QUInt2x4Storage""",
    "_dropin.finder": "install",
    "_settings": """get_num_threads set_num_threads get_float32_matmul_precision set_float32_matmul_precision
        are_deterministic_algorithms_enabled use_deterministic_algorithms set_default_tensor_type
        get_num_interop_threads set_num_interop_threads is_deterministic_algorithms_warn_only_enabled
        get_deterministic_debug_mode set_deterministic_debug_mode set_flush_denormal is_autocast_cache_enabled
        set_autocast_cache_enabled clear_autocast_cache is_warn_always_enabled set_warn_always has_lapack has_mkl
        has_openmp has_spectral""",
    "_compat.symbolic": """_assert _check _check_tensor_all _check_tensor_all_with _check_value _check_with
        SymBool SymFloat SymInt sym_float sym_int sym_ite sym_max sym_min sym_not sym_sqrt sym_sum""",
    "_compat.absent_dtypes": """float4_e2m1fn_x2 int1 int2 int3 int4 int5 int6 int7 uint1 uint2 uint3 uint4 uint5
        uint6 uint7 bit bits8 bits16 bits1x8 bits2x4 bits4x2""",
    "signal": "windows",
    "classes": "ScriptObject",
    "_tensor.storages": "StorageBase",
    "_C._torchscript": "DeviceObjType FloatType TensorType",
    "_kinds.quantized.recurrent": "quantized_gru quantized_lstm",
    "jit": "fork wait Future ScriptModule",
    "_core.cards": "AcceleratorError",
    "_devices": "Event Stream get_device_module",
    "_C": """DisableTorchFunction DisableTorchFunctionSubclass DispatchKey DispatchKeySet OutOfMemoryError
        PyTorchFileReader PyTorchFileWriter""",
}
_HOMES = {name: home for home, names in _LAZY.items() for name in names.split()}


def __getattr__(name: str) -> _typing.Any:
    if name in _HOMES:
        found = globals()[name] = getattr(importlib.import_module(f"tshim.{_HOMES[name]}"), name)
        return found
    if name == "set_vital":
        _warnings.warn("'set_vital' is deprecated, and does nothing", stacklevel=2)
        return lambda *args: None
    if name == "torch":  # PyTorch's root imports itself, and programs have come to write `torch.torch.Tensor`
        return _sys.modules[__name__]
    is_module_name = name.isidentifier() and (name in ("__config__", "__future__") or name[:2] != "__")
    if is_module_name and importlib.util.find_spec(f"tshim.{name}"):
        return importlib.import_module(f"tshim.{name}")
    raise AttributeError(f"module 'tshim' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
