"""Finding a port for a process group."""

import socket


def get_free_port() -> int:
    """A port of this machine that nothing listens on at the moment."""
    with socket.create_server(("localhost", 0)) as listener:
        return int(listener.getsockname()[1])
