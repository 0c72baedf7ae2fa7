"""What torchvision and torchaudio ask their extensions about how they were built."""

from tshim._registry import composite


@composite("torchvision::_cuda_version() -> int")
def torchvision_cuda_version() -> int:
    return -1  # no CUDA toolkit


@composite("_torchaudio::cuda_version() -> int?")
def torchaudio_cuda_version() -> None:
    return None


@composite("_torchaudio::is_align_available() -> bool")
def is_align_available() -> bool:
    return True
