"""Both drivers, against Snap7's C server and libmodbus."""

import asyncio
import random
import socket
import struct
import threading
from pathlib import Path

import pytest
import yaml

from millside.commissioning.template import write_line
from millside.config.plc import ResultTags
from millside.core.faults import Fault
from millside.linefile import parse_line
from millside.plc.driver import LINK_ERRORS, LinkError, Write
from millside.plc.layout import output_nodes, plc_tags, signal_nodes
from millside.plc.protocols import connector
from millside.plc.tags import Group, read_outcome
from millside.system import clock
from tests.peers.servers import SERVERS
from tests.support import free_port

SIZE = 4000
both = pytest.mark.parametrize("protocol", SERVERS)


class Bytes:
    """Plain memory for a server. It notes each write, and can hold a read back."""

    def __init__(self):
        self.areas = {"DB10": bytearray(SIZE), "holding": bytearray(SIZE), "coil": bytearray(16)}
        self.writes, self.asked, self.go = [], threading.Event(), threading.Event()
        self.go.set()

    def has(self, area, end):
        return end <= len(self.areas.get(area, ""))

    def read(self, area, start, size):
        self.asked.set()
        self.go.wait(30)
        return bytes(self.areas[area][start : start + size])

    def write(self, area, start, data, bit=None):
        self.writes.append((area, start, len(data), bit))
        if bit is not None:
            data = [self.areas[area][start] & ~(1 << bit) | data[0] << bit]
        self.areas[area][start : start + len(data)] = data
        return True


def node(protocol, start, kind):
    return f"DB10:{start}:{kind}" if protocol == "s7" else f"holding:{start // 2}:{kind}"


def driver_at(protocol, port, call_s=30, options=""):
    url, tag = SERVERS[protocol].URL.format(port=port, word_order="big"), node(protocol, 0, "DINT")
    plc = {"url": url + options, "trigger": tag, "coil_id": tag}
    line = parse_line({"line": "a", "plc": plc, "setpoint": {"law": "direct", "limits": [0, 1]}}, Path())
    driver = connector(line)()
    driver.call_s, driver.calls, call = call_s, [], driver.call
    driver.call = lambda exchange: driver.calls.append(exchange) or call(exchange)
    return driver


@pytest.fixture
def memory(protocol):
    memory = Bytes()
    memory.port, memory.words = free_port(), memory.areas["DB10" if protocol == "s7" else "holding"]
    memory.server = SERVERS[protocol](memory, memory.port)
    yield memory
    memory.go.set()
    memory.server.close()


async def put(driver, values):
    types = await driver.types(list(values))
    await driver.write(list(map(Write, values, values.values(), types)))


@both
async def test_scattered_tags_are_read_and_written_without_touching_a_gap(protocol, memory):
    dice = random.Random(1)
    async with driver_at(protocol, memory.port) as driver:
        for _ in range(20):
            memory.words[:] = expected = bytearray(dice.randbytes(SIZE))
            values, start = {}, 0
            while (start := start + dice.choice([0, 0, 2, 30, 400])) < SIZE - 1200:
                count = dice.choice([1, 1, 1, 7, 300])  # the last is longer than any call
                items = [dice.randrange(-(2**31), 2**31) for _ in range(count)]
                values[node(protocol, start, f"DINT[{count}]")] = items
                struct.pack_into(f">{count}i", expected, start, *items)
                start += 4 * count
            await put(driver, values)
            assert memory.words == expected
            assert [reading.value for reading in await driver.read(list(values))] == list(values.values())


@pytest.mark.parametrize("protocol", ["s7"])
async def test_a_bit_is_written_as_a_bit(protocol, memory):
    memory.words[5] = 0b1010_0001
    async with driver_at(protocol, memory.port) as driver:
        await put(driver, {"DB10.DBX5.3:BOOL": True, "DB10.DBX5.7:BOOL": False})
    assert memory.words[5] == 0b0010_1001 and memory.writes == [("DB10", 5, 1, 3), ("DB10", 5, 1, 7)]


@both
async def test_a_write_of_several_calls_begins_none_after_its_deadline(protocol, memory, monkeypatch):
    tags = [node(protocol, start, "INT") for start in (0, 10, 20)]
    async with driver_at(protocol, memory.port) as driver:
        writes = list(map(Write, tags, [1, 2, 3], await driver.types(tags)))
        monkeypatch.setattr(clock, "steady", lambda: len(memory.writes))  # each call takes a second
        await driver.write(writes, deadline=1.5)
    assert [start for _, start, *_ in memory.writes] == [0, 10]


