"""A loopback relay that stands for the cable to a peer."""

import socket
import threading
from contextlib import suppress


class Cable:
    def __init__(self, port):
        self.target = port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.plugged = True
        self.generation = self.connections = 0
        self.sockets = []
        self.traffic = bytearray()  # the first megabyte
        threading.Thread(target=self._accept, daemon=True).start()

    def unplug(self):
        """Silently: neither end is told, and the connections that were open never carry a byte again."""
        self.plugged = False
        self.generation += 1

    def plug(self):
        self.plugged = True

    def close(self):
        for end in [self.listener, *self.sockets]:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                self.sockets.append(near)
                if not self.plugged:
                    continue
                try:
                    far = socket.create_connection(("127.0.0.1", self.target))
                except OSError:
                    near.close()
                    continue
                self.sockets.append(far)
                self.connections += 1
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=(*ends, self.generation), daemon=True).start()

    def _carry(self, source, sink, generation):
        with suppress(OSError):
            while (data := source.recv(65536)) and generation == self.generation:
                self.traffic += data[: max(0, 2**20 - len(self.traffic))]
                sink.sendall(data)
        if generation == self.generation:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
            source.close()
