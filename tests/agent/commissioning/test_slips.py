"""A first day's mistakes in addresses, against the real servers: each is named, with the right value."""

import csv
import re

import pytest
from click.testing import CliRunner

from millside.cli import millside as cli
from millside.errors import MillsideError
from millside.linefile import load_line
from millside.plc.layout import plc_tags
from tests.agent.commissioning.test_addressed import RUNNING, both
from tests.agent.commissioning.test_tags import checked, tags
from tests.peers.byte_plc import BytePlc
from tests.support.agent import Agent
from tests.support.plc import HANDSHAKE

FORCES = [1000.3 + 7.7 * stand for stand in range(7)]
GAP = ("Float", [0, 0])
MORE = {"Gap1": GAP, "Skin": ("Float", 0), "Gap2": GAP, "Count": ("Int32", 18), "Gap3": GAP}
MORE |= {"Tenths": ("Int16", 184), "Gap4": GAP, "Forces": ("Float", FORCES), "Gap5": GAP}
MORE |= {"Why": ("String", "")}


@pytest.fixture
def plc(protocol):
    peer = BytePlc(protocol, HANDSHAKE | MORE).start()
    peer.call("set", **RUNNING)
    yield peer
    peer.close()


@pytest.fixture
def agent(plc, tmp_path):
    agent = Agent(tmp_path, plc.port)
    agent.settings["plc"] = plc.memory.addressed(agent.settings["plc"], plc.port)
    return agent.configure(plc={"result": None})


def at(plc, name, later=0, kind=None):
    """A tag's address, some bytes later or as another type."""
    area, number, own = plc.memory.slots[name].address.split(":")
    return f"{area}:{int(number) + later // (2 if area == 'holding' else 1)}:{kind or own}"


def skin(agent, node, span=(0, 30), **rules):
    _, rows = checked(agent.configure(plc={"inputs": {"skin": {"node": node, "range": list(span), **rules}}}))
    return rows["inputs.skin"]["level"], rows["inputs.skin"]["note"]


@both
@pytest.mark.parametrize(("value", "level"), [(18.4, "fail"), (18, "warn")])
def test_a_tiny_value_or_a_zero_one_word_on_is_named(plc, agent, value, level):
    plc.call("set", Skin=value)
    said = skin(agent, at(plc, "Skin", later=2))
    assert said[0] == level and re.search(rf"{value} a \w+ earlier", said[1])
    assert skin(agent, at(plc, "Skin")) == ("ok", "")


@both
def test_a_true_zero_passes_and_an_unexplained_tiny_value_is_doubted(plc, agent):
    assert skin(agent, at(plc, "Skin")) == ("ok", "")
    plc.call("set", Skin=2**-20)
    level, note = skin(agent, at(plc, "Skin"))
    assert level == "warn" and "all but 0" in note


@both
@pytest.mark.parametrize(
    ("name", "kind", "span", "cure"),
    [
        ("Skin", "INT", (0, 30), "12.3 as REAL"),
        ("Skin", "INT", (15, 30), "12.3 as REAL"),
        ("Skin", "DINT", (0, 30), "12.3 as REAL"),
        ("Skin", "LREAL", (0, 30), "12.3 as REAL"),
        ("Count", "REAL", (0, 30), "18 as DINT"),
        ("Count", "INT", (0, 30), "18 as DINT"),
        ("Tenths", "REAL", (0, 300), "184 as INT"),
    ],
)
def test_a_wrong_type_is_named_and_no_scale_is_advised(plc, agent, name, kind, span, cure):
    plc.call("set", Skin=12.3)
    level, note = skin(agent, at(plc, name, kind=kind), span)
    assert level != "ok" and cure in note and "scale" not in note


@both
def test_a_true_unit_slip_keeps_its_scale_and_a_real_is_never_offered_as_an_integer(plc, agent):
    assert "try scale: 0.1" in skin(agent, at(plc, "Tenths"))[1]
    plc.call("set", Skin=16)
    note = skin(agent, at(plc, "Skin"), (5000, 30000))[1]
    assert "try scale: 1000" in note and "INT" not in note


