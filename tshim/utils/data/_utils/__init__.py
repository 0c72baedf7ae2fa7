"""The parts of a DataLoader."""

import atexit

# What follows is for libraries that build a loader of their own from these parts.
HAS_NUMPY = True
MP_STATUS_CHECK_INTERVAL = 5.0
python_exit_status = False


@atexit.register
def _note_exit() -> None:
    global python_exit_status
    python_exit_status = True
