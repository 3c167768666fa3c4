"""Feeds from SQLite and from a real PostgreSQL."""

import asyncio
import json
import os
import sqlite3
import threading
import time
from contextlib import closing, suppress

import pytest

from millside.core.faults import Fault
from millside.core.inputs import convert
from millside.core.recent_coils import KEPT
from millside.core.records import Decision, Request, Situation
from millside.errors import MillsideError
from millside.feeds.database import MAX_QUERIES, CoilQuery
from millside.feeds.hub import Feeds
from millside.feeds.source import FeedHost
from millside.linefile import parse_line
from millside.service.alarms import Alarms
from millside.service.coordinator import Coordinator
from millside.service.feeding import connect_feeds
from millside_compile.tables import read_table, sources
from tests.support import wait_for
from tests.support.agent import formula, line_settings
from tests.support.postgres import PASSWORD, Postgres

QUERY = "SELECT kohle, grade FROM coils WHERE id = :coil_id"
INPUTS = {"carbon": {"column": "Kohle", "range": [0, 1.5]}, "grade": {}}
ROWS = "('4711', 0.05, '007'), ('twice', 0.1, 'IF'), ('twice', 0.2, 'IF'), ('null', NULL, 'IF')"


@pytest.fixture(scope="module")
def postgres():
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def level2(request, tmp_path):
    """A feed's settings, and a way to connect to its database."""
    if request.param == "sqlite":
        feed = {"sql": "sqlite:///level 2 ü.db"}

        def connect():
            return closing(sqlite3.connect(tmp_path / "level 2 ü.db", isolation_level=None))
    else:
        server = request.getfixturevalue("postgres")
        (tmp_path / "secret").write_text(f"{PASSWORD}\n", "utf-8")
        feed, connect = {"sql": server.url, "password_file": "secret"}, server.connect
    with connect() as db:
        db.execute("DROP TABLE IF EXISTS coils")
        db.execute("CREATE TABLE coils (id varchar(20), kohle numeric(5, 3), grade char(8))")
        db.execute(f"INSERT INTO coils VALUES {ROWS}")
    return feed | {"query": QUERY, "inputs": INPUTS, "timeout_ms": 2000, "poll_s": 0.1}, connect


class Rig:
    def __init__(self, folder, feed):
        self.line = parse_line(line_settings(1) | {"feeds": {"level2": feed}}, folder)
        self.alarms, self.parts, self.coils = Alarms(), [], []
        host = FeedHost(self.alarms.report, self.parts.append, lambda: self.coils, list, lambda _: None)
        self.feeds = Feeds(self.line, host)

    async def ask(self, coil_id):
        request = Request(coil_id, 1, 0, 0, {})
        await self.feeds.complete(request)
        return convert(self.line.feeds["level2"].inputs, request)

    async def until(self, condition):
        running = asyncio.create_task(self.feeds.run())
        await asyncio.to_thread(wait_for, condition)
        running.cancel()
        with suppress(asyncio.CancelledError):
            await running


async def test_one_row_gives_the_inputs_and_anything_else_is_a_bad_input(level2, tmp_path):
    rig = Rig(tmp_path, level2[0])
    assert (await rig.ask("4711")).values == {"carbon": 0.05, "grade": "007"}
    causes = {"twice": "more than one row", "null": "carbon is empty", "x' OR id = '4711": "no row"}
    for coil_id, cause in causes.items():
        flaw = (await rig.ask(coil_id)).flaws["carbon"]
        assert flaw.fault is Fault.INPUT_BAD and cause in flaw.detail
    assert not rig.alarms.standing


async def test_a_locked_database_costs_only_the_timeout_and_recovers_by_itself(level2, tmp_path):
    feed, connect = level2
    rig = Rig(tmp_path, feed | {"timeout_ms": 200})
    with connect() as db:
        db.execute("BEGIN EXCLUSIVE" if "sqlite" in feed["sql"] else "BEGIN; LOCK TABLE coils")
        for _ in range(6):
            assert (await rig.ask("4711")).flaws["carbon"].fault is Fault.FEED_DOWN
        assert list(rig.alarms.standing) == [Fault.FEED_DOWN]
        db.execute("ROLLBACK")
    await rig.until(lambda: not rig.alarms.standing)


async def test_threads_that_are_slow_to_end_do_not_pass_for_a_slow_database(level2, tmp_path, monkeypatch):
    work, over = CoilQuery._work, threading.Event()
    monkeypatch.setattr(CoilQuery, "_work", lambda *arguments: (work(*arguments), over.wait(10)))
    rig = Rig(tmp_path, level2[0])
    flaws = [(await rig.ask("4711")).flaws for _ in range(2 * MAX_QUERIES)]
    over.set()
    assert not any(flaws)


