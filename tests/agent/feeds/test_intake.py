"""One table of results, by a file, a database and a broker: each must give the same."""

import csv
import random
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from millside.core.coil_ids import match_id
from millside.core.faults import Fault
from millside.core.records import Outcome
from millside.core.results import cannot_teach
from millside.feeds.values import seconds_in
from millside.journal.intake import CALM, FeedBatch
from millside.journal.matching import Unmatched
from millside_compile.results import id_columns, import_results
from millside_compile.tables import read_table
from tests.support.furnace import Furnace
from tests.support.intake import Rig

NOW = round(time.time())
HOUR = 3600


class Lab:
    """Hands rows to an agent by one of the three ways, and returns once the agent has them all."""

    def __init__(self, way, folder, broker, rules=()):
        self.way, self.folder, self.rules, self.batches = way, folder, rules, 0
        feed = {"result": {"quality": "fe"}, "rows": list(rules), "poll_s": 0.1}
        feed |= (
            {"mqtt": "lab"} if way == "mqtt" else {"sql": "sqlite:///lab.db", "query": "SELECT * FROM lab"}
        )
        self.rig = Rig(folder, feed, broker.start() if way == "mqtt" else None)

    async def deliver(self, rows):
        self.batches += 1
        if self.way == "mqtt":
            async with self.rig.running():
                await self.rig.send(*rows)
                await self.rig.caught_up()
        elif self.way == "sql":
            with closing(sqlite3.connect(self.folder / "lab.db")) as db, db:
                db.execute(f"CREATE TABLE IF NOT EXISTS lab ({', '.join(rows[0])})")
                marks = ", ".join(f":{name}" for name in rows[0])
                db.executemany(f"INSERT INTO lab VALUES ({marks})", rows)
            await self.rig.source._read_list()
        else:
            with (path := self.folder / f"lab{self.batches}.csv").open("w") as file:
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
            table = read_table([path], text=id_columns(self.rig.line), as_written=True)
            import_results(self.rig.journal, self.rig.line, table, path.name, self.rules)
        self.rig.agent.upkeep()

    def left_out(self):
        return {count.why: count.count for count in self.rig.agent.status().left_out}


@pytest.fixture(params=["file", "sql", "mqtt"])
def new_lab(request, tmp_path, broker, monkeypatch):
    monkeypatch.setenv("TZ", "CST-8")
    time.tzset()
    yield lambda *rules: Lab(request.param, tmp_path, broker, rules)
    monkeypatch.undo()
    time.tzset()


TIMES = [
    lambda when: datetime.fromtimestamp(when, UTC).isoformat(),
    lambda when: datetime.fromtimestamp(when).strftime("%Y-%m-%d %H:%M:%S"),
    lambda when: datetime.fromtimestamp(when).strftime("%d.%m.%Y %H:%M"),
    lambda when: datetime.fromtimestamp(when).strftime("%Y%m%d%H%M%S"),
    lambda when: when,
    lambda when: when * 1000,
]
IDS = [("{:06}", "{}"), ("ПЛ{}", " пл{} "), ("{}", "{}.0"), ("Ab{}", "aB{}"), ("1234567890123456789{}",) * 2]


@pytest.mark.parametrize("seed", range(len(TIMES)))
async def test_each_coil_gets_its_latest_test_in_whatever_order_and_spelling(new_lab, seed):
    lab, dice, rows, wanted = new_lab(), random.Random(seed), [], {}
    for number in range(10, 30):
        in_the_plc, in_the_lab = dice.choice(IDS)
        asked = NOW - (100 - number) * HOUR
        lab.rig.request(in_the_plc.format(number), at=asked)
        for hours in sorted(dice.sample([-40, -2, 1, 2, 30], dice.randint(1, 3))):
            fe = dice.randint(90, 110) / 10
            rows.append({"coil_id": in_the_lab.format(number), "time": asked + hours * HOUR, "fe": fe})
            if hours > 0:
                wanted[in_the_plc.format(number)] = fe
    dice.shuffle(rows)
    rows = [row | {"time": TIMES[seed](row["time"])} for row in rows]
    for share in (rows[::2], rows[1::2], rows[::3]):
        await lab.deliver(share)
    assert lab.rig.qualities() == wanted
    assert list(lab.left_out()) == ["the result is older than its coil"]


