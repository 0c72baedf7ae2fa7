"""Errors, deaths and early ends."""

import gc
import multiprocessing
import os
import signal
import threading
import time

import numpy as np
import pytest

import tshim
from tests.data.processes import alive, children_of, eventually, held_by, needs_proc, parent_of
from tshim.utils import data

pytestmark = needs_proc


def loader(function, size=100, workers=1, **options):
    return data.DataLoader(range(size), None, num_workers=workers, collate_fn=function, **options)


def pids(batches):
    return [worker.pid for worker in batches._workers]


def test_an_error_keeps_its_class_and_traceback():
    class Corrupt(LookupError):
        pass

    def read_sample(index):
        raise Corrupt(f"sample {index}")

    with pytest.raises(Corrupt, match=r"(?s)worker process 0.*in read_sample.*sample 0"):
        list(loader(read_sample))


def test_an_error_that_takes_several_arguments_keeps_its_class():
    with pytest.raises(UnicodeDecodeError, match="Original Traceback"):
        list(loader(lambda _: b"\xff".decode()))


def test_an_error_in_worker_init_fn_is_raised():
    with pytest.raises(KeyError, match="\nOriginal Traceback"):
        list(loader(str, worker_init_fn=lambda number: {}[number]))


@pytest.mark.parametrize(
    ("make", "error", "phrase"),
    [(threading.Lock, TypeError, "pickle"), (lambda: tshim.ones(1, requires_grad=True) * 2, RuntimeError, "detach")],
)
def test_a_batch_that_cannot_be_sent_raises(make, error, phrase):
    with pytest.raises(error, match=phrase):
        list(loader(lambda _: make()))


def test_a_killed_worker_raises_and_the_rest_are_stopped():
    batches = iter(loader(lambda _: time.sleep(600), workers=2))
    os.kill(pids(batches)[1], signal.SIGKILL)
    with pytest.raises(RuntimeError, match="exited unexpectedly.*SIGKILL"):
        next(batches)
    assert not any(map(alive, pids(batches)))
    with pytest.raises(RuntimeError, match="stopped"):
        next(batches)


def test_persistent_workers_are_replaced_after_a_death():
    kept = loader(int, size=3, persistent_workers=True)
    assert list(kept) == [0, 1, 2]
    os.kill(pids(kept._iterator)[0], signal.SIGKILL)
    with pytest.raises(RuntimeError, match="exited unexpectedly"):
        list(kept)
    assert list(kept) == [0, 1, 2]


def test_a_timeout_raises_and_ends_the_worker():
    batches = iter(loader(lambda _: time.sleep(600), timeout=0.2))
    with pytest.raises(RuntimeError, match="timed out after 0.2 seconds"):
        next(batches)
    assert not any(map(alive, pids(batches)))


def test_a_killed_server_takes_its_workers_along_and_is_replaced():
    batches = iter(loader(lambda _: time.sleep(600)))
    server = parent_of(pids(batches)[0])
    assert parent_of(server) == os.getpid()
    os.kill(server, signal.SIGKILL)
    with pytest.raises(RuntimeError, match="exited unexpectedly"):
        next(batches)
    assert eventually(lambda: not any(map(alive, [server, *pids(batches)])))
    assert list(loader(int, size=2)) == [0, 1]


def test_an_early_break_lets_a_stream_clean_up(tmp_path):
    class Stream(data.IterableDataset):
        def __iter__(self):
            try:
                yield from range(100)
            finally:
                (tmp_path / "closed").touch()

    for _ in data.DataLoader(Stream(), None, num_workers=1):
        break
    assert (tmp_path / "closed").exists()


def test_200_short_lived_loaders_leave_nothing_behind():
    rows = np.ones((8, 20000))
    (server,) = loader(lambda _: os.getppid(), size=1)
    gc.collect()

    def leftovers():
        own = held_by("self"), threading.active_count(), len(multiprocessing.active_children())
        return *own, held_by(server), children_of(server)

    before = leftovers()
    gc.disable()  # they must go at once, and not at some later collection
    try:
        for count in range(200):
            for position, batch in enumerate(loader(lambda index: rows[index], size=3, workers=1 + (count % 10 == 0))):
                assert batch[-1] == 1
                if position == count % 4:
                    break
        del batch
        assert eventually(lambda: leftovers() == before, 5), (leftovers(), before)
    finally:
        gc.enable()