async def test_a_missing_column_is_named(level2, tmp_path):
    rig = Rig(tmp_path, level2[0] | {"query": QUERY.replace("kohle", "kohle AS c")})
    assert "gives no Kohle, only c, grade" in (await rig.ask("4711")).flaws["carbon"].detail


async def test_a_list_of_results_gives_each_coils_last_row_once(level2, tmp_path):
    listing = {"query": "SELECT id, kohle FROM coils ORDER BY kohle", "coil_id": "id", "inputs": {}}
    rig = Rig(tmp_path, level2[0] | listing | {"result": {"quality": {"column": "kohle", "scale": 100}}})
    await rig.until(lambda: len(rig.parts) == 2)
    assert {part.coil_id: part.quality for part in rig.parts} == {"4711": 5, "twice": 20}


async def test_a_result_is_fetched_for_a_coil_that_is_no_longer_recent(tmp_path):
    feed = {"sql": "sqlite:///lab.db", "query": "SELECT fe FROM lab WHERE id = :coil_id", "poll_s": 0.1}
    line = parse_line(line_settings(1) | {"feeds": {"lab": feed | {"result": {"quality": "fe"}}}}, tmp_path)
    coordinator = Coordinator(line, "", lambda: None)
    coordinator.plc_interval_ms = 10
    journal = coordinator.recorder.opened()
    for number in range(1, KEPT + 4):
        request = Request(f"C{number}", number, time.time(), number, {})
        journal.append(Decision(request, Situation(), "shadow"), durable=False)
    coordinator.recorder.catch_up()
    assert coordinator.recorder.state.recent.find("C1") is None
    with closing(sqlite3.connect(tmp_path / "lab.db")) as db:
        db.executescript("CREATE TABLE lab (id, fe); INSERT INTO lab VALUES ('C1', 9.5)")
    running = asyncio.create_task(connect_feeds(coordinator))
    async with asyncio.timeout(20):
        while not next(journal.entries(coil_id="C1")).outcome:
            await asyncio.sleep(0.05)
    running.cancel()
    assert next(journal.entries(coil_id="C1")).outcome.quality == 9.5
    coordinator.recorder.close()


def test_train_reads_a_query(postgres, monkeypatch):
    query = "SELECT n AS bar, 1.250 AS gauge, n > 1 AS good, date '2025-03-01' + n AS day"
    query += " FROM generate_series(1, 2) n"
    with pytest.raises(MillsideError, match="password authentication failed") as refusal:
        read_table(sources([postgres.url.replace("@", ":hunter2@")], query))
    assert "hunter2" not in str(refusal.value)
    monkeypatch.setenv("MILLSIDE_SQL_PASSWORD", PASSWORD)
    table = read_table(sources([postgres.url], query))
    assert [table.require(name).tolist() for name in ("gauge", "good")] == [[1.25, 1.25], [0, 1]]
    assert table.require("day").dtype.kind == "M"


def test_an_agent_rides_out_a_dead_database_and_loses_no_result(postgres, plc, agent):
    with postgres.connect() as db:
        db.execute(
            "CREATE TABLE orders (id bigint, coating real, fe real); INSERT INTO orders VALUES (1, 110)"
        )
    (agent.folder / "credentials").mkdir()
    (agent.folder / "credentials" / "sql-password").write_text(PASSWORD, "utf-8")
    env = {"CREDENTIALS_DIRECTORY": str(agent.folder / "credentials")}
    feed = {"sql": postgres.url, "query": "SELECT * FROM orders WHERE id = :coil_id", "timeout_ms": 2000}
    feed |= {"inputs": {"coating": {"range": [40, 200]}}, "result": {"quality": "fe"}, "poll_s": 0.1}
    plc.start()
    agent.start(env=env, plc={"inputs": {"coating": None}}, feeds={"mes": feed})
    assert plc.ask("1").applied == pytest.approx(formula(coating=110))

    rows = {
        row["key"]: row
        for row in json.loads(agent.cli("tags", "check", "--json", env=os.environ | env).stdout)
    }
    assert rows["feeds.mes.inputs.coating"]["value"] == 110

    postgres.stop()
    assert "Connection refused" in agent.cli("doctor", "--only", "feeds", check=False).stdout
    assert plc.ask("1").applied is None
    assert [alarm["reason"] for alarm in agent.status()["alarms"]].count("feed_down") == 1
    postgres.start()
    agent.cleared(Fault.FEED_DOWN)
    assert plc.ask("1").applied == pytest.approx(formula(coating=110))

    agent.stop()
    with postgres.connect() as db:
        db.execute("UPDATE orders SET fe = 9.5")
        agent.start(env=env)
        wait_for(lambda: agent.entries()[-1].outcome)
        db.execute("UPDATE orders SET fe = 10.5, coating = 50")
    wait_for(lambda: [part.quality for part in agent.entries()[-1].parts] == [9.5, 10.5])
    assert json.loads(agent.cli("replay", "--json").stdout)["different"] == 0
