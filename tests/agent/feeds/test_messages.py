"""Feeds from a real broker, and `results import`, beside a real agent."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from paho.mqtt.publish import single
from pydantic import ValidationError

from millside.cli import millside
from millside.core.faults import Fault
from millside.feeds import messages
from millside.feeds.messages import CoilMessage, Inbox
from millside.linefile import parse_line
from tests.support import wait_for
from tests.support.agent import formula, line_settings

FEEDS = {
    "level2": {"mqtt": "l2/+", "inputs": {"coating": {"range": [40, 200]}}},
    "lab": {"mqtt": "lab/iron", "result": {"quality": "fe", "good": "Befund"}},
}


def test_messages_before_and_after_the_request_survive_a_restart(plc, agent, broker):
    def send(topic, retain=False, **body):
        single(topic, json.dumps(body), qos=1, retain=retain, port=broker.port, hostname="127.0.0.1")

    def qualities():
        return [part.quality for part in agent.entries(coil_id="A1")[-1].parts]

    broker.start()
    plc.start()
    send("l2/coil", retain=True, coil_id="A1", coating="110,5")
    send("lab/iron", retain=True, fe=1)
    agent.start(plc={"inputs": {"coating": None}}, mqtt={"url": broker.url, "topic": "cgl2"}, feeds=FEEDS)
    assert "lab: a message has no coil_id" in agent.alarm(Fault.FEED_DATA)["detail"]
    assert wait_for(lambda: plc.ask("A1").applied) == pytest.approx(formula(coating=110.5))
    assert plc.ask("unheard of").applied is None
    for odd in (
        {"coil_id": "\ud800", "fe": 1},
        {"coil_id": "A1", "\ud800": 1},
        {"coil_id": "A1", "fe": [10]},
    ):
        send("lab/iron", **odd)
    send("l2/coil", coil_id=4711, coating=90)
    send("l2/coil", coil_id="A1", coating=120)
    send("lab/iron", retain=True, coil_id="A1", fe=12.5, Befund="n.i.O.")
    send("lab/iron", coil_id="A1", fe=12.5, Befund="n.i.O.")
    send("lab/iron", coil_id="A1", fe=10.1, Befund="i.O.")
    wait_for(lambda: qualities() == [12.5, 10.1])
    agent.cleared(Fault.FEED_DATA)

    doctor = CliRunner().invoke(millside, ["doctor", "--only", "feeds", "--config", str(agent.path)])
    assert doctor.exit_code == 0 and "level2: it has no message for coil unheard of" in doctor.output

    agent.stop()
    send("l2/coil", coil_id="A3", coating=95)
    send("lab/iron", coil_id="unheard of", fe=9)
    agent.start()
    wait_for(lambda: agent.entries(coil_id="unheard of")[0].outcome)
    assert plc.ask("4711").applied == pytest.approx(formula(coating=90))
    assert plc.ask("A3").applied == pytest.approx(formula(coating=95))
    assert qualities() == [12.5, 10.1] and agent.entries(coil_id="A1")[-1].outcome.good
    assert plc.ask("A1").applied == pytest.approx(formula(coating=120))


def test_import_matches_corrects_and_repeats_without_harm(plc, agent):
    def imported(name, text):
        (agent.folder / name).write_bytes(text.encode("cp1252"))
        return run(name)

    def run(name):
        options = ["--config", str(agent.path), "--encoding", "cp1252", "--json"]
        done = CliRunner().invoke(millside, ["results", "import", str(agent.folder / name), *options])
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    def results():
        return [entry.outcome and entry.outcome.values() for entry in agent.entries()]

    plc.start()
    agent.start(history={"coil_id": "Bund-Nr.", "quality": "Fe-Gehalt", "good": "Prüfung"})
    for coil_id in ("0071", "b2", "0072"):
        plc.ask(coil_id)
    first = (
        "Labor\n\nBund-Nr.;Datum;Zeit;Fe-Gehalt;Prüfung\n0071;02.03.2025;14:00;9,75;i.O.\n"
        "B2;02.03.2025;11:00;12,5;n.i.O.\n0071;02.03.2025;09:00;7,5;n.i.O.\n0072;01.03.2025;09:00;;\n"
        "0099;01.03.2025;08:00;10;i.O.\n"
    )
    report = imported("monday.csv", first)
    assert (report["added"], report["empty"], report["unmatched"]) == (2, 1, ["0099"])
    with closing(sqlite3.connect(agent.folder / "lims.db", isolation_level=None)) as lims:
        lims.execute("CREATE TABLE retests AS SELECT 'b2' AS coil_id, 11.25 AS quality")
    assert run("lims.db")["added"] == 1
    assert imported("monday.csv", first)["known"] == 2
    assert imported("excel.csv", "Bund-Nr.;Fe-Gehalt\n71;9,75\n")["known"] == 1
    plc.ask("0071")  # the id is used again, and the lab still lists the earlier coil
    assert imported("tuesday.csv", "Bund-Nr.;Fe-Gehalt;Prüfung\n0071;9,75;i.O.\n")["added"] == 0
    assert results() == [{"good": True, "quality": 9.75}, {"good": False, "quality": 11.25}, None, None]


def test_a_coil_id_that_is_used_again_does_not_get_the_finished_coils_inputs(tmp_path):
    inbox = Inbox(tmp_path / "inbox")
    inbox.put(CoilMessage("A1", {"width": 900}, {}, may_be_old=False))
    assert inbox.use("A1", results=0) == inbox.use("A1", results=0) == {"width": 900}
    inbox.put(CoilMessage("A1", {"width": 900}, {}, may_be_old=True))
    assert inbox.use("A1", results=1) == {}
    inbox.put(CoilMessage("A1", {"width": 1200}, {}, may_be_old=False))
    assert inbox.use("A1", results=1) == {"width": 1200}


def test_the_inbox_keeps_only_the_latest_coils(tmp_path, monkeypatch):
    monkeypatch.setattr(messages, "MAX_COILS", 3)
    inbox = Inbox(tmp_path / "inbox")
    for number in range(5):
        inbox.put(CoilMessage(f"C{number}", {"width": number}, {}, may_be_old=False))
    assert [inbox.get(f"C{number}").get("width") for number in range(5)] == [None, None, 2, 3, 4]


@pytest.mark.parametrize(
    ("feed", "cause"),
    [
        ({"sql": "postgresql://me:hunter2@db/mes", "query": ":coil_id"}, "must not hold a password"),
        ({"sql": "sqlite:///a.db", "query": "SELECT c FROM t WHERE id = ':coil_id'"}, "without quotes"),
        ({"sql": "sqlite:///a.db", "query": "SELECT c FROM t"}, "must choose the coil"),
        ({"mqtt": "lab/#/iron"}, "a topic such as"),
        ({"mqtt": "lab/iron"}, "needs the line's broker"),
        ({"sql": "sqlite:///a.db", "query": ":coil_id", "inputs": {"speed": {}}}, "speed is mapped twice"),
    ],
)
def test_a_faulty_feed_is_refused_with_its_cause(feed, cause):
    with pytest.raises(ValidationError, match=cause):
        parse_line(line_settings(1) | {"feeds": {"l2": {"inputs": {"c": None}} | feed}}, Path())
