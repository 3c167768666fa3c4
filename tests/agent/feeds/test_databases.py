"""Feeds from SQLite, and from a real PostgreSQL and MariaDB."""

import json
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from millside.core.faults import Fault
from millside.core.recent_coils import KEPT
from millside.errors import MillsideError
from millside.feeds import database
from millside.feeds.database import MAX_QUERIES, CoilQuery
from millside_compile.tables import read_table, sources
from tests.support import wait_for
from tests.support.agent import formula
from tests.support.cable import Cable
from tests.support.intake import Rig
from tests.support.mariadb import MariaDb
from tests.support.postgres import PASSWORD, Postgres

QUERY = "SELECT kohle, grade FROM coils WHERE id = :coil_id"
INPUTS = {"carbon": {"column": "Kohle", "range": [0, 1.5]}, "grade": {}}
ROWS = "('4711', 0.05, '007'), ('twice', 0.1, 'IF'), ('twice', 0.2, 'IF'), ('null', NULL, 'IF')"
LOCKS = {"sqlit": "BEGIN EXCLUSIVE", "postg": "BEGIN; LOCK TABLE coils", "mysql": "LOCK TABLES coils WRITE"}


@pytest.fixture(scope="module")
def postgres():
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(scope="module")
def mariadb():
    server = MariaDb()
    yield server
    server.close()


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def level2(request, tmp_path):
    """A feed's settings, and a way to connect to its database."""
    if request.param == "sqlite":
        feed = {"sql": "sqlite:///level 2 ü.db"}

        def connect():
            return closing(sqlite3.connect(tmp_path / "level 2 ü.db", isolation_level=None))
    else:
        server = request.getfixturevalue(request.param)
        (tmp_path / "secret").write_text(f"{PASSWORD}\n", "utf-8")
        feed, connect = {"sql": server.url, "password_file": "secret"}, server.connect
    with connect() as db:
        db.execute("DROP TABLE IF EXISTS coils")
        db.execute("CREATE TABLE coils (id varchar(20), kohle numeric(5, 3), grade char(8))")
        db.execute(f"INSERT INTO coils VALUES {ROWS}")
    return feed | {"query": QUERY, "inputs": INPUTS, "timeout_ms": 2000, "poll_s": 0.1}, connect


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
        db.execute(LOCKS[feed["sql"][:5]])
        for _ in range(6):
            assert (await rig.ask("4711")).flaws["carbon"].fault is Fault.FEED_DOWN
        assert list(rig.alarms.standing) == [Fault.FEED_DOWN]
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


async def test_an_id_is_found_however_the_database_spells_it_and_never_by_a_loose_match(level2, tmp_path):
    feed, connect = level2
    with connect() as db:
        db.execute("INSERT INTO coils VALUES ('AB7', 0.3, 'IF'), ('é1', 0.4, 'IF')")
    rig = Rig(tmp_path, feed | {"query": QUERY.replace("kohle,", "id AS coil_id, kohle,")})
    found = [(await rig.ask(coil_id)).values.get("carbon") for coil_id in ("004711", "ab7", "e1", "4711B")]
    assert found == [0.05, 0.3, None, None]


async def test_mysql_gives_no_inputs_for_an_id_that_it_takes_for_a_number(mariadb, tmp_path):
    with mariadb.connect() as db:
        db.execute("CREATE TABLE numbered (id int, kohle real, grade text, manual bit(1))")
        db.execute("INSERT INTO numbered VALUES (123, 0.05, 'IF', 1), (0, 0.2, 'IF', 0)")
    (tmp_path / "secret").write_text(PASSWORD, "utf-8")
    feed = {"sql": mariadb.url, "password_file": "secret", "timeout_ms": 2000}
    feed |= {"query": "SELECT * FROM numbered WHERE id = :coil_id", "inputs": INPUTS | {"manual": {}}}
    rig = Rig(tmp_path, feed)
    assert (await rig.ask("123")).values == {"carbon": 0.05, "grade": "IF", "manual": 1}
    assert [(await rig.ask(coil_id)).values for coil_id in ("123B", "B")] == [{}, {}]


