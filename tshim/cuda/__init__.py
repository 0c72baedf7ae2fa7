"""JAX's GPUs, under the names that PyTorch gives CUDA devices."""

from typing import Any

from tshim._compat.placeholders import declare, placeholder, refuse
from tshim._core.cards import AcceleratorError
from tshim._core.device import available
from tshim._core.faults import OutOfMemoryError
from tshim._devices import Selection, locate, markers, select
from tshim.cuda import amp, comm, graphs, memory, nccl, nvtx, profiler, random, sparse, streams
from tshim.cuda._legacy import (
    BFloat16Storage,
    BFloat16Tensor,
    BoolStorage,
    BoolTensor,
    ByteStorage,
    ByteTensor,
    CharStorage,
    CharTensor,
    ComplexDoubleStorage,
    ComplexFloatStorage,
    DoubleStorage,
    DoubleTensor,
    FloatStorage,
    FloatTensor,
    HalfStorage,
    HalfTensor,
    IntStorage,
    IntTensor,
    LongStorage,
    LongTensor,
    ShortStorage,
    ShortTensor,
)
from tshim.cuda._properties import (
    _CudaDeviceProperties,
    can_device_access_peer,
    get_arch_list,
    get_device_capability,
    get_device_name,
    get_device_properties,
    get_gencode_flags,
    is_bf16_supported,
    is_tf32_supported,
)
from tshim.cuda.graphs import CUDAGraph, graph, graph_pool_handle, is_current_stream_capturing, make_graphed_callables
from tshim.cuda.memory import (
    CUDAPluggableAllocator,
    MemPool,
    caching_allocator_alloc,
    caching_allocator_delete,
    caching_allocator_disabled,
    caching_allocator_enable,
    change_current_allocator,
    device_memory_used,
    empty_cache,
    get_allocator_backend,
    get_per_process_memory_fraction,
    host_memory_stats,
    host_memory_stats_as_nested_dict,
    ipc_collect,
    list_gpu_processes,
    max_memory_allocated,
    max_memory_cached,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_cached,
    memory_reserved,
    memory_snapshot,
    memory_stats,
    memory_stats_as_nested_dict,
    memory_summary,
    reset_accumulated_host_memory_stats,
    reset_accumulated_memory_stats,
    reset_max_memory_allocated,
    reset_max_memory_cached,
    reset_peak_host_memory_stats,
    reset_peak_memory_stats,
    set_per_process_memory_fraction,
    use_mem_pool,
)
from tshim.cuda.random import (
    default_generators,
    get_rng_state,
    get_rng_state_all,
    initial_seed,
    manual_seed,
    manual_seed_all,
    seed,
    seed_all,
    set_rng_state,
    set_rng_state_all,
)
from tshim.cuda.streams import (
    Event,
    ExternalStream,
    Stream,
    StreamContext,
    current_stream,
    default_stream,
    get_stream_from_external,
    set_stream,
    stream,
)

__all__ = [
    "AcceleratorError",
    "BFloat16Storage",
    "BFloat16Tensor",
    "BoolStorage",
    "BoolTensor",
    "ByteStorage",
    "ByteTensor",
    "CUDAGraph",
    "CUDAPluggableAllocator",
    "CharStorage",
    "CharTensor",
    "ComplexDoubleStorage",
    "ComplexFloatStorage",
    "CudaError",
    "DeferredCudaCallError",
    "DoubleStorage",
    "DoubleTensor",
    "Event",
    "ExternalStream",
    "FloatStorage",
    "FloatTensor",
    "GreenContext",
    "HalfStorage",
    "HalfTensor",
    "IntStorage",
    "IntTensor",
    "LongStorage",
    "LongTensor",
    "MemPool",
    "OutOfMemoryError",
    "ShortStorage",
    "ShortTensor",
    "Stream",
    "StreamContext",
    "amp",
    "caching_allocator_alloc",
    "caching_allocator_delete",
    "caching_allocator_disabled",
    "caching_allocator_enable",
    "can_device_access_peer",
    "change_current_allocator",
    "check_error",
    "clock_rate",
    "comm",
    "cudaStatus",
    "cudart",
    "current_blas_handle",
    "current_device",
    "current_solver_handle",
    "current_stream",
    "default_generators",
    "default_stream",
    "device",
    "device_count",
    "device_memory_used",
    "device_of",
    "empty_cache",
    "get_allocator_backend",
    "get_arch_list",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "get_gencode_flags",
    "get_per_process_memory_fraction",
    "get_rng_state",
    "get_rng_state_all",
    "get_stream_from_external",
    "get_sync_debug_mode",
    "graph",
    "graph_pool_handle",
    "graphs",
    "has_half",
    "has_magma",
    "host_memory_stats",
    "host_memory_stats_as_nested_dict",
    "init",
    "initial_seed",
    "ipc_collect",
    "is_available",
    "is_bf16_supported",
    "is_current_stream_capturing",
    "is_initialized",
    "is_tf32_supported",
    "jiterator",
    "list_gpu_processes",
    "make_graphed_callables",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_cached",
    "max_memory_reserved",
    "mem_get_info",
    "memory",
    "memory_allocated",
    "memory_cached",
    "memory_reserved",
    "memory_snapshot",
    "memory_stats",
    "memory_stats_as_nested_dict",
    "memory_summary",
    "memory_usage",
    "nccl",
    "nvtx",
    "power_draw",
    "profiler",
    "random",
    "reset_accumulated_host_memory_stats",
    "reset_accumulated_memory_stats",
    "reset_max_memory_allocated",
    "reset_max_memory_cached",
    "reset_peak_host_memory_stats",
    "reset_peak_memory_stats",
    "seed",
    "seed_all",
    "set_device",
    "set_per_process_memory_fraction",
    "set_rng_state",
    "set_rng_state_all",
    "set_stream",
    "set_sync_debug_mode",
    "sparse",
    "stream",
    "streams",
    "synchronize",
    "temperature",
    "tunable",
    "use_mem_pool",
    "utilization",
]

