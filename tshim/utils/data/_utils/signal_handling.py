"""Noticing a worker that dies, for the loaders of other libraries.

No handler of SIGCHLD is installed. Such a loader also asks whether its workers are alive each time that it has waited
`MP_STATUS_CHECK_INTERVAL` seconds, and raises then.
"""

import faulthandler

_STDERR = 2


def _set_worker_signal_handlers() -> None:
    """Have a worker that crashes print where it was."""
    faulthandler.enable(_STDERR)


def _watch_nothing(*args: object) -> None:
    """See the module's description."""


_set_worker_pids = _remove_worker_pids = _set_SIGCHLD_handler = _watch_nothing
