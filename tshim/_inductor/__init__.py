"""The settings of PyTorch's code generator, which training scripts set in passing."""

from types import ModuleType, SimpleNamespace
from typing import Any

from tshim._compat.placeholders import declare
from tshim.compiler import cudagraph_mark_step_begin as cudagraph_mark_step_begin
from tshim.compiler._tuning import option_names, settings, warn_if_unmet


class _Config(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        warn_if_unmet(name, value, stacklevel=2)
        super().__setattr__(name, value)


def list_options() -> list[str]:
    """The names that `compile` takes in `options`."""
    return list(option_names())


config = settings(
    __name__,
    coordinate_descent_check_all_directions=False,
    coordinate_descent_tuning=False,
    epilogue_fusion=True,
    force_disable_caches=False,
    freezing=False,
    fx_graph_cache=True,
    max_autotune=False,
    max_autotune_gemm=False,
    trace=SimpleNamespace(enabled=False),
    triton=SimpleNamespace(cudagraph_trees=True, cudagraphs=False, unique_kernel_names=True),
)
config.__class__ = _Config

_TUNED = {"max_autotune": True, "coordinate_descent_tuning": True}
_GRAPHED = {"triton.cudagraphs": True}


def list_mode_options(mode: str | None = None, dynamic: bool | None = None) -> dict[str, Any]:
    """The `options` of `compile` that mean the same as a mode, or without one those of each mode."""
    modes: dict[str, dict[str, bool]] = {
        "default": {},
        "lite": {},
        "reduce-overhead": dict(_GRAPHED),
        "max-autotune-no-cudagraphs": dict(_TUNED),
        "max-autotune": _TUNED | _GRAPHED,
    }
    if mode and mode not in modes:
        raise RuntimeError(f"Unrecognized mode={mode}, should be one of: {', '.join(modes)}")
    return modes[mode] if mode else modes


declare(__name__, "Use torch.compile or torch.export.", {"": "aoti_compile_and_package aoti_load_package compile"})
