import os
import time

import pytest

import tshim
import tshim.multiprocessing as mp


def test_share_memory_keeps_values_and_views():
    base = tshim.arange(6.0).view(2, 3)
    row = base[1]
    assert not base.is_shared()
    assert base.share_memory_() is base and row.is_shared() and base.untyped_storage().is_shared()
    row += 1
    assert base.tolist() == [[0, 1, 2], [4, 5, 6]] and not base.clone().is_shared()


def test_spawned_processes_write_to_a_shared_model_only():
    shared, private = tshim.nn.Linear(2, 1).share_memory(), tshim.zeros(2)
    many = [tshim.zeros(1).share_memory_() for _ in range(260)]  # more descriptors than one message takes

    def work(rank, model, other):
        model.weight.data[0, rank] = other[rank] = many[-1 - rank][0] = rank + 5

    mp.spawn(work, (shared, private), nprocs=2)
    assert (shared.weight.tolist(), private.tolist(), many[-2].item()) == ([[5, 6]], [0, 0], 6)


def test_a_queued_tensor_is_shared_with_its_receiver():
    there, back, sent = mp.Queue(), mp.SimpleQueue(), tshim.zeros(2, 2)

    def work():
        there.get()[1] += 3
        back.put("done")

    process = mp.Process(target=work)
    process.start()
    there.put(sent[0])
    process.join(100)
    assert (process.exitcode, back.get(), sent.tolist()) == (0, "done", [[0, 3], [0, 0]])
    there.close()
    there.join_thread()


def test_one_failure_ends_the_other_processes():
    def work(rank):
        if rank:
            raise ValueError("x" * 100_000 + " rank one")
        time.sleep(600)

    context = mp.spawn(work, nprocs=2, join=False)
    with pytest.raises(mp.ProcessRaisedException, match="rank one") as caught:
        context.join()
    assert caught.value.error_index == 1 and not any(each.is_alive() for each in context.processes)
    with pytest.raises(mp.ProcessExitedException, match="exit code 3"):
        mp.spawn(lambda rank: os._exit(3))


def test_a_pool_runs_the_main_scripts_functions(monkeypatch):
    script = {"__name__": "__main__", "tshim": tshim}
    exec("def double(n): return tshim.full((2,), n) * 2", script)
    monkeypatch.setattr("__main__.double", script["double"], raising=False)
    with mp.get_context("spawn").Pool(2) as pool:
        results = pool.map_async(script["double"], [1, 2]).get(100)
    assert [each.tolist() for each in results] == [[2, 2], [4, 4]]