@both
async def test_one_absent_tag_is_named_and_spoils_no_other(protocol, memory):
    tags = [node(protocol, start, "DINT") for start in range(SIZE - 20, SIZE + 4, 4)]
    async with driver_at(protocol, memory.port) as driver:
        *there, absent = await driver.read(tags)
        assert all(reading.good for reading in there) and not absent.good
        assert {"s7": "optimised", "modbus": "off by one"}[protocol] in absent.why
        with pytest.raises(LinkError) as refused:
            await put(driver, {tags[-1]: 1})
        assert refused.value.fault is Fault.PLC_WRITE


@pytest.mark.parametrize("protocol", ["s7"])
@pytest.mark.parametrize("in_its_place", [b"\x42\xa0", b"\0\0"])
async def test_a_download_that_moves_a_string_ends_the_session(protocol, memory, in_its_place):
    memory.words[4] = 8
    async with driver_at(protocol, memory.port) as driver:
        await put(driver, {"DB10:4:STRING[8]": "C1"})
        memory.words[4:6] = in_its_place
        with pytest.raises(LinkError, match="layout has changed"):
            await driver.read(["DB10:4:STRING[8]"])


@both
@pytest.mark.parametrize(
    ("kind", "letter", "value"), [("REAL", "f", 1.5), ("REAL", "f", 18.015625), ("LREAL", "d", 18)]
)
async def test_a_real_with_swapped_words_is_no_number_near_zero(protocol, memory, kind, letter, value):
    data = struct.pack(f">{letter}", value)
    memory.words[: len(data)] = b"".join(data[at : at + 2] for at in reversed(range(0, len(data), 2)))
    async with driver_at(protocol, memory.port) as driver:
        (reading,) = await driver.read([node(protocol, 0, kind)])
    assert not reading.good and "swapped" in reading.why


@pytest.mark.parametrize("protocol", ["modbus"])
async def test_text_may_have_its_low_byte_first(protocol, memory):
    memory.words[:8] = b"7411\0A\0\0"
    async with driver_at(protocol, memory.port, options="&text_order=little") as driver:
        assert (await driver.read(["holding:0:STRING[8]"]))[0].value == "4711A"
        await put(driver, {"holding:4:STRING[8]": "4711A"})
    assert memory.words[8:16] == memory.words[:8]


@both
@pytest.mark.parametrize("reads_before", range(1, 5))
async def test_a_result_that_is_replaced_between_two_calls_is_not_mixed(protocol, memory, reads_before):
    """The values lie far below the id, and the PLC moves its count a scan after both."""
    tags = {"trigger": node(protocol, 3000, "DINT"), "coil_id": node(protocol, 2000, "DINT")}
    result = ResultTags(**tags, measured=node(protocol, 0, "REAL"))
    left, read = [reads_before], memory.read

    def load(coil, measured):
        struct.pack_into(">f", memory.words, 0, measured)
        struct.pack_into(">i", memory.words, 2000, coil)

    def read_and_scan(*span):
        data, left[0] = read(*span), left[0] - 1
        if left[0] == 0:
            load(2, 550)
        return data

    load(1, 518)
    memory.words[3003], memory.read = 1, read_and_scan
    async with driver_at(protocol, memory.port) as driver:
        outcome = await read_outcome(result, Group(driver, result.values()), 1, 0.0)
    assert outcome is None or (outcome.coil_id, outcome.measured) == ("1", 518)
    assert outcome or reads_before < 3


@both
async def test_a_result_whose_id_cannot_be_read_is_still_handed_in(protocol, memory):
    result = ResultTags(trigger=node(protocol, 0, "DINT"), coil_id=node(protocol, SIZE, "DINT"))
    memory.words[3] = 1
    async with driver_at(protocol, memory.port) as driver:
        assert (await read_outcome(result, Group(driver, {}), 1, 0.0)).coil_id == "?"


