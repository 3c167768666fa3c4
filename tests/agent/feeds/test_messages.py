"""Feeds from a real broker, and `results import`, beside a real agent."""

import json
import random
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from paho.mqtt.publish import single
from pydantic import ValidationError

from millside.cli import millside
from millside.config.feeds import FeedSettings
from millside.core.faults import Fault
from millside.errors import MillsideError
from millside.feeds.inbox import Inbox
from millside.feeds.payloads import rows_in
from millside.feeds.values import Row
from millside.journal.matching import Unmatched
from millside.linefile import parse_line
from tests.support import wait_for
from tests.support.agent import formula, line_settings
from tests.support.intake import Rig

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
    assert "a message has no coil_id" in agent.alarm(Fault.FEED_DATA)["detail"]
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

    doctor = CliRunner().invoke(millside, ["doctor", "--only", "feeds", "--config", str(agent.path)])
    assert "from lab, as it cannot be read" in doctor.output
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
    day = time.strftime("%d.%m.%Y", time.localtime(time.time() + 86400))
    first = (
        f"Labor\n\nBund-Nr.;Datum;Zeit;Fe-Gehalt;Prüfung\n0071;{day};14:00;9,75;i.O.\n"
        f"B2;{day};11:00;12,5;n.i.O.\n0071;{day};09:00;7,5;n.i.O.\n0072;{day};09:00;;\n"
        f"0099;{day};08:00;10;i.O.\n"
    )
    report = imported("monday.csv", first)
    assert (report["added"], report["empty"], report["unmatched"]) == (2, 1, ["0099"])
    with closing(sqlite3.connect(agent.folder / "lims.db", isolation_level=None)) as lims:
        lims.execute("CREATE TABLE retests AS SELECT 'b2' AS coil_id, 11.25 AS quality")
        assert run("lims.db")["why_unmatched"] == {Unmatched.UNDATED: ["b2"]}
        lims.execute(f"ALTER TABLE retests ADD time DEFAULT '{day} 12:00'")
    assert run("lims.db")["added"] == 1
    assert imported("monday.csv", first)["known"] == 2
    assert imported("excel.csv", "Bund-Nr.;Fe-Gehalt\n71;9,75\n")["known"] == 1
    plc.ask("0071")  # the id is used again, and the lab still lists the earlier coil
    assert imported("tuesday.csv", "Bund-Nr.;Fe-Gehalt;Prüfung\n0071;9,75;i.O.\n")["added"] == 0
    assert results() == [{"good": True, "quality": 9.75}, {"good": False, "quality": 11.25}, None, None]


@pytest.fixture
def rig(tmp_path, broker):
    broker.start()
    feed = {
        "mqtt": "l2",
        "inputs": {"width": {}, "gauge": {}},
        "result": {"quality": "fe"},
        "timeout_ms": 500,
    }
    return Rig(tmp_path, feed | {"queue_limit": 30}, broker)


@pytest.mark.parametrize("seed", range(3))
async def test_an_input_serves_one_coil_and_is_the_newest_that_the_broker_has(rig, seed):
    """Plans, new plans and requests for three ids, beside a plain model of who may get what."""
    dice, waiting, latest, held = random.Random(seed), {}, None, {}
    async with rig.running():
        for step in range(40):
            coil_id = dice.choice("ABC")
            if dice.random() < 0.7:
                plan = dict.fromkeys(dice.choice([["width"], ["gauge"], *(3 * [["width", "gauge"]])]), step)
                await rig.send(*[{"coil_id": f"X{n}", "width": 1} for n in range(dice.choice([0, 0, 60]))])
                await rig.send({"coil_id": coil_id} | plan)
                (held if coil_id == latest else waiting.setdefault(coil_id, {})).update(plan)
                continue
            if coil_id != latest:
                latest, held = coil_id, waiting.pop(coil_id, {})
            rig.source.timeout_s = 5 if len(held) == 2 else 0.05
            values = (await rig.ask(coil_id)).values
            assert values == held or (len(held) < 2 and not values)
            await rig.caught_up()


async def test_a_finished_coils_row_is_no_plan_for_the_next_coil_of_its_id(rig):
    async with rig.running():
        await rig.send({"coil_id": "A", "width": 1, "gauge": 1})
        await rig.caught_up()
        assert (await rig.ask("A")).values
        rig.request("B")
        await rig.send({"coil_id": "A", "width": 1, "gauge": 1, "fe": 10})
        await rig.caught_up()
        assert "earlier coil" in (await rig.ask("A")).flaws["width"].detail


@pytest.mark.parametrize(
    ("age_s", "width", "serves"), [(None, 1, False), (None, 2, True), (60, 2, False), (0, 1, True)]
)
async def test_a_plan_that_is_sent_again_does_not_serve_the_next_coil_of_its_id(rig, age_s, width, serves):
    async with rig.running():
        await rig.send({"coil_id": "A", "width": 1, "gauge": 1})
        await rig.caught_up()
        assert (await rig.ask("A")).values
        rig.request("B")
        stamp = {} if age_s is None else {"time": time.time() - age_s}
        await rig.send({"coil_id": "A", "width": width, "gauge": 1} | stamp)
        await rig.caught_up()
        assert (await rig.ask("A")).values == ({"width": width, "gauge": 1} if serves else {})