async def test_a_late_result_goes_to_its_own_coil_of_an_id_that_is_used_again(new_lab):
    lab = new_lab()
    for coil_id, days in (("A", 9), ("B", 8), ("A", 2)):
        lab.rig.request(coil_id, at=NOW - days * 24 * HOUR)
    await lab.deliver([{"coil_id": "A", "time": NOW - 200 * HOUR, "fe": 9}])
    assert [entry.outcome and entry.outcome.quality for entry in lab.rig.journal.entries()] == [9, None, None]


async def test_a_retest_that_is_taken_back_or_dated_far_ahead_does_not_stay(new_lab):
    lab = new_lab()
    lab.rig.request("A", "B", "C", at=NOW - 5 * HOUR)
    rows = [("A", -4, 9), ("A", -2, 11.4), ("B", 9000, 11.4), ("C", -1, 9.5), ("C", -1e5, 11.4)]
    await lab.deliver([{"coil_id": coil, "time": NOW + hours * HOUR, "fe": fe} for coil, hours, fe in rows])
    lab.batches = 0  # the same file again
    if lab.way == "sql":
        (lab.folder / "lab.db").unlink()
    rows = [("A", -2, None), ("A", -4, 9), ("B", -1, 10)]
    if lab.way != "mqtt":  # a table shows that the first test stands beside one that is still to come
        rows += [("C", -1, 9.5), ("C", 0, None)]
    await lab.deliver([{"coil_id": coil, "time": NOW + hours * HOUR, "fe": fe} for coil, hours, fe in rows])
    assert lab.rig.qualities() == {"A": 9, "B": 10, "C": 9.5}


@pytest.mark.parametrize("order", [1, -1])
async def test_a_test_with_a_time_beats_one_with_none_in_either_order(new_lab, order):
    lab = new_lab()
    lab.rig.request("A", at=NOW - 5 * HOUR)
    for row in [{"coil_id": "A", "time": NOW - HOUR, "fe": 10.1}, {"coil_id": "A", "fe": 11.4}][::order]:
        (lab.folder / "lab.db").unlink(missing_ok=True)
        await lab.deliver([row])
    assert lab.rig.qualities() == {"A": 10.1}
    assert lab.left_out() == ({Unmatched.UNDATED: 1} if order == 1 else {})


async def test_values_as_a_lab_writes_them(new_lab):
    taken = {">15": 15, "> 11.5": 11.53, "<5": 5, "13.1 H": 13.1, "10,2": 10.2, "9.5 %": 9.5, "10": 10}
    refused = ["-9999", "9999", ">9", "pending", "10 to 11", "0.105"]
    lab, cells = new_lab(), [*taken, *refused]
    lab.rig.request(*(f"C{number}" for number in range(len(cells))))
    await lab.deliver([{"coil_id": f"C{number}", "fe": cell} for number, cell in enumerate(cells)])
    assert list(lab.rig.qualities().values()) == pytest.approx(list(taken.values()))
    assert lab.left_out() == {"it cannot be read": len(refused)}


async def test_a_row_with_no_id_is_counted_and_costs_no_other_row(new_lab):
    lab = new_lab()
    lab.rig.request("0", "A", "B")
    rows = [{"coil_id": coil_id, "fe": fe} for coil_id, fe in (("A", 9), (None, 11), ("B", 10))]
    await lab.deliver([rows] if lab.way == "mqtt" else rows)
    assert lab.rig.qualities() == {"A": 9, "B": 10} and lab.left_out() == {"it cannot be read": 1}


@pytest.mark.parametrize(
    ("rules", "wanted"),
    [((), None), (["Analyte=fe"], None), (["Analyte=fe", "mean"], 10), (["analyte=Fe", "place=2"], 9.5)],
)
async def test_rows_that_are_no_retests_need_a_rule(new_lab, rules, wanted):
    lab = new_lab(*rules)
    lab.rig.request("A")
    tests = [("Fe", 1, 10.5), ("Al", 1, 8), ("Fe", 2, 9.5), ("Fe", 3, 10)]
    await lab.deliver(
        [
            {
                "coil_id": "A",
                "time": NOW + 1200 * (number % 3) + number,
                "analyte": analyte,
                "place": place,
                "fe": fe,
            }
            for number, (analyte, place, fe) in enumerate(tests)
        ]
    )
    assert lab.rig.qualities().get("A") == wanted
    assert (Fault.FEED_DATA in lab.rig.alarms.standing) == (wanted is None)


