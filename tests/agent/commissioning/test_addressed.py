"""`init`, `tags` and `doctor` on S7 and Modbus lines."""

import csv
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from millside.cli import millside as cli
from millside.linefile import load_line
from millside.plc.layout import plc_tags
from millside.system.files import shipped_folder
from tests.agent.commissioning.test_doctor import doctor
from tests.agent.commissioning.test_tags import checked, tags
from tests.peers.byte_plc import BytePlc
from tests.support.agent import Agent

FORMS = {"s7": "db", "modbus": "map"}
both = pytest.mark.parametrize("protocol", FORMS)
RUNNING = {"ReqSeq": 7, "Begin": 7, "CoilId": "C7", "Speed": 80.3, "Coating": 100.7, "Measured": 530}


@pytest.fixture
def plc(protocol):
    peer = BytePlc(protocol).start()
    peer.call("set", **RUNNING)
    yield peer
    peer.close()


@pytest.fixture
def agent(plc, tmp_path):
    agent = Agent(tmp_path, plc.port)
    agent.settings["plc"] = plc.memory.addressed(agent.settings["plc"], plc.port)
    measured = {"node": plc.memory.slots["Measured"].address, "range": [400, 600]}
    return agent.configure(plc={"result": {"measured": measured}})


@both
def test_a_sound_line_passes_and_nothing_is_written(plc, agent):
    before = plc.values | {"PlcBeat": 0}
    code, rows = checked(agent)
    assert code == 0 and {row["level"] for row in rows.values()} == {"ok"}
    assert (rows["inputs.speed"]["value"], rows["coil_id"]["value"]) == (pytest.approx(80.3), "C7")
    said = doctor(agent, "plc", "certificates")
    assert not said["fail"] and "heartbeat moves" in said["ok"] and "no login" in said["warn"]
    assert plc.values | {"PlcBeat": 0} == before
    assert "only OPC UA has names" in tags(agent.path, "browse").stderr


@pytest.mark.parametrize("protocol", ["modbus"])
def test_swapped_words_are_named(agent):
    code, rows = checked(agent.configure(plc={"url": agent.settings["plc"]["url"].replace("big", "little")}))
    assert code == 1 and "swapped" in rows["trigger"]["note"]
    assert "80.3 with its words swapped (word_order=big)" in rows["inputs.speed"]["note"]


@both
def test_an_address_that_is_off_by_one_and_a_missing_range_are_named(plc, agent):
    later = re.sub(r":(\d+):", lambda at: f":{int(at[1]) + 1}:", plc.memory.slots["Speed"].address)
    code, rows = checked(
        agent.configure(plc={"inputs": {"speed": {"node": later}, "thickness": {"range": None}}})
    )
    assert code == 1 and re.search(r"80.3 a \w+ earlier \(off by one", rows["inputs.speed"]["note"])
    assert "overlaps inputs.speed" in rows["inputs.coating"]["note"]
    assert "needs its `range`" in rows["inputs.thickness"]["note"]


@pytest.mark.parametrize("protocol", ["s7"])
def test_a_stopped_cpu_is_found_with_no_heartbeat(plc, agent):
    plc.call("fault", halted=True)
    assert "CPU is in STOP" in doctor(agent.configure(plc={"heartbeat": None}), "plc")["fail"]


@both
@pytest.mark.parametrize("kind", ["hsm", "cgl", "generic"])
def test_init_and_export_give_one_layout_with_every_key_in_it(protocol, kind, tmp_path):
    path, shipped = tmp_path / "a.yaml", shipped_folder("configs") / f"{kind}.yaml"
    assert CliRunner().invoke(cli, ["init", kind, "--protocol", protocol, "--out", path]).exit_code == 0
    line, export = load_line(path), ("export", "--format", FORMS[protocol], "--out", tmp_path / "layout")
    assert line.plc.scheme == protocol and not line.plc.unchecked_numbers()
    assert tags(path, *export).stdout == path.read_text()
    (tmp_path / "b.yaml").write_text(tags(shipped, *export).stdout)
    matching = load_line(tmp_path / "b.yaml")
    assert plc_tags(matching) == plc_tags(line) and matching.plc.endpoint[0] == "127.0.0.1"
    keys = [{key for tag in plc_tags(each) for key in tag.keys} for each in (line, load_line(shipped))]
    assert keys[0] == keys[1]
    declared = {"s7": block_addresses, "modbus": map_addresses}[protocol]((tmp_path / "layout").read_text())
    addresses = [line.plc.address(tag.node) for tag in plc_tags(line)]
    assert declared == sorted((address.start, address.bit or 0) for address in addresses)


def block_addresses(source):
    """Where a CPU puts the members of a block that is not optimised, by their declarations alone."""
    places, bits = [], 0
    for count, kind, characters in re.findall(
        r"\w+ : (?:ARRAY\[1\.\.(\d+)\] OF )?([A-Z]+)(?:\[(\d+)\])?;", source
    ):
        on_a_word = bool(count) or kind != "BOOL"
        bits += -bits % 16 if on_a_word else 0
        places.append(divmod(bits, 8))
        widths = {"BOOL": 1, "INT": 16, "DINT": 32, "REAL": 32, "STRING": 8 * (2 + int(characters or 0))}
        bits += widths[kind] * int(count or 1)
        bits += -bits % 16 if on_a_word else 0
    return places


def map_addresses(table):
    rows = list(csv.DictReader(table.splitlines()))
    used = [int(row["register_from_0"]) + k for row in rows for k in range(int(row["registers"]))]
    assert len(used) == len(set(used))
    return [(2 * (int(row["register_from_40001"]) - 40001), 0) for row in rows]


@pytest.mark.parametrize(
    ("protocol", "library"), [("opcua", "asyncua"), ("s7", "snap7"), ("modbus", "pymodbus")]
)
def test_a_line_imports_only_its_own_protocols_library(protocol, library, tmp_path):
    CliRunner().invoke(cli, ["init", "generic", "--protocol", protocol, "--out", tmp_path / "a.yaml"])
    script = """
import pathlib, sys, millside.service.main, millside.commissioning.doctor
from millside.linefile import load_line
from millside.plc.protocols import connector
connector(load_line(pathlib.Path("a.yaml")))
print(*{"asyncua", "snap7", "pymodbus"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split() == [
        library
    ]
