"""Keys and values that processes share."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from tshim._compat.placeholders import refuse
from tshim._parallel.groups.service import Address, Service, Table, own_address, resolve
from tshim._parallel.groups.waiting import DistStoreError, poll


def _bytes(value: str | bytes) -> bytes:
    if not isinstance(value, (str, bytes, bytearray)):
        raise TypeError(f"a store holds strings or bytes, not {type(value).__name__}")
    return value.encode() if isinstance(value, str) else bytes(value)


class Store:
    """A subclass gives `_entries`: a mapping that no one else changes while its block lasts."""

    timeout = timedelta(seconds=300)

    def _entries(self, exclusive: bool = True) -> contextlib.AbstractContextManager[Any]:
        raise NotImplementedError(f"{type(self).__name__} does not implement this method of Store")

    def _peek(self, key: str) -> bytes | None:
        with self._entries(exclusive=False) as entries:
            return entries.get(key)  # type: ignore[no-any-return]

    def set(self, key: str, value: str | bytes) -> None:
        with self._entries() as entries:
            entries[key] = _bytes(value)

    def get(self, key: str) -> bytes:
        """A key's value, as soon as it has one."""
        return self._awaited(key, self.timeout)

    def _awaited(self, key: str, timeout: timedelta) -> bytes:
        found = poll(lambda: self._peek(key), timeout.total_seconds() or float("inf"))
        if found is None:
            raise DistStoreError(f"wait timeout after {timeout.total_seconds() * 1000:.0f}ms, keys: /{key}")
        return found

    def wait(self, keys: list[str], timeout: timedelta | None = None) -> None:
        """Return once all the keys exist."""
        for key in keys:
            self._awaited(key, self.timeout if timeout is None else timeout)

    def check(self, keys: list[str]) -> bool:
        """Whether all the keys exist now."""
        return all(self._peek(key) is not None for key in keys)

    def add(self, key: str, amount: int) -> int:
        """Add to a counter, which starts at 0, and give its new value."""
        with self._entries() as entries:
            total = int(entries.get(key) or 0) + amount
            entries[key] = str(total).encode()
        return total

    def append(self, key: str, value: str | bytes) -> None:
        with self._entries() as entries:
            entries[key] = (entries.get(key) or b"") + _bytes(value)

    def compare_set(self, key: str, expected_value: str | bytes, desired_value: str | bytes) -> bytes:
        """Set a key if it has the expected value, where "" stands for none. Gives the value that it has afterwards."""
        with self._entries() as entries:
            current = entries.get(key)
            if (current or b"") != _bytes(expected_value):
                return _bytes(expected_value) if current is None else current  # type: ignore[no-any-return]
            entries[key] = _bytes(desired_value)
        return _bytes(desired_value)

    def delete_key(self, key: str) -> bool:
        """Remove a key, and tell whether it existed."""
        with self._entries() as entries:
            existed = entries.get(key) is not None
            if existed:
                del entries[key]
        return existed

    def list_keys(self) -> list[str]:
        with self._entries(exclusive=False) as entries:
            return list(entries)

    def num_keys(self) -> int:
        return len(self.list_keys())

    def multi_get(self, keys: list[str]) -> list[bytes]:
        return [self.get(key) for key in keys]

    def multi_set(self, keys: list[str], values: list[str | bytes]) -> None:
        for key, value in list(zip(keys, map(_bytes, values), strict=True)):
            self.set(key, value)

    def set_timeout(self, timeout: timedelta) -> None:
        self.timeout = timeout

    def has_extended_api(self) -> bool:
        return True


class HashStore(Store):
    """For the threads of one process."""

    def __init__(self) -> None:
        self._values, self._lock = dict[str, bytes](), threading.Lock()

    @contextlib.contextmanager
    def _entries(self, exclusive: bool = True) -> Iterator[Any]:
        with self._lock:
            yield self._values


