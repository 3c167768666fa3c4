"""Listening sockets, and a cap on the connections to one."""

import asyncio
import os
import socket
import ssl
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from millside.config.links import Listener
from millside.errors import MillsideError

MAX_CONNECTIONS = 100


def listen(name: str, settings: Listener) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise MillsideError(
            f"cannot listen on {settings.address} ({name}.host, {name}.port): {os.strerror(error.errno or 0)}"
        ) from None


async def accept(
    listener: socket.socket, protocol: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None
) -> None:
    """When full, it drops the oldest connection of the address that holds the most. Turning the newcomer
    away instead would let one leaking client keep maintenance from the fallback switch."""
    loop = asyncio.get_running_loop()
    peers: dict[socket.socket, str] = {}

    async def greet(peer: socket.socket) -> None:
        with suppress(OSError):  # it hung up, or does not speak TLS
            await loop.connect_accepted_socket(protocol, peer, ssl=tls)

    listener.setblocking(False)
    async with asyncio.TaskGroup() as greetings:
        while True:
            with suppress(OSError):
                newcomer, (address, *_) = await loop.sock_accept(listener)
                greetings.create_task(greet(newcomer))
                peers = {peer: at for peer, at in peers.items() if peer.fileno() >= 0} | {newcomer: address}
                if len(peers) > MAX_CONNECTIONS:
                    [(greediest, _)] = Counter(peers.values()).most_common(1)
                    oldest = next(peer for peer, at in peers.items() if at == greediest)
                    del peers[oldest]
                    oldest.shutdown(socket.SHUT_RDWR)  # its transport sees the end, and closes it
            await asyncio.sleep(0)  # `sock_accept` does not yield while others are waiting
