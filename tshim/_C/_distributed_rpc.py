"""RPC is not implemented, so no object is a remote reference."""

from tshim._compat.placeholders import placeholder

PyRRef = placeholder(__name__, "PyRRef")


def _is_current_rpc_agent_set() -> bool:
    return False
