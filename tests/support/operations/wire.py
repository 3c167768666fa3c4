"""Takes an agent's calls to a real S7 or Modbus server, and charges their time to the clock that skips."""

import asyncio
import socket

from tests.peers.memory import Memory
from tests.support import free_port

PATIENCE_S = 60  # of real time


class Wired:
    """The program's tags behind the server. What a call writes is held until its reply has come."""

    def __init__(self, protocol, plc):
        self.plc, self.written = plc, []
        self.memory = Memory(protocol, {name: (kind, plc[name]) for name, kind in plc.kinds.items()}, self)
        self.port = free_port()
        self.server = self.memory.serve(self.port)

    def close(self):
        self.server.close()

    @property
    def values(self):
        return self.plc.values

    def shown(self, name):
        return self.plc[name]

    def taken(self, values):
        self.written += values.items()
        return True

    def addressed(self, settings):
        """With the range that every number needs here, and too wide a one to catch anything."""
        for tag in settings["inputs"].values():
            if "map" not in tag:
                tag.setdefault("range", [-1e6, 1e6])
        return self.memory.addressed(settings, self.port)


class Wire(asyncio.Transport):
    """One TCP connection of the agent's library. The clock stands still while the server works."""

    def __init__(self, wired, agent, protocol):
        if agent.cable is None:
            raise ConnectionRefusedError
        self.socket = socket.create_connection(("127.0.0.1", wired.port), PATIENCE_S)
        super().__init__({"socket": self.socket})
        self.wired, self.agent, self.protocol, self.cable = wired, agent, protocol, agent.cable
        self.loop, self.closed = asyncio.get_running_loop(), False
        protocol.connection_made(self)

    def write(self, data):
        if self._is_whole():
            self.loop.call_later(self.wired.plc.call_s / 2, self._call, bytes(data), self.socket.dup())

    def _call(self, request, connection):
        """It arrives even if the link has been cut since it left."""
        with connection:
            connection.sendall(request)
            reply = connection.recv(4096)
        written, self.wired.written = self.wired.written, []
        self.agent.writes += bool(written)
        for name, value in self.wired.plc.order(written):
            self.wired.plc.store(**{name: value})
        self.loop.call_later(self.wired.plc.call_s / 2, self._reply, reply)

    def _reply(self, reply):
        if self._is_whole():
            self.protocol.data_received(reply) if reply else self.close()

    def _is_whole(self):
        if self.cable is not self.agent.cable:
            self.close(ConnectionResetError("the link is cut"))
        return not self.closed

    def is_closing(self):
        return self.closed

    def close(self, error=None):
        if not self.closed:
            self.closed = True
            self.socket.close()
            self.loop.call_soon(self.protocol.connection_lost, error)

    abort = close
