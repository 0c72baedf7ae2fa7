"""A socket between two processes that carries parcels."""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import struct

from tshim._core.shared_memory import Descriptor
from tshim.multiprocessing._parcels import Parcel

_HEADER = struct.Struct("<QI")
# Linux passes at most 253 descriptors in one call.
_FILES_AT_ONCE = 200


class Channel:
    """One end. It pickles into a new process's arguments."""

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(True)  # whatever `socket.setdefaulttimeout` says
        self.socket = end

    @classmethod
    def pair(cls) -> tuple[Channel, Channel]:
        first, second = socket.socketpair()
        return cls(first), cls(second)

    @classmethod
    def over(cls, file: Descriptor) -> Channel:
        return cls(socket.socket(fileno=os.dup(file.number)))

    def fileno(self) -> int:
        return self.socket.fileno()

    def duplicate(self) -> Descriptor:
        return Descriptor(os.dup(self.fileno()))

    def send(self, parcel: Parcel) -> None:
        self.socket.sendall(_HEADER.pack(len(parcel.data), len(parcel.files)) + parcel.data)
        for start in range(0, len(parcel.files), _FILES_AT_ONCE):
            socket.send_fds(self.socket, [b"."], [file.number for file in parcel.files[start : start + _FILES_AT_ONCE]])

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            part = self.socket.recv(size - len(data))
            if not part:
                raise EOFError
            data += part
        return data

    def receive(self) -> Parcel:
        """The next parcel. Raises EOFError once the other end is closed."""
        files: list[Descriptor] = []
        try:
            size, count = _HEADER.unpack(self._read(_HEADER.size))
            data = self._read(size)
            while len(files) < count:
                marker, numbers, flags, _ = socket.recv_fds(self.socket, 1, _FILES_AT_ONCE)
                files += map(Descriptor, numbers)
                for number in numbers:
                    os.set_inheritable(number, False)
                if not marker:
                    raise EOFError
                if flags & socket.MSG_CTRUNC:
                    raise OSError(errno.EMFILE, "Too many open files to receive shared memory: raise `ulimit -n`")
        except ConnectionError:
            raise EOFError from None
        return Parcel(data, files)

    def hang_up(self) -> None:
        """Close it for the other end too, even if a fork of this process holds a copy."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.close()

    def close(self) -> None:
        self.socket.close()

    __del__ = close