@both
async def test_the_mill_is_polled_read_and_answered_in_few_calls(protocol, memory, tmp_path):
    write_line("hsm", "hsm", protocol, tmp_path / "a.yaml", None, None)
    line = parse_line(yaml.safe_load((tmp_path / "a.yaml").read_text()), tmp_path)
    outputs = [tag for (tag,) in output_nodes(line).values()]
    if protocol == "s7":
        echo = line.plc.address(line.plc.outputs.coil_id.node)
        memory.words[echo.start] = echo.capacity
    async with driver_at(protocol, memory.port) as driver:
        types, held = await driver.types(outputs), await driver.read(outputs)
        for job, most in (
            (driver.read([*signal_nodes(line.plc).values(), *outputs]), 1),
            (driver.read([tag.node for tag in plc_tags(line)]), 2),
            (driver.write(list(map(Write, outputs, [each.value for each in held], types))), 3),
        ):
            driver.calls.clear()
            await job
            assert len(driver.calls) <= most


@both
async def test_the_reply_to_a_cancelled_read_is_not_taken_for_the_next(protocol, memory):
    memory.words[:8] = struct.pack(">ii", 1, 2)
    async with driver_at(protocol, memory.port) as driver:
        memory.go.clear()
        first = asyncio.create_task(driver.read([node(protocol, 0, "DINT")]))
        await asyncio.to_thread(memory.asked.wait, 30)
        first.cancel()
        second = asyncio.create_task(driver.read([node(protocol, 4, "DINT")]))
        await asyncio.sleep(0.05)
        memory.go.set()
        assert (await second)[0].value == 2


@both
async def test_a_call_with_no_reply_ends_the_connection(protocol, memory):
    async with driver_at(protocol, memory.port) as driver:
        await driver.read([node(protocol, 0, "DINT")])
        memory.go.clear()
        driver.call_s = 0.05
        with pytest.raises(TimeoutError):
            await driver.read([node(protocol, 0, "DINT")])
        memory.go.set()
        with pytest.raises(LinkError):
            await driver.read([node(protocol, 4, "DINT")])


@both
async def test_the_kernel_keeps_nothing_to_send_after_a_close(protocol, memory):
    async with driver_at(protocol, memory.port) as driver:
        transport = driver.client.connection._writer if protocol == "s7" else driver.client.ctx.transport
        linger = transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_LINGER, 8)
    assert struct.unpack("ii", linger) == (1, 0)


@pytest.mark.parametrize("protocol", ["s7"])
async def test_a_stopped_cpu_says_so(protocol, memory):
    async with driver_at(protocol, memory.port) as driver:
        assert not await driver.is_stopped()
        memory.server.halt(True)
        assert await driver.is_stopped()


def s7_frame(pdu):
    return struct.pack(">HH", 0x0300, 7 + len(pdu)) + b"\x02\xf0\x80" + pdu


def put_get_is_off(request):
    """As an S7-1200 or 1500 answers: it takes the connection, and then no read."""
    if request[5] == 0xE0:
        return request[:5] + b"\xd0" + request[6:]
    head = b"\x32\x03\0\0" + request[11:13]
    is_setup = request[17] == 0xF0
    return s7_frame(head + (b"\0\x08\0\0\0\0" + request[17:] if is_setup else b"\0\0\0\0\x81\x04"))


@pytest.mark.parametrize(
    "protocol, reply, said",
    [
        ("s7", put_get_is_off, "PUT/GET is off"),
        ("s7", lambda _: None, "refuses rack 0, slot 2"),
        ("s7", lambda request: request[:5] + b"\x80" + request[6:], "refuses rack 0, slot 2"),
        ("modbus", lambda request: request[:4] + b"\0\x03\x01\x83\x0b", "no device answers as unit 1"),
        ("modbus", lambda request: request[:4] + b"\0\x05\x01\x03\x02\0\0", "another count"),
        ("modbus", lambda _: b"", "is it unit 1?"),
    ],
)
async def test_a_first_day_mistake_is_named(protocol, reply, said):
    async def serve(reader, writer):
        try:
            while (request := await reader.read(1000)) and (answer := reply(request)) is not None:
                writer.write(answer)
        except ConnectionError:
            pass
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        driver = driver_at(protocol, server.sockets[0].getsockname()[1])
        with pytest.raises(LINK_ERRORS) as raised:
            async with driver:
                driver.call_s = 0.1 if reply(bytes(30)) == b"" else 30
                await driver.read([node(protocol, 0, "DINT")])
    assert said in str(raised.value)
