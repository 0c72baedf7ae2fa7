"""Running an optimizer on parameters and state other than its own."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator

from tshim import Tensor
from tshim.optim.optimizer import Optimizer, StateDict


@contextlib.contextmanager
def swap_in_optimizer_params_and_state(
    optimizer: Optimizer, swapin_parameters: dict[str, Tensor], swapin_optim_state: StateDict
) -> Iterator[None]:
    """Within the block, the optimizer steps these parameters, given in its own order, with this `state_dict`.

    The given state changes only where its tensors are written in place.
    """
    if not optimizer.state:
        raise RuntimeError("swapping needs initialized optimizer state: take one step first")
    groups, given = optimizer.param_groups, swapin_optim_state["param_groups"]
    sizes = [len(group["params"]) for group in groups]
    if sizes != [len(group["params"]) for group in given] or sum(sizes) != len(swapin_parameters):
        raise RuntimeError(f"the parameters and state to swap in must fit the optimizer's groups, of sizes {sizes}")
    params = dict(zip((key for group in given for key in group["params"]), swapin_parameters.values(), strict=True))
    own_state, own_groups = optimizer.state, [dict(group) for group in groups]
    try:
        state = swapin_optim_state["state"]
        optimizer.state = defaultdict(dict, {param: dict(state[key]) for key, param in params.items() if key in state})
        for group, other in zip(groups, given, strict=True):
            group.update(other, params=[params[key] for key in other["params"]])
        yield
    finally:
        optimizer.state = own_state
        for group, saved in zip(groups, own_groups, strict=True):
            group.clear()
            group.update(saved)