@both
def test_an_array_that_is_off_by_an_element_is_named_for_every_stand(plc, agent):
    forces = {"node": at(plc, "Forces", later=4), "range": [500, 2000]}
    code, rows = checked(agent.configure(plc={"inputs": {"force{1..7}": forces}}))
    assert code == 1
    for stand, force in enumerate(FORCES, 1):
        assert f"{force:.6g} an element earlier" in rows[f"inputs.force{stand}"]["note"]


@pytest.mark.parametrize("protocol", ["s7"])
def test_an_odd_offset_is_doubted_in_a_signal_and_refused_in_an_output(plc, agent):
    trigger = at(plc, "ReqSeq", later=-1)
    _, rows = checked(agent.configure(plc={"trigger": trigger}))
    assert "odd offset" in rows["trigger"]["note"] and trigger in rows["begin"]["note"]
    with pytest.raises(MillsideError, match=r"outputs.setpoint .* odd offset"):
        load_line(agent.configure(plc={"outputs": {"setpoint": "DB20:9:REAL"}}).path)


@both
def test_a_reason_that_is_too_short_for_some_name_fails(plc, agent):
    code, rows = checked(agent.configure(plc={"outputs": {"reason": at(plc, "Why")}}))
    assert code == 1 and "holds 16 characters" in rows["outputs.reason"]["note"]


def initial(folder, protocol, kind="hsm"):
    path = folder / "a.yaml"
    assert CliRunner().invoke(cli, ["init", kind, "--protocol", protocol, "--out", path]).exit_code == 0
    return path


@pytest.mark.parametrize(("protocol", "area"), [("s7", "DB20"), ("modbus", "holding")])
@pytest.mark.parametrize("key", ["trim: ", "Fr{1..7}: {node: "])
def test_stands_that_overlap_are_refused_in_the_line_file(protocol, area, key, tmp_path):
    path = initial(tmp_path, protocol)
    text, array = path.read_text(), re.escape(key) + r"'[\w:]+REAL\[7\]'"
    path.write_text(re.sub(array, f"{key}'{area}:9{{}}0:REAL'", text, count=1))
    assert f"{area}:970:REAL" in [tag.node for tag in plc_tags(load_line(path))]
    path.write_text(re.sub(array, f"{key}'{area}:90{{}}:REAL'", text, count=1))
    with pytest.raises(MillsideError, match="each stand over the next"):
        load_line(path)


@both
def test_the_exported_types_are_those_of_the_addresses(plc, agent):
    agent.configure(plc={"inputs": {"speed": {"node": at(plc, "Speed", kind="INT")}}})
    for row in csv.DictReader(tags(agent.path, "export").stdout.splitlines()):
        assert row["node"].endswith(f":{row['type']}") or row["node"].startswith("coil:")
    assert "inputs_speed : INT;" in tags(agent.path, "export", "--format", "st").stdout


def test_a_new_layout_never_takes_a_block_that_the_line_uses_in_another_way(tmp_path):
    path = initial(tmp_path, "s7", "generic")
    export = ("export", "--format", "db", "--out", tmp_path / "tags.db")
    path.write_text(path.read_text().replace("DB10", "DB50"))
    assert tags(path, *export).stdout == path.read_text()
    path.write_text(re.sub(r"trigger: '?DB50:\d+:DINT'?", "trigger: DB10:4:DINT", path.read_text(), count=1))
    assert "This takes DB11" in tags(path, *export).stderr
    assert "DATA_BLOCK DB11" in (tmp_path / "tags.db").read_text()


@pytest.mark.parametrize("scheme", ["S7://", "modbus.tcp://", ""])
def test_an_unknown_scheme_is_blamed_on_the_url_alone(scheme, tmp_path):
    path = initial(tmp_path, "s7", "generic")
    path.write_text(path.read_text().replace("s7://", scheme))
    with pytest.raises(MillsideError, match=r"plc\.url.*s7://") as refusal:
        load_line(path)
    assert "node id" not in str(refusal.value)
