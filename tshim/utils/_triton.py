"""Whether Triton's kernels can run. They take pointers to libtorch's tensors, so never, even if it is installed."""


def has_triton() -> bool:
    return False
