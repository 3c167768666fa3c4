"""The script that the drivers benchmark sets beside the agent. Arguments: LINE.yaml tags|blocks.

It is as one would first write it on the same library: no checks, no model and no journal. It polls as often
as the agent does, and reads the inputs one by one, or in as few calls as they fit in.
"""

import sys
import time
from pathlib import Path

import snap7
from pymodbus.client import ModbusTcpClient

from millside.linefile import load_line
from millside.plc.checksum import checksum
from tests.support.agent import formula

MOST_REGISTERS = 124


class S7:
    def __init__(self, host, port):
        self.client = snap7.Client()
        self.client.connect(host, 0, 2, port)

    def read(self, start, size):
        return bytes(self.client.db_read(10, start, size))

    def write(self, address, value):
        present = b"" if address.bit is None else self.read(address.start, 1)  # as its `write_tag` does
        self.client.db_write(10, address.start, bytearray(address.pack(value, present)))


class Modbus:
    def __init__(self, host, port):
        self.client = ModbusTcpClient(host, port=port)

    def read(self, start, size):
        first, end, registers = start // 2, (start + size) // 2, []
        for at in range(first, end, MOST_REGISTERS):
            registers += self.client.read_holding_registers(at, count=min(MOST_REGISTERS, end - at)).registers
        return b"".join(register.to_bytes(2) for register in registers)

    def write(self, address, value):
        data = address.pack(value)
        registers = [int.from_bytes(data[at : at + 2]) for at in range(0, len(data), 2)]
        self.client.write_registers(address.start // 2, registers)


def serve(plc, way):
    client = {"s7": S7, "modbus": Modbus}[plc.scheme](*plc.endpoint)
    trigger, coil_id = plc.address(plc.trigger), plc.address(plc.coil_id)
    inputs = {name: plc.address(tag.node) for name, tag in plc.inputs.items()}

    def read(address):
        return address.unpack(client.read(address.start, address.size))

    def read_inputs():
        if way == "tags":
            return {name: read(address) for name, address in inputs.items()}
        first = min(address.start for address in inputs.values())
        block = client.read(first, max(address.end for address in inputs.values()) - first)
        return {
            name: each.unpack(block[each.start - first : each.end - first]) for name, each in inputs.items()
        }

    served = read(trigger)
    print("ready", flush=True)
    while True:
        time.sleep(plc.poll_ms / 1000)
        if (sequence := read(trigger)) != served:
            served, coil, values = sequence, read(coil_id), read_inputs()
            setpoint = formula(values["speed"], values["coating"])
            answer = {"setpoint": setpoint, "coil_id": coil, "valid": True}
            answer |= {"checksum": checksum(sequence, True, coil, [setpoint]), "sequence": sequence}
            for name, value in answer.items():
                client.write(plc.address(plc.output_tags[name].node), value)


if __name__ == "__main__":
    serve(load_line(Path(sys.argv[1])).plc, sys.argv[2])
