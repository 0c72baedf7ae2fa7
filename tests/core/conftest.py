import _thread

import pytest

import tshim
from tshim._capture.tracing.witness import unwatched


@pytest.fixture
def meanwhile():
    """Runs a job on another thread at some point of a trace, by means that the trace does not see."""

    @tshim.compiler.allow_in_graph
    def wait_for(job):
        with unwatched():
            on_another_thread(job)

    def on_another_thread(job):
        done = _thread.allocate_lock()

        def run():
            try:
                job()
            finally:
                done.release()

        done.acquire()
        _thread.start_new_thread(run, ())
        done.acquire()

    return wait_for