async def test_an_id_that_is_used_again_needs_a_row_that_has_changed(level2, tmp_path):
    feed, connect = level2
    rig = Rig(tmp_path, feed)
    assert (await rig.ask("4711")).values == (await rig.ask("4711")).values != {}
    rig.finish("4711")
    for _ in range(2):
        assert "earlier coil" in (await rig.ask("4711")).flaws["carbon"].detail
    with connect() as db:
        db.execute("UPDATE coils SET kohle = 0.07 WHERE id = '4711'")
    assert (await rig.ask("4711")).values["carbon"] == 0.07


async def test_a_list_gives_results_counts_what_it_cannot_use_and_follows_a_withdrawal(level2, tmp_path):
    feed, connect = level2
    listing = {"query": "SELECT id, kohle FROM coils", "coil_id": "id", "inputs": {}}
    rig = Rig(tmp_path, feed | listing | {"result": {"quality": {"column": "kohle", "scale": 200}}})
    rig.request("04711", "twice")
    await rig.until(lambda: rig.qualities() == {"04711": 10})
    assert "no time shows which is the retest" in rig.alarms.standing[Fault.FEED_DATA].detail
    with connect() as db:
        db.execute("UPDATE coils SET kohle = NULL")
    await rig.until(lambda: rig.qualities() == {})


@pytest.mark.parametrize(
    ("server", "query"),
    [
        ("postgres", "SELECT generate_series(1, 1000000000) AS coil_id, 10 AS fe"),
        ("mariadb", "SELECT seq AS coil_id, 10 AS fe FROM seq_1_to_1000000000"),
    ],
)
async def test_an_endless_list_is_refused_while_it_is_fetched(request, server, query, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "MAX_LISTED", 500)
    (tmp_path / "secret").write_text(PASSWORD, "utf-8")
    feed = {"sql": request.getfixturevalue(server).url, "password_file": "secret", "query": query}
    with pytest.raises(MillsideError, match="more than 500 rows"):
        await Rig(tmp_path, feed | {"result": {"quality": "fe"}}).source.query.ask(None)


async def test_queries_that_hang_for_ever_do_not_end_the_feed(mariadb, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE_S", 0.5)
    (tmp_path / "secret").write_text(PASSWORD, "utf-8")
    with closing(Cable(mariadb.port)) as cable:
        feed = {"sql": mariadb.url.replace(str(mariadb.port), str(cable.port)), "password_file": "secret"}
        feed |= {"query": "SELECT 1 AS c WHERE :coil_id > ''", "inputs": {"c": {}}, "timeout_ms": 100}
        rig = Rig(tmp_path, feed | {"poll_s": 0.1})
        cable.unplug()
        for _ in range(MAX_QUERIES + 1):
            assert (await rig.ask("A")).flaws["c"].fault is Fault.FEED_DOWN
        cable.plug()
        await rig.until(lambda: not rig.alarms.standing)


def test_an_idle_file_in_wal_mode_is_read_from_a_folder_that_cannot_be_written(tmp_path):
    with closing(sqlite3.connect(tmp_path / "l2.db")) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 7 AS c")
    program = """if True:
        import pathlib, sys
        from millside.system.sql import Database
        database = Database("sqlite:///l2.db", pathlib.Path(sys.argv[1]))
        with database.select("SELECT c FROM t", {}) as (_, rows):
            print(list(rows))"""
    script = 'mount --bind "$2" "$2" && mount -o remount,bind,ro "$2" && exec "$0" -c "$1" "$2"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sys.executable, program, tmp_path]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[(7,)]\n"


async def test_a_result_is_fetched_for_a_coil_that_is_no_longer_recent(tmp_path):
    feed = {"sql": "sqlite:///lab.db", "query": "SELECT fe FROM lab WHERE id = :coil_id", "poll_s": 0.1}
    rig = Rig(tmp_path, feed | {"result": {"quality": "fe"}})
    rig.request(*(f"C{number}" for number in range(1, KEPT + 4)))
    assert rig.agent.recorder.state.recent.find("C1") is None
    with closing(sqlite3.connect(tmp_path / "lab.db")) as db:
        db.executescript("CREATE TABLE lab (id, fe); INSERT INTO lab VALUES ('C1', 9.5)")
    await rig.until(lambda: rig.qualities(coil_id="C1") == {"C1": 9.5})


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
