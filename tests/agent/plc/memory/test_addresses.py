"""Addresses, their bytes and their blocks, on generated cases. python-snap7's own parser is the reference."""

import struct
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from pymodbus.client import ModbusTcpClient
from snap7.tags import parse_tag

from millside.core.live import objections
from millside.linefile import parse_line
from millside.plc.memory.address import NUMBER_TYPES, Address
from millside.plc.memory.blocks import merged
from millside.plc.modbus.settings import ModbusPlc
from millside.plc.s7.settings import S7Plc
from millside.plc.values import INTEGERS
from tests.support.agent import merged as with_changes

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
offsets, counts = st.integers(0, 60_000), st.sampled_from(["", "[2]", "[7]", "[40]"])
WORD_TYPES = [kind for kind in NUMBER_TYPES if kind not in ("SINT", "USINT", "BYTE")]


def spelled(form, *parts):
    return st.builds(form.format, *parts)


s7_places = st.one_of(spelled("DB{}:{}", st.integers(1, 65535), offsets), spelled("M{}", offsets))
s7_nodes = st.one_of(
    spelled("{}:{}{}", s7_places, st.sampled_from(list(NUMBER_TYPES)), counts),
    spelled("{}:{}[{}]", s7_places, st.sampled_from(["STRING", "CHAR"]), st.integers(1, 254)),
    spelled("{}.{}:BOOL{}", s7_places, st.integers(0, 7), counts),
    spelled("DB7.DBD{}:{}", offsets, st.sampled_from(["DINT", "REAL"])),
    spelled("DB7.DBX{}.{}:BOOL", offsets, st.integers(0, 7)),
)
modbus_nodes = st.one_of(
    spelled("holding:{}:{}{}", offsets, st.sampled_from([*WORD_TYPES, "BOOL"]), counts),
    spelled("input:{}:STRING[{}]", offsets, st.integers(1, 254)),
    spelled("holding:{}.{}", offsets, st.integers(0, 15)),
    spelled("coil:{}:BOOL{}", offsets, counts),
)
addresses = st.one_of(
    s7_nodes.map(S7Plc.parse),
    modbus_nodes.map(ModbusPlc.parse),
    modbus_nodes.map(lambda node: modbus_plc("little").address(node)),
)


def modbus_plc(word_order):
    return ModbusPlc(url=f"modbus://plc?word_order={word_order}", trigger="coil:0", coil_id="input:0:DINT")


def values_of(address):
    if address.capacity:
        return st.text(st.characters(min_codepoint=1, max_codepoint=127), max_size=address.capacity)
    if address.type_name in INTEGERS:
        item = st.integers(INTEGERS[address.type_name][0], INTEGERS[address.type_name][-1])
    else:
        item = st.booleans() if address.kind == "BOOL" else st.floats(width=32, allow_nan=False)
    if not address.length:
        return item
    items = st.lists(item, min_size=address.length, max_size=address.length)
    return items.map(bytes) if address.type_name == "Byte" else items


@seeded
@given(s7_nodes)
def test_an_s7_address_means_what_it_means_to_the_library(node):
    ours, theirs = S7Plc.parse(node), parse_tag(node)
    area = f"DB{theirs.db_number}" if theirs.db_number else "M"
    assert (ours.area, ours.start, ours.bit or 0) == (area, theirs.byte_offset, theirs.bit)
    assert ours.size == theirs.size or ours.kind == "BOOL"


@seeded
@given(addresses, st.data())
def test_a_packed_value_is_unpacked_as_it_was(address, data):
    value = data.draw(values_of(address))
    packed = address.pack(value, bytes(address.size))
    assert len(packed) == address.size and address.unpack(packed) == value


@seeded
@given(st.sampled_from(["big", "little"]), st.sampled_from(["DINT", "UDINT", "REAL", "LREAL"]), st.data())
def test_words_are_in_the_order_that_pymodbus_gives_them(word_order, kind, data):
    address = modbus_plc(word_order).address(f"holding:0:{kind}")
    value = data.draw(values_of(address))
    name = {"DINT": "INT32", "UDINT": "UINT32", "REAL": "FLOAT32", "LREAL": "FLOAT64"}[kind]
    registers = ModbusTcpClient.convert_to_registers(value, ModbusTcpClient.DATATYPE[name], word_order)
    assert address.pack(value) == struct.pack(f">{len(registers)}H", *registers)


def test_bits_count_from_the_low_end_of_their_byte_or_register():
    assert S7Plc.parse("DB1.DBX0.6:BOOL[3]").unpack(b"\x40\x01") == [True, False, True]
    assert [ModbusPlc.parse(f"holding:0.{bit}").unpack(b"\x02\x00") for bit in (1, 9)] == [False, True]


