"""What differs between types of device. Code asks the policy of a tensor's device, never which backend JAX has.

Each type of device has a `Policy`: the platform that it lowers for, its random stream, whether it has the host lane,
when its checks are read, and its precisions. A simulated accelerator is a CPU device with an accelerator's policy.

On an accelerator:

- A flag of three integers passes through each program that has a check or a write (`_core/faults.py`). A check that
  fails leaves its number there, and writes then select their old values. The host reads the flag with the next value.
- Numbers and small host arrays stay on the device from their second use (`_execute/constants.py`).
- An `Executable` is compiled for each value of the settings that it depends on (`_core/numerics.py`).
- A CPU tensor that a program there writes, such as an optimizer's `step`, keeps that array until it is read.
- Where the CPU works a float32 result out in float64, there is a formula in float32. Gamma, Dirichlet, Poisson and
  binomial draws stay in float64, and so do the positions that `interpolate` reads along a padded size.
- Operators take the dtypes that PyTorch's CUDA kernels add to the CPU's, such as integers in `histc`.
- cuDNN's attention is two calls, like a recurrent layer: one runs the forward pass unrecorded, and the other records
  its result with what it kept. It takes masks, odd lengths, single queries and grouped heads.
"""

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
