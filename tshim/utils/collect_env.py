"""A description of the environment for bug reports: `python -m torch.utils.collect_env`."""

import importlib.metadata
import os
import platform
import subprocess
import sys
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tshim import cuda, version
from tshim.backends import cudnn

_PACKAGES = "torch", "tshim", "jax", "numpy", "scipy", "optax", "ml_dtypes", "nvidia", "libtpu", "triton", "onnx"


class SystemEnv(NamedTuple):
    """PyTorch's fields. Those about its compilers and native libraries are None."""

    torch_version: str | None = None
    is_debug_build: str | None = None
    cuda_compiled_version: str | None = None
    gcc_version: str | None = None
    clang_version: str | None = None
    cmake_version: str | None = None
    os: str | None = None
    libc_version: str | None = None
    python_version: str | None = None
    python_platform: str | None = None
    is_cuda_available: str | None = None
    cuda_runtime_version: str | None = None
    cuda_module_loading: str | None = None
    nvidia_driver_version: str | None = None
    nvidia_gpu_models: str | None = None
    cudnn_version: str | None = None
    is_xpu_available: str | None = None
    pip_version: str | None = None
    pip_packages: str | None = None
    conda_packages: str | None = None
    hip_compiled_version: str | None = None
    hip_runtime_version: str | None = None
    miopen_runtime_version: str | None = None
    caching_allocator_config: str | None = None
    is_xnnpack_available: str | None = None
    cpu_info: str | None = None


_LABELS = {
    "torch_version": "PyTorch version",
    "is_debug_build": "Is debug build",
    "os": "OS",
    "libc_version": "Libc version",
    "python_version": "Python version",
    "python_platform": "Python platform",
    "is_cuda_available": "Is CUDA available",
    "cuda_runtime_version": "CUDA runtime version",
    "nvidia_gpu_models": "GPU models and configuration",
    "cudnn_version": "cuDNN version",
    "cpu_info": "CPU",
}


def run(command: str | list[str]) -> tuple[int, str, str]:
    """A command's exit status, output and errors."""
    done = subprocess.run(command, shell=isinstance(command, str), capture_output=True, text=True, check=False)
    return done.returncode, done.stdout.strip(), done.stderr.strip()


def get_pip_packages(run_lambda: Callable[..., object] = run, patterns: Iterable[str] | None = None) -> tuple[str, str]:
    """The installer's name, and a line for each installed package whose name holds one of the patterns."""
    wanted = tuple(patterns or _PACKAGES)
    installed = {f"{each.name}=={each.version}" for each in importlib.metadata.distributions()}
    return "pip3", "\n".join(sorted(line for line in installed if any(part in line for part in wanted)))


def get_env_info() -> SystemEnv:
    """The facts, each as text."""
    installer, packages = get_pip_packages()
    cards = [f"GPU {index}: {cuda.get_device_name(index)}" for index in range(cuda.device_count())]
    return SystemEnv(
        torch_version=version.__version__,
        is_debug_build=str(version.debug),
        os=f"{platform.system()} {platform.release()} ({platform.machine()})",
        libc_version="-".join(filter(None, platform.libc_ver())) or None,
        python_version=" ".join(sys.version.split()),
        python_platform=platform.platform(),
        is_cuda_available=str(cuda.is_available()),
        cuda_runtime_version=version.cuda,
        nvidia_gpu_models="\n".join(cards) or None,
        cudnn_version=str(cudnn.version()) if cudnn.is_available() else None,
        is_xpu_available="False",
        pip_version=installer,
        pip_packages=packages,
        is_xnnpack_available="False",
        cpu_info=f"{platform.processor() or platform.machine()}, {os.cpu_count()} cores",
    )


def pretty_str(envinfo: SystemEnv) -> str:
    """The facts as a report."""
    facts = [f"{label}: {getattr(envinfo, field) or 'None'}" for field, label in _LABELS.items()]
    packages = [f"[{envinfo.pip_version}] {line}" for line in (envinfo.pip_packages or "").splitlines()]
    return "\n".join([*facts, "", "Versions of relevant libraries:", *packages])


def get_pretty_env_info() -> str:
    """The report for this environment."""
    return pretty_str(get_env_info())


def main() -> None:
    print(get_pretty_env_info())


if __name__ == "__main__":
    main()
