"""An S7 and a Modbus server that share no code with the agent's libraries: Snap7's C library, and libmodbus.

Each listens on loopback, and serves a `Memory` from threads of its own.
"""

import ctypes
import socket
import struct
import threading
from contextlib import suppress
from ctypes import POINTER, byref, c_int, c_uint8, c_uint16, c_void_p
from importlib.util import find_spec
from pathlib import Path


class S7Item(ctypes.Structure):
    _fields_ = [(name, c_int) for name in ("area", "block", "start", "count", "type")]


class Snap7:
    URL = "s7://127.0.0.1:{port}?rack=0&slot=2"
    LOCAL_PORT, DATA_BLOCKS, BIT, RUN, STOP = 1, 0x84, 1, 8, 4
    WIDTHS = {4: 2, 5: 2, 6: 4, 7: 4, 8: 4}  # the bytes of each type that has more than one

    def __init__(self, memory, port):
        packages = Path(find_spec("snap7").origin).parents[1]  # scripts/setup puts it beside python-snap7
        self.memory, self.library = memory, ctypes.CDLL(packages / "snap7-c/snap7/lib/libsnap7.so")
        self.library.Srv_Create.restype = c_void_p
        self.server = c_void_p(self.library.Srv_Create())
        self.callback = ctypes.CFUNCTYPE(c_int, c_void_p, c_int, c_int, POINTER(S7Item), c_void_p)(
            self._serve
        )
        self.library.Srv_SetRWAreaCallback(self.server, self.callback, None)
        self.library.Srv_SetParam(self.server, self.LOCAL_PORT, byref(c_uint16(port)))
        assert self.library.Srv_StartTo(self.server, b"127.0.0.1") == 0
        self.halt(False)

    def halt(self, halted):
        self.library.Srv_SetCpuStatus(self.server, self.STOP if halted else self.RUN)

    def close(self):
        self.library.Srv_Stop(self.server)  # Srv_Destroy frees what its threads may still use

    def _serve(self, _user, _sender, writing, items, data):
        item = items[0]
        start, bit = divmod(item.start, 8) if item.type == self.BIT else (item.start, None)
        area, size = f"DB{item.block}", item.count * self.WIDTHS.get(item.type, 1)
        if item.area != self.DATA_BLOCKS or not self.memory.has(area, start + size):
            return 1
        if writing:
            return 0 if self.memory.write(area, start, ctypes.string_at(data, size), bit) else 1
        ctypes.memmove(data, self.memory.read(area, start, size), size)
        return 0


class Tables(ctypes.Structure):
    """libmodbus's `modbus_mapping_t`."""

    _fields_ = [
        ("sizes", c_int * 8),
        *((name, POINTER(c_uint8)) for name in ("coil", "discrete")),
        *((name, POINTER(c_uint16)) for name in ("input", "holding")),
    ]


class Libmodbus:
    URL = "modbus://127.0.0.1:{port}?unit=1&word_order={word_order}"
    READS = {1: "coil", 3: "holding"}
    WRITES = {5: "coil", 15: "coil", 6: "holding", 16: "holding"}
    DEVICE_FAILURE = 4

    def __init__(self, memory, port):
        self.memory, self.library = memory, ctypes.CDLL("libmodbus.so.5")
        self.library.modbus_new_tcp.restype = c_void_p
        self.library.modbus_mapping_new.restype = POINTER(Tables)
        self.listener, self.clients = socket.create_server(("127.0.0.1", port)), []
        threading.Thread(target=self._accept, daemon=True).start()

    def halt(self, halted):
        """Modbus does not show it."""

    def close(self):
        for end in [self.listener, *self.clients]:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                self.clients.append(client := self.listener.accept()[0])
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        """The library replies into a socket pair, so that a write is taken before its reply goes out."""
        library, areas = self.library, self.memory.areas
        context = c_void_p(library.modbus_new_tcp(b"127.0.0.1", 0))
        tables = library.modbus_mapping_new(len(areas["coil"]), 0, len(areas["holding"]) // 2, 0)
        request, (inlet, outlet) = ctypes.create_string_buffer(260), socket.socketpair()
        with client, inlet, outlet, suppress(OSError):
            library.modbus_set_socket(context, client.fileno())
            while (length := library.modbus_receive(context, request)) > 0:
                function, start, count = struct.unpack_from(">BHH", request, 7)
                library.modbus_set_socket(context, inlet.fileno())
                if function in self.READS:
                    self._load(tables[0], self.READS[function], start, count)
                library.modbus_reply(context, request, length, tables)
                reply, count = outlet.recv(260), 1 if function in (5, 6) else count
                if reply[7] in self.WRITES and not self._store(
                    tables[0], self.WRITES[function], start, count
                ):
                    library.modbus_reply_exception(context, request, self.DEVICE_FAILURE)
                    reply = outlet.recv(260)
                client.sendall(reply)
                library.modbus_set_socket(context, client.fileno())
        library.modbus_mapping_free(tables)
        library.modbus_free(context)

    def _load(self, tables, area, start, count):
        table, width, code = self._table(tables, area)
        if self.memory.has(area, width * (start + count)):
            data = self.memory.read(area, width * start, width * count)
            for place, value in enumerate(struct.unpack(f">{count}{code}", data), start):
                table[place] = value

    def _store(self, tables, area, start, count):
        table, width, code = self._table(tables, area)
        data = struct.pack(f">{count}{code}", *table[start : start + count])
        return self.memory.write(area, width * start, data)

    def _table(self, tables, area):
        return (tables.coil, 1, "B") if area == "coil" else (tables.holding, 2, "H")


SERVERS = {"s7": Snap7, "modbus": Libmodbus}