class FileStore(Store):
    """For processes that can lock one file. It is left for the caller to remove."""

    def __init__(self, file_name: str | os.PathLike[str], world_size: int = -1) -> None:
        self.path = os.fspath(file_name)

    @contextlib.contextmanager
    def _entries(self, exclusive: bool = True) -> Iterator[Any]:
        import fcntl  # Windows has none, and transformers imports this module

        try:
            file = open(self.path, "a+", encoding="ascii", errors="replace")
        except OSError as error:
            raise DistStoreError(f"cannot open the store {self.path}: {error.strerror}") from None
        with file:
            fcntl.flock(file, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
            file.seek(0)
            try:
                values = {key: bytes.fromhex(text) for key, text in json.loads(file.read() or "{}").items()}
            except (ValueError, TypeError, AttributeError):
                raise DistStoreError(f"{self.path} holds something other than a store: name a new file") from None
            yield values
            if exclusive:
                text = json.dumps({key: value.hex() for key, value in values.items()})
                file.truncate(0)
                file.write(text)


class _Remote:
    """A service's table as a mapping. Keys are spelt in hexadecimal, since the service takes slashes for folders."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def get(self, key: str) -> bytes | None:
        return self.table.read(f"store/x{key.encode().hex()}")

    def __setitem__(self, key: str, value: bytes) -> None:
        self.table.write(f"store/x{key.encode().hex()}", value)

    def __delitem__(self, key: str) -> None:
        self.table.delete(f"store/x{key.encode().hex()}")

    def __iter__(self) -> Iterator[str]:
        return (bytes.fromhex(name[1:]).decode() for name in self.table.below("store"))


class ServedStore(Store):
    """In a coordination service."""

    def __init__(self, table: Table, timeout: timedelta) -> None:
        self._table, self.timeout = table, timeout

    @contextlib.contextmanager
    def _entries(self, exclusive: bool = True) -> Iterator[Any]:
        if exclusive and not poll(lambda: self._table.claim("lock") or None, self.timeout.total_seconds() or 1e9):
            raise DistStoreError("the store is locked by a process that has stopped")
        try:
            yield _Remote(self._table)
        finally:
            if exclusive:
                self._table.delete("lock")


class TCPStore(ServedStore):
    """The master serves it on the one interface that `host_name` is reached by. PyTorch's cannot connect to it."""

    def __init__(
        self,
        host_name: str,
        port: int,
        world_size: int | None = None,
        is_master: bool = False,
        timeout: timedelta = Store.timeout,
        wait_for_workers: bool = True,
        multi_tenant: bool = False,
        master_listen_fd: int | None = None,
        use_libuv: bool = True,
    ) -> None:
        if master_listen_fd is not None or multi_tenant:
            refuse("torch.distributed.TCPStore with master_listen_fd or multi_tenant")
        if not 0 <= port < 1 << 16:
            raise ValueError(f"a port is a number from 0 to 65535, not {port}")
        number, seconds = resolve(host_name), timeout.total_seconds() or float("inf")
        self._service = Service(own_address(number), port) if is_master else None
        address = self._service.address if self._service else Address(number, port)
        self.host, self.port = host_name, address.port
        super().__init__(Table(address, seconds), timeout)
        if world_size is not None and world_size > 0:
            self.add("init/", 1)
            if is_master and wait_for_workers:
                if not poll(lambda: int(self.get("init/")) >= world_size or None, seconds):
                    arrived = int(self.get("init/"))
                    self._close()
                    raise DistStoreError(f"Timed out after {seconds:g} s: {arrived}/{world_size} clients joined")

    def _close(self) -> None:
        if self._service is not None:
            self._service.close()


class PrefixStore(Store):
    """A part of another store."""

    def __init__(self, prefix: str, store: Store) -> None:
        if not isinstance(store, Store):
            raise ValueError(f"a PrefixStore is laid over a Store, not over {store!r}")
        self._prefix, self.underlying_store, self.timeout = f"{prefix}/", store, store.timeout

    def _peek(self, key: str) -> bytes | None:
        key, store = self._prefix + key, self.underlying_store
        return store.get(key) if store.check([key]) else None

    def set(self, key: str, value: str | bytes) -> None:
        self.underlying_store.set(self._prefix + key, value)

    def add(self, key: str, amount: int) -> int:
        return self.underlying_store.add(self._prefix + key, amount)

    def append(self, key: str, value: str | bytes) -> None:
        self.underlying_store.append(self._prefix + key, value)

    def compare_set(self, key: str, expected_value: str | bytes, desired_value: str | bytes) -> bytes:
        return self.underlying_store.compare_set(self._prefix + key, expected_value, desired_value)

    def delete_key(self, key: str) -> bool:
        return self.underlying_store.delete_key(self._prefix + key)

    def list_keys(self) -> list[str]:
        keys = self.underlying_store.list_keys()
        return [key.removeprefix(self._prefix) for key in keys if key.startswith(self._prefix)]
