"""What is compared, in a form that either library computes."""

from typing import Any


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    return [each for part in value for each in tensors_in(part)] if isinstance(value, (list, tuple)) else [value]


def observe(torch: Any, model: Any, calls: list[tuple[Any, ...]]) -> dict[str, Any]:
    """The names in the state dict, and the outputs of each call."""
    with torch.no_grad():
        return {"names": sorted(model.state_dict()), "outputs": [tensors_in(model(*call)) for call in calls]}


def load(torch: Any, path: Any) -> Any:
    return torch.export.load(path).module() if path.suffix == ".pt2" else torch.jit.load(path)