@pytest.mark.parametrize("head", [b"\x08\x02", b"\x04\x05", b"\x00\x04", b"\x02A"])
def test_a_string_with_another_capacity_or_a_shifted_start_is_no_value(head):
    with pytest.raises(ValueError, match="off by one"):
        S7Plc.parse("DB1:0:STRING[4]").unpack(head + b"ABCD")


@seeded
@given(
    st.lists(
        st.builds(Address, st.sampled_from("ab"), st.integers(0, 600), st.integers(1, 300), st.just("CHAR"))
    ),
    st.integers(8, 250),
    st.integers(0, 40),
)
def test_blocks_hold_each_address_once_and_keep_the_limits(wanted, most, gap):
    blocks = merged(wanted, most, gap)
    assert sorted(map(repr, (address for block in blocks for address in block))) == sorted(
        map(repr, {*wanted})
    )
    for block in blocks:
        area, start, size = block.span
        assert size <= most or len(block) == 1
        assert all(each.area == area and start <= each.start and each.end <= start + size for each in block)
        assert all(block[k].start - max(each.end for each in block[:k]) <= gap for k in range(1, len(block)))
        pieces = list(block.pieces(most))
        assert [byte for _, at, count in pieces for byte in range(at, at + count)] == [
            *range(start, start + size)
        ]
        assert all(piece.size <= most and (piece.start - start) % 8 == 0 for piece in pieces)
    for before, after in pairwise(blocks):  # no call is wasted
        assert len(merged([*before, after[0]], most, gap)) == 2


LINE = {"line": "a", "mode": "live", "setpoint": {"law": "direct", "limits": [0, 1]}}
SECTIONS = {
    "s7": {"url": "s7://plc", "trigger": "DB1:0:DINT", "coil_id": "DB1:4:STRING[8]"},
    "modbus": {"url": "modbus://plc", "trigger": "holding:0:DINT", "coil_id": "holding:2:STRING[8]"},
}


def line_of(protocol, **changes):
    return parse_line(LINE | {"plc": with_changes(SECTIONS[protocol], changes)}, Path())


@pytest.mark.parametrize(
    "protocol, changes, said",
    [
        ("s7", {"url": "s7://plc?slot=32"}, "like s7://host:102?rack=0&slot=1"),
        ("s7", {"url": "s7://plc?unit=1"}, "like s7://"),
        ("s7", {"url": "s7://plc:70000"}, "Port out of range"),
        ("s7", {"url": "s8://plc"}, "s7://host or modbus://host"),
        ("s7", {"trigger": "s=Speed"}, "like DB10:4:DINT"),
        ("s7", {"trigger": "DB1:0:BOOL"}, "needs its bit"),
        ("s7", {"trigger": "DB1:0.3:INT"}, "only a BOOL has"),
        ("s7", {"trigger": "DB1.DBW0:DINT"}, "W does not fit a DINT"),
        ("s7", {"trigger": "DB1:0:FLOAT"}, "FLOAT is none of the types"),
        ("s7", {"security": "sign-and-encrypt"}, "'none'"),
        ("s7", {"inputs": {"a{1..8}": "M0.{}:BOOL"}}, "'M0.8:BOOL' must be like"),
        ("s7", {"username": "anna"}, "username"),
        (
            "s7",
            {"outputs": {"valid": "M0.0:BOOL", "done": "M0.1:BOOL", "coil_id": "DB1:12:DINT"}},
            "overwrite",
        ),
        ("modbus", {"url": "modbus://plc?word_order=middle"}, "word_order=big"),
        ("modbus", {"trigger": "40001:DINT"}, "like holding:4:REAL"),
        ("modbus", {"trigger": "holding:4"}, "needs a type"),
        ("modbus", {"trigger": "holding:4:BYTE"}, "whole registers"),
        ("modbus", {"trigger": "coil:4:INT"}, "must be a BOOL"),
        ("modbus", {"trigger": "holding:65535:DINT"}, "past the last address"),
    ],
)
def test_a_mistake_in_the_line_file_is_named(protocol, changes, said):
    with pytest.raises(ValidationError) as raised:
        line_of(protocol, **changes)
    assert said in str(raised.value)


def test_a_live_line_needs_a_range_on_each_number_and_on_nothing_else():
    inputs = {
        "force{1..2}": "DB2:0:REAL[2]",
        "speed": {"node": "DB2:8:INT", "range": [1, 2]},
        "product": {"node": "DB2:10:INT", "map": {1: "GA"}},
        "grade": "DB2:12:CHAR[4]",
        "blocked": "DB2:16.0:BOOL",
    }
    result = {"trigger": "DB3:0:INT", "coil_id": "DB3:2:DINT", "measured": "DB3:6:REAL", "good": "DB3:10:INT"}
    (objection,) = objections(line_of("s7", inputs=inputs, result=result), None)
    assert objection.endswith("to plc.inputs.force1, inputs.force2, result.measured")
