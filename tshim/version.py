"""What this build was made with. It links no GPU toolkit: JAX's plugins bring their own."""

from tshim.torch_version import __version__ as _version

__version__ = str(_version)
debug = False
git_version = "Unknown"
cuda: str | None = None
hip: str | None = None
rocm: str | None = None
xpu: str | None = None
