"""What NumPy computes for small tensors is what the JAX definition computes."""

import numpy as np
import pytest

import tshim

DTYPES = [tshim.bool, tshim.uint8, tshim.int8, tshim.int32, tshim.int64]
DTYPES += [tshim.float16, tshim.bfloat16, tshim.float32, tshim.float64]
SPECIAL = [0.0, -0.0, float("inf"), float("-inf"), float("nan"), 1.0, -1.0, 255.0, 256.0, 65504.0, 3e9]


def sample(rng, dtype):
    values = rng.normal(size=(6, 11)) * 10.0 ** rng.integers(-2, 4, size=(6, 11))
    values[0], values[1] = SPECIAL, rng.permutation(SPECIAL)
    return tshim.tensor(values).to(dtype)


def everything(a, b, index):
    found = {"add": a + b, "mul": a * b, "div": a / b, "by 3": a / 3, "times": a * 0.3, "plus": a + 7}
    found |= {"less": a < b, "equal": a == b, "where": tshim.where(a > 0, a, b), "maximum": tshim.maximum(a, b).abs()}
    found |= {"cat": tshim.cat([a, b.t().t()], 1), "stack": tshim.stack([a, b], 1), "index": a[index, 1:]}
    found |= {"put": a.index_put([index[:1]], a[0]), "fill": a.clone().fill_(1), "full": tshim.full_like(a, 1)}
    found |= {str(dtype): a.to(dtype) for dtype in DTYPES}
    if tshim.bool not in (a.dtype, b.dtype):
        found |= {"sub": a - b, "neg": -a}
    return found


@pytest.mark.parametrize("seed", range(len(DTYPES)))
def test_host_lane_equals_the_jax_definitions(seed):
    rng = np.random.default_rng(seed)
    a, b = sample(rng, DTYPES[seed]), sample(rng, DTYPES[rng.integers(len(DTYPES))])
    index = tshim.tensor(rng.integers(-6, 6, size=4))
    compiled = tshim.stats().kernels_compiled
    on_host = everything(a, b, index)
    assert tshim.stats().kernels_compiled == compiled
    for name, on_xla in tshim.compile(everything, fullgraph=True)(a, b, index).items():
        assert on_xla.dtype == on_host[name].dtype
        np.testing.assert_array_equal(on_xla.tolist(), on_host[name].tolist(), err_msg=name)
