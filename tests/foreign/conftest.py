import runpy
import sys
from pathlib import Path

import pytest

import tshim
import tshim._higher_order_ops
import tshim.distributed.checkpoint.state_dict
import tshim.distributed.tensor
import tshim.export


@pytest.fixture(scope="module")
def program():
    """Loads one of this folder's programs, with `torch` meaning tshim only while it is imported."""

    def load(name):
        with pytest.MonkeyPatch.context() as patch:
            for path in [path for path in sys.modules if path.partition(".")[0] == tshim.__name__]:
                patch.setitem(sys.modules, path.replace("tshim", "torch", 1), sys.modules[path])
            return runpy.run_path(str(Path(__file__).with_name(f"{name}.py")))

    return load
