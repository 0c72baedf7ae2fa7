"""Telling at which level a compiled function runs."""

import sys

from tshim.compiler._wrappers import unwrapped


def skips_python(compiled, *args, **kwargs):
    """Makes one more call, and says whether the function's own code stayed out of it."""
    function, entered = unwrapped(compiled)[0], []
    code = getattr(function, "forward", function).__code__
    outer = sys.getprofile()
    sys.setprofile(lambda frame, event, argument: entered.append(frame.f_code) if event == "call" else None)
    try:
        compiled(*args, **kwargs)
    finally:
        sys.setprofile(outer)
    return code not in entered
