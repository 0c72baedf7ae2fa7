"""Looking at processes through /proc."""

import contextlib
import os
import time
from pathlib import Path

import pytest

needs_proc = pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="reads /proc")


def _status(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ["X", "0"]


def alive(pid):
    return _status(pid)[0] not in "XZ"


def parent_of(pid):
    return int(_status(pid)[1])


def children_of(parent):
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and parent_of(name) == parent]


def held_by(pid):
    """The count of a process's descriptors, and of the shared segments that it has open or mapped."""
    targets = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            targets.append(os.readlink(link))
    return len(targets), ("".join(targets) + Path(f"/proc/{pid}/maps").read_text()).count("memfd:tshim")


def private_megabytes():
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()
