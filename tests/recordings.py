"""Scenarios that run on PyTorch and on tshim alike, and the comparison of tshim's results with the recorded ones.

A scenario module has `SCENARIOS`, a dict of functions of the `torch` module. `tools/record_scenarios.py` stores what
they return on PyTorch in a JSON file beside the module.
"""

import functools
import json
import math
import warnings
from pathlib import Path

import numpy as np

# Relative and absolute, by the dtype of the recorded result.
TOLERANCES = {
    "float64": (1e-9, 1e-11),
    "complex128": (1e-9, 1e-11),
    "float32": (2e-5, 2e-6),
    "complex64": (2e-5, 2e-6),
    "float16": (2e-3, 1e-3),
    "bfloat16": (2e-2, 1e-2),
}


def plain(torch, value):
    """Nested results as JSON data. A tensor becomes its dtype, shape and flat values."""
    if isinstance(value, torch.Tensor):
        name, flat = str(value.dtype).removeprefix("torch."), value.detach().reshape(-1).tolist()
        if value.is_complex():
            flat = [part for number in flat for part in (number.real, number.imag)]
        if name in ("float32", "complex64", "float16", "bfloat16"):
            flat = [float(f"{number:.8g}") for number in flat]
        return {"tensor": name, "shape": list(value.shape), "values": flat}
    if isinstance(value, dict):
        return {str(key): plain(torch, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(torch, item) for item in value]
    return value if value is None or isinstance(value, bool | int | float | str) else repr(value)


def outcome(action, *args, **kwargs):
    """The result of a call that is expected to fail, or the name of the error's class."""
    try:
        return action(*args, **kwargs)
    except Exception as error:
        return f"raises {type(error).__name__}"


def observe(torch, scenario):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return plain(torch, scenario(torch))


def path_of(module):
    return Path(module.__file__).with_suffix(".json")


def write(path, entries):
    """One entry to a line, so that a change shows as few lines."""
    lines = (f"{json.dumps(name)}:{json.dumps(value, separators=(',', ':'))}" for name, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


@functools.cache
def recorded(module):
    return json.loads(path_of(module).read_text())


def assert_same(found, expected, where="result"):
    if isinstance(expected, dict) and "tensor" in expected:
        assert isinstance(found, dict) and "tensor" in found, f"{where}: {found} is not a tensor"
        kinds = [(side["tensor"], side["shape"]) for side in (found, expected)]
        assert kinds[0] == kinds[1], f"{where}: {kinds[0]}, expected {kinds[1]}"
        rtol, atol = TOLERANCES.get(expected["tensor"], (0, 0))
        np.testing.assert_allclose(found["values"], expected["values"], rtol=rtol, atol=atol, err_msg=where)
    elif isinstance(expected, dict) and isinstance(found, dict):
        assert sorted(found) == sorted(expected), f"{where}: keys {sorted(found)}, expected {sorted(expected)}"
        for key in expected:
            assert_same(found[key], expected[key], f"{where}[{key!r}]")
    elif isinstance(expected, list) and isinstance(found, list):
        assert len(found) == len(expected), f"{where}: {len(found)} items, expected {len(expected)}"
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, f"{where}[{index}]")
    elif isinstance(expected, float) and isinstance(found, int | float):
        same = math.isclose(found, expected, rel_tol=1e-9, abs_tol=1e-14) or (found != found and expected != expected)
        assert same, f"{where}: {found}, expected {expected}"
    else:
        assert found == expected, f"{where}: {found!r:.300}, expected {expected!r:.300}"


def check(torch, module, name):
    """Run one scenario, and hold it to the recording."""
    assert_same(observe(torch, module.SCENARIOS[name]), recorded(module)[name])
