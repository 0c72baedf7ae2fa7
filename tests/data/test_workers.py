"""What reaches a worker, and what comes back."""

import collections
import copy
import importlib
import multiprocessing
import os
import sys
import threading
import time
import warnings
from multiprocessing import resource_tracker, shared_memory
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest

import tshim
import tshim.multiprocessing
from tests.data.processes import held_by, needs_proc, private_megabytes
from tshim.utils import data
from tshim.utils.data._utils.collate import default_collate_fn_map


def in_workers(function, count=1, **options):
    """`function(i)` for each i, run in worker i."""
    return list(data.DataLoader(range(count), None, num_workers=count, collate_fn=function, **options))


def test_operators_compile_in_a_worker_after_the_parent_has_computed():
    x = tshim.randn(200, 200)
    expected = (x @ x).tanh()

    def work(_):
        import jax

        return (x @ x).tanh(), os.getpid(), jax.config.jax_platforms, tshim.get_num_threads()

    ((found, pid, platforms, threads),) = in_workers(work)
    tshim.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    assert (pid != os.getpid(), platforms, threads) == (True, "cpu", 1)


@pytest.mark.parametrize("size", [3, 400])
def test_tensors_and_arrays_make_the_round_trip(size):
    grid = tshim.arange(size * size).view(size, size)
    array = np.arange(size * size, dtype=np.float32).reshape(size, size)
    tensors = [grid, grid.T, grid[1], grid[:, ::2], grid.bfloat16(), grid.bool(), grid[0].expand(2, size), grid[:0]]
    tensors += [grid[0, 1], tshim.from_numpy(array[::2]), tshim.nn.Parameter(grid.float()), grid.cfloat().conj()]
    arrays = [array, array.T, array[::-1, ::3], np.broadcast_to(array[0], (2, size)), array.astype(">f8")]
    arrays += [array.astype("U3"), array.astype("datetime64[s]"), array[:2].astype(object), array.view([("a", "f4")])]
    tensors[0].note = "kept"
    ((tensors_back, arrays_back),) = in_workers(lambda _: (tensors, arrays))
    for found, sent in zip(tensors_back, tensors, strict=True):
        assert (type(found), found.dtype, found.requires_grad) == (type(sent), sent.dtype, sent.requires_grad)
        assert found.tolist() == sent.tolist()
    for found, sent in zip(arrays_back, arrays, strict=True):
        assert found.dtype == sent.dtype and np.array_equal(found, sent)
    assert tensors_back[0].note == "kept" and tensors_back[1].stride() == (1, size)
    tensors_back[0][0, 1] = -5
    arrays_back[0][0, 1] = -5
    assert tensors_back[1][1, 0].item() == -5 and grid[0, 1].item() == array[0, 1] == 1


@needs_proc
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_four_workers_do_not_copy_a_large_dataset():
    table, array = tshim.ones(64, 1 << 18), np.ones((64, 1 << 18), np.float32)
    windows = [array[start : start + 32] for start in range(32)]
    (baseline,) = in_workers(lambda _: private_megabytes())

    def work(number):
        table[number, 0] = array[number, 0] = 7
        seen = table[:4, 0].tolist(), windows[0][:4, 0].tolist()
        total = sum(float(table[row].numpy().sum() + array[row].sum()) for row in range(64))
        return total, seen, private_megabytes(), table[5]

    for number, (total, seen, megabytes, row) in enumerate(in_workers(work, 4)):
        own_write = [7 if each == number else 1 for each in range(4)]
        assert total == 2 * (64 << 18) + 12 and seen == (own_write, own_write)
        assert megabytes < baseline + 32
        assert row.untyped_storage().nbytes() == row.nbytes
    assert table[:4, 0].tolist() == array[:4, 0].tolist() == [1] * 4


@pytest.mark.parametrize("size", [3, 100_000])
def test_aliases_stay_aliases_and_copies_stay_copies(size):
    array, original = np.zeros(size), tshim.zeros(size)
    over_array, view, twin = tshim.from_numpy(array), original[1:], copy.deepcopy(original)

    def work(_):
        array[1] = original[1] = 2
        return over_array[1].item(), view[0].item(), twin[1].item()

    assert in_workers(work) == [(2, 2, 0)]


def test_a_memory_map_is_reopened_and_not_copied(tmp_path):
    np.save(tmp_path / "rows.npy", np.zeros(1000))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r+")[10:]

    def work(_):
        rows[0] = 4
        return rows[:2]

    assert in_workers(work)[0].tolist() == [4, 0] == rows[:2].tolist()


def test_shared_tensors_and_values_show_later_writes():
    epoch, calls = tshim.zeros(()).share_memory_(), tshim.multiprocessing.Value("i", 0)

    def work(_):
        with calls.get_lock():
            calls.value += 1
        return epoch.item(), data.get_worker_info().worker_method

    loader = data.DataLoader([0], num_workers=1, collate_fn=work, persistent_workers=True)
    first = list(loader)
    epoch += 1
    assert (first, list(loader), calls.value) == ([(0, "multiprocessing")], [(1, "multiprocessing")], 2)


