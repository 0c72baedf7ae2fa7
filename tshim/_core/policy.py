"""What differs between types of device. Code asks the policy of a tensor's device, never which backend JAX has."""

import dataclasses
from typing import Literal


@dataclasses.dataclass(frozen=True)
class Policy:
    # What programs are lowered for, as JAX names it. Kernels choose their form by it.
    platform: Literal["cpu", "cuda", "tpu"]
    # The generator behind random draws: PyTorch's own where it has such a device.
    stream: Literal["mt19937", "philox", "threefry"]
    # Exact operators on small tensors run on NumPy.
    host_lane: bool = False
    # A check on values is read with the next value, and not before its operator returns.
    defers_checks: bool = True
    # A float32 result may be worked out in float64, which accelerators do slowly or not at all.
    cheap_float64: bool = False
    # JAX's precision for float32 products, by what `fp32_precision` allows. With None they always have all of it.
    precisions: dict[str, str] | None = None


_CPU = Policy("cpu", "mt19937", host_lane=True, defers_checks=False, cheap_float64=True)
_BY_TYPE = {
    "cuda": Policy("cuda", "philox", precisions={"ieee": "highest", "tf32": "high", "bf16": "high"}),
    # A TPU multiplies in bfloat16 alone. These take six passes, three and one.
    "tpu": Policy("tpu", "threefry", precisions={"ieee": "highest", "tf32": "high", "bf16": "default"}),
}


def policy_of(device_type: str) -> Policy:
    """`meta` has the CPU's, since its shapes and errors are the CPU's."""
    return _BY_TYPE.get(device_type, _CPU)