@pytest.mark.parametrize(("between", "is_planned_anew"), [("", False), ("B", False), ("B", True)])
async def test_a_coil_that_got_no_answer_uses_up_its_plan(rig, between, is_planned_anew):
    async with rig.running():
        rig.request("Z")
        await rig.send({"coil_id": "A", "width": 1, "gauge": 1})
        await rig.caught_up()
        rig.agent.linked(None, "A")
        rig.request(*between)
        if is_planned_anew:
            await rig.send({"coil_id": "A", "width": 2, "gauge": 1})
        await rig.caught_up()
        assert (await rig.ask("A")).values.get("width") == (2 if is_planned_anew else None if between else 1)


@pytest.mark.parametrize(("later", "width", "given"), [(123, 2, None), (123, 1, 1), ("123", 2, 1)])
async def test_a_number_may_plan_any_spelling_of_its_id_anew(rig, later, width, given):
    async with rig.running():
        await rig.send({"coil_id": "00123", "width": 1, "gauge": 1}, {"coil_id": later, "width": width})
        await rig.caught_up()
        assert (await rig.ask("00123")).values.get("width") == given


async def test_a_message_is_acknowledged_only_once_it_is_stored(rig):
    rig.request(*map(str, range(20)))
    async with rig.running():
        with closing(sqlite3.connect(rig.journal.path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            await rig.send(*[{"coil_id": number, "fe": 10} for number in range(20)])
            await rig.wait(lambda: Fault.FEED_DOWN in rig.alarms.standing)
    await rig.until(lambda: len(rig.qualities()) == 20)


@pytest.mark.parametrize("mishap", ["restart", "overflow", "qos 0", "unreadable"])
async def test_inputs_are_not_used_where_a_new_plan_may_be_lost(rig, broker, mishap):
    async with rig.running():
        await rig.send({"coil_id": "A", "width": 1, "gauge": 1}, qos=0 if mishap == "qos 0" else 1)
        await rig.wait(lambda: rig.source.inbox.waiting("A"))
    if mishap == "restart":
        broker.stop()
        broker.start()
    elif mishap == "overflow":
        await rig.send(*[{"coil_id": number, "width": 1} for number in range(30)])
    elif mishap == "unreadable":
        await rig.send({"coil": "A", "width": 2})
    async with rig.running():
        assert (await rig.ask("A")).values == {}
    rig.agent.upkeep()
    assert (Fault.FEED_DATA if mishap == "unreadable" else Fault.MESSAGES_LOST) in rig.alarms.standing


async def test_a_shared_subscription_is_refused(tmp_path, broker):
    rig = Rig(tmp_path, {"mqtt": "$share/g/l2", "inputs": {"width": {}}}, broker)
    await rig.until(lambda: rig.alarms.standing)
    assert "shared subscription" in rig.alarms.standing[Fault.FEED_DOWN].detail


@pytest.mark.parametrize(
    ("payload", "found"),
    [
        (b'{"coil_id": 12345678901234567890, "fe": 10.2}\0', [("12345678901234567890", 10.2)]),
        (b'[{"coil_id": "A", "fe": 1}, {"Coil_ID": 7.0, "FE": "2"}]', [("A", 1), ("7", "2")]),
        (b'{"tags": {"coil_id": "A"}, "fields": {"fe": 1}, "errors": {}}', [("A", 1)]),
        (b'{"coil_id": "A", "tests": [{"fe": 1}, {"fe": 2}]}', [("A", 1), ("A", 2)]),
        (b'{"coil_id": "A", "top": {"fe": 1}, "bottom": {"fe": 2}}', []),
        (b'{"coil_id": "A", "fe": nan}', "not JSON"),
        (b"[" * 60_000, "not JSON"),
        (b"[1]", "no JSON object"),
    ],
    ids=range(8),
)
def test_the_messages_of_gateways_are_read_or_refused_with_the_cause(payload, found):
    settings = FeedSettings(mqtt="lab", result={"quality": "fe"})
    if isinstance(found, str):
        with pytest.raises(MillsideError, match=found):
            rows_in(settings, payload)
    else:
        assert [(row.coil_id, row.result["quality"]) for row in rows_in(settings, payload)] == found


def test_the_inbox_of_the_last_release_opens_and_keeps_only_the_latest_coils(tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "inbox")) as db, db:
        db.execute("CREATE TABLE coils (id UNIQUE, time, cells, used)")
        rows = [("used", time.time(), '{"width": 1}', 0), ("C0", time.time(), '{"width": 0}', None)]
        db.executemany("INSERT INTO coils VALUES (?, ?, ?, ?)", rows)
    monkeypatch.setattr("millside.feeds.inbox.MAX_COILS", 3)
    inbox = Inbox(tmp_path / "inbox")
    with inbox.opened():
        assert (inbox.waiting("used"), inbox.waiting("c0")["C0"].inputs) == ({}, {"width": 0})
        for number in range(1, 5):
            inbox.put(Row(f"C{number}", inputs={"width": number}), 1)
        assert [len(inbox.waiting(f"C{number}")) for number in range(5)] == [0, 0, 1, 1, 1]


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