@needs_proc
def test_kept_batches_hold_no_descriptors():
    in_workers(str)
    before, _ = held_by("self")
    batches = list(data.DataLoader(range(100), None, num_workers=1, collate_fn=lambda i: np.full(20000, i)))
    assert [batch[-1] for batch in batches] == list(range(100))
    assert held_by("self")[0] <= before


def test_a_local_class_comes_back_as_itself_with_its_methods():
    class Batch(collections.namedtuple("Batch", "rows")):
        def first(self):
            return self.rows

    method = Batch.first
    (found,) = in_workers(Batch)
    assert type(found) is Batch and Batch.first is method


def test_workers_have_the_parents_settings(tmp_path, monkeypatch):
    in_workers(str)  # so that the server is older than these settings
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TSHIM_TEST_VALUE", "late")
    monkeypatch.setitem(default_collate_fn_map, complex, lambda batch, collate_fn_map: sum(batch))

    def work(_):
        return os.getcwd(), os.environ["TSHIM_TEST_VALUE"], tshim.ones(1).dtype, tshim.is_grad_enabled()

    tshim.set_default_dtype(tshim.float64)
    try:
        with tshim.no_grad():
            assert in_workers(work) == [(os.getcwd(), "late", tshim.float64, False)]
    finally:
        tshim.set_default_dtype(tshim.float32)
    assert list(data.DataLoader([1j, 2j], 2, num_workers=1)) == [3j]