@pytest.mark.parametrize(
    ("choice", "left_out"), [("analyte=Fe", {}), ("analyte=Iron", {"no row is chosen": 1})]
)
async def test_a_choice_that_no_row_fits_is_counted(new_lab, choice, left_out):
    lab, coil_ids = new_lab(choice), [f"C{number}" for number in range(40)]
    lab.rig.request(*coil_ids)
    await lab.deliver(
        [{"coil_id": coil, "analyte": name, "fe": 10} for coil in coil_ids for name in ("Fe", "Al")]
    )
    assert lab.left_out() == left_out


async def test_what_matches_no_coil_is_counted_once_and_its_alarm_ends_with_it(new_lab):
    lab = new_lab()
    lab.rig.request("AB1", "ab1", *(f"C{number}" for number in range(CALM)))
    rows = [{"coil_id": coil_id, "fe": 9} for coil_id in ("Ab1", "ab1", "later")]
    await lab.deliver(rows)
    assert lab.rig.qualities() == {"ab1": 9} and Fault.FEED_DATA in lab.rig.alarms.standing
    await lab.deliver(rows + [{"coil_id": f"C{number}", "fe": 10} for number in range(CALM)])
    assert lab.left_out() == {"no coil has the id": 1, "the id fits several coils": 1}
    assert Fault.FEED_DATA not in lab.rig.alarms.standing
    lab.rig.request("later")
    await lab.deliver(rows)
    assert "later" not in lab.rig.qualities()


async def test_json_true_is_no_iron_and_null_takes_a_value_back(tmp_path, broker):
    lab = Lab("mqtt", tmp_path, broker)
    lab.rig.request("A", "B")
    await lab.deliver([{"coil_id": "A", "fe": True}, {"coil_id": "B", "fe": 9}, {"coil_id": "B", "fe": None}])
    assert lab.rig.qualities() == {} and lab.left_out() == {"it cannot be read": 1}


def test_the_plcs_results_take_the_same_way(tmp_path, broker):
    rig = Lab("sql", tmp_path, broker).rig
    rig.request("00123")
    rig.agent.finished(Outcome("123", 1, 0, quality=9))
    rig.agent.finished(Outcome("124", 2, 0, quality=10))
    assert rig.qualities() == {"00123": 9}
    assert "plc: no coil has the id: coil 124" in rig.alarms.standing[Fault.FEED_DATA].detail


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text("abßİ\u0131яΣ0123", min_size=1, max_size=6), st.text("abc012", min_size=1, max_size=6))
def test_an_id_matches_its_other_spellings_and_no_other_coil(coil_id, other):
    for written in (coil_id.upper(), coil_id.lower(), f" 00{coil_id}\0".strip("\0"), f"{coil_id}  "):
        assert match_id(written, [coil_id]) == coil_id
        assert match_id(written, [f"{coil_id}{other}x", f"x{coil_id}"]) is None
    assert match_id(coil_id, [coil_id, f"0{coil_id}"]) == coil_id
    assert match_id(f"00{coil_id}", [coil_id, f"0{coil_id}"]) is None


@pytest.mark.parametrize("cell", ["soon", "17", "11:00", "1e300", "0001-01-01", "0000-00-00 00:00:00"])
def test_what_is_no_sure_time_is_none(cell):
    assert seconds_in(cell) is None


@pytest.mark.parametrize("reports_setpoint", [True, False])
def test_a_result_in_shadow_with_no_setpoint_is_counted_as_it_cannot_teach(reports_setpoint):
    furnace = Furnace(reports_setpoint=reports_setpoint, lag=0, mode="shadow")
    furnace.run(8)
    counts = cannot_teach(furnace.line, furnace.state.recent.coils)
    assert [(count.count, count.goes_on) for count in counts] == ([] if reports_setpoint else [(8, True)])


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y%m%d", "%d.%m.%Y", "%m/%d/%Y", "%d-%b-%y", "%Y/%m/%d"])
def test_a_date_alone_stands_for_the_end_of_its_day(spelling):
    today = datetime.now().replace(hour=23, minute=59, second=59, microsecond=0)
    assert seconds_in(today.strftime(spelling)) == today.timestamp()


def test_junk_on_an_idle_line_does_not_grow_the_journals_log_nor_work_a_terminal(tmp_path, broker):
    rig = Lab("sql", tmp_path, broker).rig
    for number in range(300):
        rig.agent.take(FeedBatch("lab", [Outcome(f"\x1b[2J{number}", quality=9, origin="lab")]))
    rig.agent.upkeep()
    assert rig.journal.path.with_name("journal.sqlite-wal").stat().st_size < 2e6
    assert [(count.count, count.example) for count in rig.agent.status().left_out] == [(300, "coil ?[2J299")]
