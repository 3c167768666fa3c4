"""Serves the status socket that `millside.system.status_socket` reads."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import cast

from millside.service.coordinator import Coordinator
from millside.system.status_socket import socket_path

MAX_READERS = 32
MAX_BACKLOG = 1 << 20


class Broadcast(asyncio.Protocol):
    """Readers only listen, so one protocol object serves them all."""

    def __init__(self, coordinator: Coordinator) -> None:
        self.coordinator = coordinator
        self.readers: set[asyncio.WriteTransport] = set()
        self.server: asyncio.Server | None = None

    async def listen(self) -> None:
        """Tried again at each tick, since a full disk may refuse even a socket, and someone may delete it."""
        with suppress(OSError), socket_path(self.coordinator.line.state_dir) as path:
            if self.server and not Path(path).exists():
                self.server.close()
                self.server = None
            if self.server is None:
                self.server = await asyncio.get_running_loop().create_unix_server(lambda: self, path)
                Path(path).chmod(0o666)  # the state folder's own permissions decide

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.readers.add(cast(asyncio.WriteTransport, transport))
        self.coordinator.upkeep()  # so that a switch made a moment ago shows
        self.send()

    def send(self, *_: object) -> None:
        self.readers = {reader for reader in self.readers if not reader.is_closing()}
        if self.readers:
            text = self.coordinator.status().to_json().encode() + b"\n"
            for reader in list(self.readers):
                if reader.get_write_buffer_size() > MAX_BACKLOG or len(self.readers) > MAX_READERS:
                    self.readers.discard(reader)
                    reader.abort()
                else:
                    reader.write(text)