has_half, has_magma = True, False

_ADVICE = "XLA does not let other code into its CUDA state."
GreenContext = placeholder(__name__, "GreenContext", _ADVICE)
cudart = placeholder(__name__, "cudart", _ADVICE)
current_blas_handle = placeholder(__name__, "current_blas_handle", _ADVICE)
current_solver_handle = placeholder(__name__, "current_solver_handle", _ADVICE)
_ADVICE = "Ask nvidia-smi or pynvml."
clock_rate = placeholder(__name__, "clock_rate", _ADVICE)
memory_usage = placeholder(__name__, "memory_usage", _ADVICE)
power_draw = placeholder(__name__, "power_draw", _ADVICE)
temperature = placeholder(__name__, "temperature", _ADVICE)
utilization = placeholder(__name__, "utilization", _ADVICE)
declare(
    __name__,
    "XLA writes, tunes and feeds its own kernels.",
    {
        "gds": "GdsFile gds_deregister_buffer gds_register_buffer",
        "green_contexts": "GreenContext",
        "jiterator": "_create_jit_fn _create_multi_output_jit_fn",
        "tunable": """enable get_filename get_max_tuning_duration get_max_tuning_iterations get_results
            get_rotating_buffer_size get_validators is_enabled mgpu_tune_gemm_in_file read_file record_untuned_enable
            record_untuned_is_enabled set_filename set_max_tuning_duration set_max_tuning_iterations
            set_numerical_check_tolerances set_rotating_buffer_size tune_gemm_in_file tuning_enable
            tuning_is_enabled""",
    },
)


class DeferredCudaCallError(Exception):
    """For `except` clauses. tshim puts off no call until CUDA starts."""


class CudaError(RuntimeError):
    """A status of the CUDA runtime, as an exception."""

    def __init__(self, code: int) -> None:
        super().__init__(f"CUDA runtime error ({code})")


class cudaStatus:
    """The two statuses of the CUDA runtime that are no errors."""

    SUCCESS, ERROR_NOT_READY = 0, 34


def check_error(res: int) -> None:
    """Raise CudaError unless a status of the CUDA runtime is success."""
    if res != cudaStatus.SUCCESS:
        raise CudaError(res)


def device_count() -> int:
    """How many GPUs this process has."""
    return len(available("cuda"))


def is_available() -> bool:
    """Whether tensors can be put on "cuda": that is, whether JAX has a GPU.

    That takes the `cuda` extra of tshim, and a driver. `tshim info` lists the devices that were found.

    Example:
        >>> import tshim as torch
        >>> device = "cuda" if torch.cuda.is_available() else "cpu"
        >>> torch.ones(2, device=device).device.type == device
        True
    """
    return device_count() > 0


# JAX starts all its devices when it is first asked about any.
is_initialized = is_available


def init() -> None:
    """Raise unless there is a GPU."""
    current_device()


def _lazy_call(callable: Any) -> None:
    """Call a function that needs a GPU, unless there is none."""
    if is_available():
        callable()


def current_device() -> int:
    """The index that "cuda" stands for."""
    return locate("cuda", None).index or 0


def set_device(device: Any) -> None:
    """Choose the GPU that "cuda" stands for in this thread."""
    select("cuda", device)


class device(Selection):
    """`set_device` for a block."""

    def __init__(self, device: Any) -> None:
        super().__init__("cuda", device)


class device_of(device):
    """`set_device` to a tensor's GPU for a block, if it is on one."""

    def __init__(self, obj: Any) -> None:
        super().__init__(obj.device if obj.is_cuda else None)


def synchronize(device: Any = None) -> None:
    """Wait for the GPU's kernels to finish."""
    markers.synchronize(locate("cuda", device))


def set_sync_debug_mode(debug_mode: int | str) -> None:
    """Only the mode that reports nothing, 0 or "default", is implemented."""
    if debug_mode in (1, 2, "warn", "error"):
        refuse(f"{__name__}.set_sync_debug_mode({debug_mode!r})", "tshim.stats().waits counts the waits.")
    if debug_mode not in (0, "default"):
        raise RuntimeError(f"invalid value of debug_mode, {debug_mode!r}: it is 'default', 'warn' or 'error'")


def get_sync_debug_mode() -> int:
    """0, the one mode that can be set."""
    return 0
