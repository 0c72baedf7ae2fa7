"""Starting the workers of one machine, and ending them all when one fails."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import signal
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from tshim._compat.placeholders import refuse
from tshim._parallel.groups.service import LOOPBACK, Address, free_port, own_address, resolve
from tshim._parallel.groups.waiting import DistNetworkError
from tshim.distributed._stores import TCPStore
from tshim.distributed.elastic.multiprocessing.api import SignalException
from tshim.distributed.elastic.multiprocessing.errors import ChildFailedError, ProcessFailure
from tshim.distributed.launcher._workers import Command, Function

__all__ = ["LaunchConfig", "elastic_launch"]

_C10D_PORT = 29400


@dataclasses.dataclass
class LaunchConfig:
    """With the `static` backend, `rdzv_endpoint` is the first rank's address and `rdzv_configs["rank"]` this node's.

    With `c10d`, the nodes meet at `rdzv_endpoint`, and are numbered as they arrive.
    """

    min_nodes: int
    max_nodes: int
    nproc_per_node: int
    run_id: str = ""
    role: str = "default_role"
    rdzv_endpoint: str = ""
    rdzv_backend: str = "c10d"
    rdzv_configs: dict[str, Any] = dataclasses.field(default_factory=dict)
    max_restarts: int = 3
    monitor_interval: float = 0.1
    start_method: str = "spawn"
    log_line_prefix_template: str | None = None
    signals_to_handle: str = "SIGTERM,SIGINT,SIGHUP,SIGQUIT"
    shutdown_timeout: float | None = None

    def __post_init__(self) -> None:
        if self.log_line_prefix_template:
            warnings.warn("tshim does not implement log_line_prefix_template: lines get no prefix", stacklevel=3)


def _endpoint(text: str, port: int) -> Address:
    return Address.parse(text) if ":" in text.rpartition("]")[2] else Address(text.strip("[]") or LOOPBACK, port)


def _meet(config: LaunchConfig) -> tuple[int, Address]:
    """This node's number, and the address of the first rank."""
    if config.rdzv_backend == "static":
        master, node = _endpoint(config.rdzv_endpoint, 29500), int(config.rdzv_configs.get("rank", 0))
        if not 0 <= node < config.max_nodes:
            raise ValueError(f"node rank {node} is not among those of {config.max_nodes} nodes")
        return node, master if master.port else Address(master.host, free_port())
    if config.max_nodes == 1:
        return 0, Address(LOOPBACK, free_port())
    place = _endpoint(config.rdzv_endpoint, _C10D_PORT)
    timeout, number = timedelta(seconds=float(config.rdzv_configs.get("join_timeout", 600))), resolve(place.host)
    store, own = None, own_address(number)
    if own == number or own == LOOPBACK:
        with contextlib.suppress(DistNetworkError):  # another launcher on this machine was first
            store = TCPStore(*place, is_master=True, timeout=timeout)
    if store is None:
        store = TCPStore(*place, timeout=timeout)
        master, node = Address.parse(store.get("master").decode()), store.add("nodes", 1)
        with contextlib.suppress(DistNetworkError):  # the last word lets the host close the store
            store.set(f"node {node}", "")
        return node, master
    master = Address(own, free_port(own))
    store.set("master", str(master))
    try:
        store.wait([f"node {node}" for node in range(1, config.max_nodes)])
    finally:
        store._close()
    return 0, master


def _variables(config: LaunchConfig, node: int, master: Address, local_rank: int, restarts: int) -> dict[str, str]:
    rank, size = node * config.nproc_per_node + local_rank, config.max_nodes * config.nproc_per_node
    values = {
        **{"RANK": rank, "WORLD_SIZE": size, "ROLE_RANK": rank, "ROLE_WORLD_SIZE": size, "ROLE_NAME": config.role},
        **{"LOCAL_RANK": local_rank, "LOCAL_WORLD_SIZE": config.nproc_per_node},
        **{"GROUP_RANK": node, "GROUP_WORLD_SIZE": config.max_nodes},
        **{"MASTER_ADDR": master.host, "MASTER_PORT": master.port},
        "TORCHELASTIC_RUN_ID": config.run_id,
        "TORCHELASTIC_RESTART_COUNT": restarts,
        "TORCHELASTIC_MAX_RESTARTS": config.max_restarts,
        "TORCHELASTIC_USE_AGENT_STORE": False,
    }
    return {name: str(value) for name, value in values.items()}


@contextlib.contextmanager
def _noting(names: str) -> Iterator[list[int]]:
    """Signals are only listed, so that none can interrupt the starting or the ending of a worker."""
    noted: list[int] = []
    numbers = [signal.Signals[name.strip()] for name in names.split(",") if name]
    numbers = numbers if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, lambda number, _: noted.append(number)) for number in numbers}
    try:
        yield noted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _end(workers: list[Any], number: int, seconds: float) -> None:
    for worker in workers:
        worker.send(number)
        worker.send(signal.SIGCONT)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and any(worker.poll() is None for worker in workers):
        time.sleep(0.02)
    for worker in workers:
        worker.finish()


class elastic_launch:
    """Call it with the arguments of `entrypoint`, a function or a program. It gives each rank's result."""

    def __init__(self, config: LaunchConfig, entrypoint: Callable[..., Any] | str) -> None:
        if config.min_nodes != config.max_nodes:
            refuse("torch.distributed.run with a range of nodes", "Give one number.")
        if config.rdzv_backend not in ("static", "c10d"):
            refuse(f"torch.distributed.run with the rendezvous backend {config.rdzv_backend!r}", "Use static or c10d.")
        if config.nproc_per_node < 1 or config.max_nodes < 1:
            raise ValueError("there must be at least one node, and one process for each")
        self._config = dataclasses.replace(config, run_id=config.run_id or str(uuid.uuid4()))
        self._entrypoint = entrypoint

    def __call__(self, *args: Any) -> dict[int, Any]:
        for restarts in range(self._config.max_restarts):
            try:
                return self._attempt(args, restarts)
            except ChildFailedError as error:
                print(f"{error}. Starting the workers again.", file=sys.stderr)
        return self._attempt(args, self._config.max_restarts)

    def _attempt(self, args: tuple[Any, ...], restarts: int) -> dict[int, Any]:
        config, kind = self._config, Function if callable(self._entrypoint) else Command
        node, master = _meet(config)
        first, workers = node * config.nproc_per_node, list[Any]()
        with _noting(config.signals_to_handle) as signals:
            try:
                for rank in range(config.nproc_per_node):
                    variables = {**os.environ, **_variables(config, node, master, rank, restarts)}
                    workers.append(kind(self._entrypoint, args, variables))  # type: ignore[arg-type]
                while not signals:
                    codes = [worker.poll() for worker in workers]
                    if failed := {first + n: ProcessFailure(n, workers[n].pid, c) for n, c in enumerate(codes) if c}:
                        raise ChildFailedError(workers[0].name, failed)
                    if None not in codes:
                        return {first + n: worker.result for n, worker in enumerate(workers)}
                    time.sleep(min(config.monitor_interval, 0.1))
                raise SignalException(f"the launcher got signal {signals[0]}", signal.Signals(signals[0]))
            finally:
                patience = 30 if config.shutdown_timeout is None else config.shutdown_timeout
                _end(workers, signals[0] if signals else signal.SIGTERM, patience)