def test_workers_see_what_the_program_assigned_in_its_modules(tmp_path, monkeypatch):
    (tmp_path / "loader_config.py").write_text("size = 1\nnames = {}\nclass Options:\n    flip = False\n")
    (tmp_path / "loader_reader.py").write_text(
        "import loader_config as c\nMISSING = object()\n"
        "def read(_, flag=MISSING):\n    return c.size, c.names, c.Options.flip, flag is MISSING\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    reader = importlib.import_module("loader_reader")
    try:
        reader.c.size, reader.c.names["a"], reader.c.Options.flip = 2, [3], True
        assert in_workers(reader.read) == [(2, {"a": [3]}, True, True)]
        (tmp_path / "loader_reader.py").write_text("def read(_):\n    return 'edited'\n")
        assert in_workers(reader.read) == [(2, {"a": [3]}, True, True)]
        assert in_workers(importlib.reload(reader).read) == ["edited"]
    finally:
        del sys.modules["loader_config"], sys.modules["loader_reader"]


def test_workers_see_a_librarys_switches(tmp_path, monkeypatch):
    package = tmp_path / "site-packages" / "loader_library"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("def read(_):\n    from . import files\n    return files.TOLERANT\n")
    (package / "files.py").write_text("TOLERANT = False\n")
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setattr("__main__.files", importlib.import_module("loader_library.files"), raising=False)
    try:
        sys.modules["__main__"].files.TOLERANT = True
        assert in_workers(sys.modules["loader_library"].read) == [True]
    finally:
        del sys.modules["loader_library"], sys.modules["loader_library.files"]


def test_a_module_that_computes_on_import_does_not_spoil_the_server(tmp_path, monkeypatch):
    (tmp_path / "loader_eager.py").write_text("import tshim\ntshim.ones(600).exp().sum().item()\n")
    source = "import loader_eager, tshim\ndef read(_):\n    return tshim.ones(300, 300).log()\n"
    (tmp_path / "loader_user.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        assert not in_workers(importlib.import_module("loader_user").read, timeout=60)[0].any()
    finally:
        del sys.modules["loader_eager"], sys.modules["loader_user"]


def test_workers_share_the_standard_librarys_objects_and_have_their_own_seeds():
    forking = multiprocessing.get_context("fork")
    count, seen, reports = forking.Value("i", 0), forking.Array("i", 2), forking.Queue()
    meeting, go, held, own = forking.Barrier(3), forking.Event(), forking.Lock(), threading.Lock()

    def work(index):
        meeting.wait()
        go.wait()
        for _ in range(100):
            with own, count.get_lock():
                count.value += 1
        seen[index] = index + 5
        reports.put(held.acquire(timeout=0.01))
        with pytest.raises(AssertionError):
            count.get_lock().release()
        return tshim.initial_seed()

    with held, warnings.catch_warnings(action="error"):
        batches = iter(data.DataLoader(range(2), None, num_workers=2, collate_fn=work, timeout=60))
        meeting.wait(60)
        go.set()
        assert list(batches) == [batches._base_seed, batches._base_seed + 1]
    assert (count.value, seen[:], reports.get(timeout=60), reports.get(timeout=60)) == (200, [5, 6], False, False)


def test_a_worker_that_is_killed_while_it_waits_does_not_take_the_lock():
    forking = multiprocessing.get_context("fork")
    lock, waiting = forking.Lock(), forking.Event()
    with lock:
        batches = iter(data.DataLoader([0], num_workers=1, collate_fn=lambda _: (waiting.set(), lock.acquire())))
        assert waiting.wait(60)
        batches._shutdown_workers(at_once=True)
    for thread in threading.enumerate():
        if thread.name == "semaphores":
            thread.join(60)
    assert lock.acquire(False)


def test_workers_leave_named_shared_memory_to_the_parents_tracker():
    block = shared_memory.SharedMemory(create=True, size=1)

    def work(_):
        block.buf[0] += 1
        return os.fstat(resource_tracker.getfd()).st_ino

    try:
        assert in_workers(work) == [os.fstat(resource_tracker.getfd()).st_ino] and block.buf[0] == 1
    finally:
        block.unlink()


def test_a_shared_value_that_is_a_global_of_a_module(tmp_path, monkeypatch):
    source = "import multiprocessing as m\nA, B = m.Value('i', 0), m.RawArray('i', 1)\n"
    (tmp_path / "loader_counts.py").write_text(source + "def bump(_):\n    A.value += 1\n    B[0] += 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("loader_counts")
    try:
        in_workers(module.bump, timeout=60)
        assert (module.A.value, module.B[0]) == (1, 2)
    finally:
        del sys.modules["loader_counts"]


def test_arrays_and_tensors_over_the_standard_librarys_memory_stay_shared():
    block = SharedMemory(create=True, size=32)
    block.unlink()
    views = [
        tshim.from_numpy(np.ctypeslib.as_array(multiprocessing.Array("f", 4).get_obj()).reshape(2, 2))[1],
        tshim.frombuffer(multiprocessing.RawArray("f", 2), dtype=tshim.float32),
        np.frombuffer(multiprocessing.RawArray("d", 3))[1:],
        np.ndarray(2, np.int64, block.buf, 16),
    ]

    def fill(_):
        for view in views:
            view[1] += 3

    in_workers(fill, timeout=60)
    assert [view.tolist() for view in views] == [[0, 3]] * 4


class Locked(data.IterableDataset):
    def __init__(self):
        self.lock, self.values = threading.Condition(), list(range(6))

    def __iter__(self):
        with self.lock:
            return iter(self.values)


class Unloadable(Locked):
    def __reduce__(self):
        return int, ("not a number",)


def keep_own_share(number):
    info = data.get_worker_info()
    info.dataset.values[:] = info.dataset.values[number :: info.num_workers]


@pytest.mark.parametrize("cls", [Locked, Unloadable])
def test_a_dataset_that_cannot_be_sent_runs_on_threads_with_one_warning(cls):
    loader = data.DataLoader(cls(), 2, num_workers=2, worker_init_fn=keep_own_share)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        epochs = [[batch.tolist() for batch in loader] for _ in range(2)]
    assert epochs == [[[0, 2], [1, 3], [4], [5]]] * 2
    assert [(each.filename, "random numbers differ" in str(each.message)) for each in caught] == [(__file__, True)]
    assert data.get_worker_info() is None and loader.dataset.values == list(range(6))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("DataLoader")]


def test_out_of_order_batches_do_not_wait_for_a_slow_one(tmp_path):
    def work(index):
        while index == 0 and not (tmp_path / "go").exists():
            time.sleep(0.01)
        return index

    batches = iter(data.DataLoader(range(8), None, num_workers=2, collate_fn=work, in_order=False, timeout=60))
    early = [next(batches) for _ in range(6)]
    (tmp_path / "go").touch()
    assert (early, list(batches)) == ([1, 3, 4, 5, 6, 7], [0, 2])


def test_large_tasks_and_answers_do_not_block_each_other():
    tasks = [[bytes(60000)] for _ in range(40)]
    loader = data.DataLoader({bytes(60000): bytes(60000)}, batch_sampler=tasks, num_workers=1, prefetch_factor=40)
    assert list(loader) == tasks


@pytest.mark.parametrize("mode", ["mp", "thread"])
def test_dataloader2(mode):
    def batches(dataset, **options):
        loader = data.dataloader_experimental.DataLoader2(dataset, 2, num_workers=2, parallelism_mode=mode, **options)
        return [batch.tolist() for batch in loader]

    def numbers():
        return data.datapipes.iter.IterableWrapper(range(7)).shuffle().sharding_filter()

    assert batches(numbers(), shuffle=False) == [[0, 2], [1, 3], [4, 6], [5]]
    assert batches(numbers(), shuffle=False, batch_outside_worker=True) == [[0, 1], [2, 3], [4, 5], [6]]
    assert batches(range(5), batch_outside_worker=True, drop_last=True) == [[0, 1], [2, 3]]
    shuffled = sum(batches(numbers()), [])
    assert sorted(shuffled) == list(range(7)) and shuffled != [0, 2, 1, 3, 4, 6, 5]
    with pytest.warns(UserWarning, match="one is added"):
        added = sum(batches(data.datapipes.iter.IterableWrapper(range(20)).sharding_filter(), shuffle=True), [])
    assert sorted(added) == list(range(20)) and added[:4] != [0, 2, 1, 3]
    here = batches(range(1), collate_fn=lambda _: np.array(os.getpid())) == [os.getpid()]
    assert here == (mode == "thread")
    assert batches(range(1), collate_fn=lambda _: np.array(os.getpid()), batch_outside_worker=True) == [os.getpid()]
