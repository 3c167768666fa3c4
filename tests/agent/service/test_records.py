"""Records keep their meaning, find their request and are never lost, whatever happens around the agent."""

import asyncio
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from itertools import permutations
from random import Random

import pytest

from millside.core.faults import Fault, Finding
from millside.core.records import Ack, Delivery, Outcome, Request, Switch
from millside.journal.database import FILE, Journal
from millside.journal.export import Export
from millside.journal.matching import Unmatched
from millside.journal.queries import as_coil, settled
from millside.linefile import parse_line
from millside.service.coordinator import Coordinator
from millside.system import clock
from tests.support.agent import formula, line_settings, merged
from tests.support.lines import bar_values, mill_line

COIL = {"speed": 80.0, "coating": 100.0, "thickness": 1.5}


class Site:
    """The agent's coordinator and its journal, called as the handshake calls them."""

    def __init__(self, line):
        self.sequence = self.counter = 0
        self.time = 1e9
        self.agent = None
        self.restart(line)

    def restart(self, line=None, line_hash="hash"):
        if self.agent:
            self.agent.recorder.close()
        self.line = line or self.line
        self.agent = Coordinator(self.line, line_hash)
        self.agent.recorder.check_clock()
        self.agent.announcer.recall_last_coil()

    def ask(self, coil_id, values=COIL, accepted=True, refusal=None):
        self.sequence += 1
        self.time += 100
        request = Request(coil_id, self.sequence, self.time, self.time, dict(values), refusal=refusal)
        entry = asyncio.run(self.agent.decide(request))
        self.agent.delivered(entry, Delivery(coil_id, "written", 1.0))
        if accepted is not None:
            self.agent.recorder.record(Ack(coil_id, self.sequence, accepted))
        return entry.decision

    def result(self, coil_id, measured, **more):
        self.counter += 1
        self.agent.finished(Outcome(coil_id, self.counter, self.time + 50, measured, **more))

    def lab(self, coil_id, origin="lab", **values):
        self.agent.finished(Outcome(coil_id, origin=origin, **values))

    def roll(self, coil_id, crown=55.0, **values):
        decision = self.ask(coil_id, bar_values(**values))
        self.result(coil_id, crown)
        return decision

    def exported(self, *columns):
        table = Export(self.line)
        with Journal(self.line.state_dir) as journal:
            rows = [dict(zip(table.header, row, strict=True)) for row in table.rows(journal)]
        return [tuple(row[column] for column in columns) for row in rows]

    @property
    def alarms(self):
        return self.agent.alarms.standing.keys()


def direct(folder, **changes):
    return parse_line(merged(line_settings(1), changes), folder)


def mill(folder, **law):
    line = mill_line(results=(), formula={"intercept": 10}, **law)
    return line.model_copy(update={"state_dir": folder})


@pytest.fixture
def site(tmp_path):
    return Site(direct(tmp_path))


@pytest.fixture
def lab_site(tmp_path):
    """Its PLC reports the quality and `good`, and not the setpoint that it used."""
    return Site(direct(tmp_path, plc={"result": {"measured": None, "quality": "s=Iron", "good": "s=Good"}}))


@pytest.mark.parametrize("edit", [{"scale": 0.1}, {"offset": 7}, {"range": [90, 300]}, {"range": [0, 999]}])
def test_no_edit_of_the_line_file_changes_a_record(site, tmp_path, edit):
    site.ask("good")
    site.ask("too fast", COIL | {"speed": 250.0})
    site.restart(direct(tmp_path, plc={"inputs": {"speed": edit}}))
    assert site.exported("speed") == [(80,), (None,)]
    assert [coil.values.get("speed") for coil in site.agent.recorder.state.recent.coils] == [80, None]


def test_the_coils_of_another_lines_journal_are_not_remembered(site, tmp_path):
    assert site.ask("A").line == "cgl2"
    site.restart(direct(tmp_path, line="cgl3"))
    assert not site.agent.recorder.state.recent.coils


def test_an_acknowledgement_belongs_to_its_sequence(site):
    site.ask("A", accepted=None)
    site.ask("A", accepted=None)
    for ack in (Ack("A", 1, False), Ack("A", 2, True), Ack("A", 2, False), Ack("A", 9, False)):
        site.agent.recorder.record(ack)
    assert [entry.ack.accepted for entry in site.agent.recorder.journal.entries()] == [False, True]
    assert site.agent.recorder.state.recent.find("A").applied


def test_an_acknowledgement_counts_though_the_plc_has_asked_again_before_the_agent_is_back(site):
    site.ask("A", accepted=None)
    site.restart()
    site.agent.linked(2, "B")
    site.agent.acknowledged(None, 1, False)
    assert site.exported("agent_applied") == [(False,)]


def test_a_late_result_does_not_go_to_a_newer_coil_of_that_name(site):
    for coil_id in "XYX":
        site.ask(coil_id)
    site.result("X", 560.0)
    assert site.exported("setpoint") == [(None,), (None,), (None,)]
    site.result("Y", 550.0)
    site.result("X", 540.0)
    assert site.exported("setpoint") == [(None,), (550,), (540,)]


def test_a_result_that_is_left_in_the_plc_does_not_go_to_the_next_coil_of_that_name(site):
    site.ask("X")
    site.result("X", 560.0)
    site.ask("X")
    site.restart()
    site.agent.linked(site.sequence, "X")
    site.agent.finished(Outcome("X", site.counter, 0.0, 560.0), found_on_connecting=True)
    assert site.exported("setpoint") == [(560,), (None,)]
    site.result("X", 540.0)
    assert site.exported("setpoint") == [(560,), (540,)]


@pytest.mark.parametrize(
    ("missed", "last_missed", "had_result", "label"),
    [(1, "17", False, None), (2, "18", True, 530), (1, "18", True, 545), (2, "18", False, 545)],
)
def test_a_result_that_may_be_a_missed_coils_goes_to_no_other(site, missed, last_missed, had_result, label):
    site.ask("17")
    if had_result:
        site.result("17", 530.0)
    site.restart()
    site.agent.linked(site.sequence + missed, last_missed)
    site.result("17", 545.0)
    assert site.exported("setpoint") == [(label,)]


@pytest.mark.parametrize(
    ("coils", "ids", "age_s", "label"),
    [(110, 110, 600, 545), (110, 70, 600, None), (20, 20, 600, None), (110, 110, 20_000, None)],
)
def test_where_no_id_comes_twice_a_restart_of_the_plc_costs_no_result(site, coils, ids, age_s, label):
    site.time = time.time() - age_s - 100 * coils
    for number in range(coils):
        site.ask(str(number % ids))
        if number == coils - 5:
            site.result(str(number % ids), 530.0)
    site.agent.linked(0, "")
    site.counter = 0
    site.result(str((coils - 1) % ids), 545.0)
    assert site.exported("setpoint")[-1] == (label,)


@pytest.mark.parametrize(("reused_ids", "label"), [(True, None), (False, 560)])
def test_a_line_that_declares_its_ids_unique_may_ask_about_a_coil_again(tmp_path, reused_ids, label):
    feed = {"sql": "sqlite:///a.db", "query": "q", "result": {"good": "ok"}, "reused_ids": reused_ids}
    site = Site(direct(tmp_path, feeds={"lab": feed}))
    for coil_id in "XYX":
        site.ask(coil_id)
    site.result("X", 560.0)
    assert site.exported("setpoint")[-1] == (label,)


@pytest.mark.parametrize(("first", "label"), [("W", 545), ("X", None)])
def test_with_no_count_of_results_an_outage_may_hide_a_coil_of_an_id_that_comes_again(site, first, label):
    for coil_id in (first, "Y"):
        site.ask(coil_id)
        site.agent.finished(Outcome(coil_id, None, site.time, 530.0))
    site.ask("X")
    site.agent.linked(site.sequence + 3, "Z")
    site.agent.finished(Outcome("X", None, site.time, 545.0))
    assert site.exported("setpoint")[-1] == (label,)


def test_with_no_counter_a_result_from_an_outage_does_not_correct_an_earlier_coil_of_that_name(site):
    entry = asyncio.run(site.agent.decide(Request("X", None, site.time, site.time, dict(COIL))))
    site.agent.delivered(entry, Delivery("X", "written", 1.0))
    site.result("X", 560.0)
    site.restart()
    site.agent.linked(None, "X")
    site.agent.finished(Outcome("X", site.counter + 1, 0.0, 520.0), found_on_connecting=True)
    assert site.exported("setpoint") == [(560,)]


@pytest.mark.parametrize(("line_hash", "label"), [("hash", 560), ("edited", None)])
def test_a_result_that_waited_in_the_plc_is_not_read_with_a_later_line_file(site, line_hash, label):
    site.ask("X")
    site.restart(line_hash=line_hash)
    site.agent.finished(Outcome("X", 1, 0.0, 560.0), found_on_connecting=True)
    assert site.exported("setpoint") == [(label,)]
    assert [count.why for count in site.agent.status().left_out] == ([] if label else [Unmatched.EDITED])


@pytest.mark.parametrize("boolean", [False, True])
@pytest.mark.parametrize("seed", range(10, 20))
def test_whatever_an_outage_hides_no_coil_gets_the_result_of_another_of_its_id(site, seed, boolean):
    """Three ids, results that come a coil late, and an agent that is away at random."""
    dice, coils, is_away, truth = Random(seed), [], False, []
    for number in range(1, 61):
        coil_id = dice.choice([name for name in "ABC" if name not in coils[-1:]])
        coils.append(coil_id)
        sequence = None if boolean else number
        was_away, is_away = is_away, number > 2 and dice.random() < (0.6 if is_away else 0.25)
        if not is_away and was_away:
            site.restart()
            site.agent.linked(None if boolean else number - 1, coils[-2])
            site.agent.finished(Outcome(coils[-3], number - 2, 0, 498 + number), found_on_connecting=True)
        if not is_away:
            asyncio.run(site.agent.decide(Request(coil_id, sequence, number, number, dict(COIL))))
            truth.append(500 + number)
        if not is_away and number > 1:
            site.agent.finished(Outcome(coils[-2], number - 1, number, 499 + number))
    labels = [entry.outcome and entry.outcome.measured for entry in site.agent.recorder.journal.entries()]
    assert [(label, own) for label, own in zip(labels, truth, strict=True) if label not in (None, own)] == []
    assert sum(map(bool, labels)) > len(labels) / 3


def test_parts_add_up_in_any_order_and_repeats_do_no_harm(lab_site):
    parts = [("gauge", {"quality": 10.5}), ("inspection", {"good": True}), ("level 2", {"measured": 541.0})]
    for number, order in enumerate(permutations(parts)):
        lab_site.ask(f"C{number}")
        for origin, values in order * 2:
            lab_site.lab(f"C{number}", origin, **values)
    assert set(lab_site.exported("setpoint", "quality", "good", "agent_own_setpoint")) == {(541, 10.5, 1, 0)}
    assert {len(entry.parts) for entry in lab_site.agent.recorder.journal.entries()} == {3}


def test_an_old_file_undoes_no_correction_and_does_not_label_a_new_coil_of_the_same_name(lab_site):
    lab_site.ask("A")
    for origin, quality in (("monday.csv", 19.0), ("tuesday.csv", 9.0), ("monday.csv", 19.0)):
        lab_site.lab("A", origin, quality=quality)
    lab_site.ask("A")
    lab_site.lab("A", "tuesday.csv", quality=9.0)
    assert lab_site.exported("quality") == [(9,), (None,)]


def test_with_no_measured_the_setpoint_used_is_the_one_that_the_plc_acknowledged(lab_site):
    for coil_id, accepted in {"taken": True, "refused": False, "unsaid": None}.items():
        lab_site.ask(coil_id, accepted=accepted)
        lab_site.lab(coil_id, quality=10.0)
    assert lab_site.exported("setpoint", "agent_own_setpoint") == [
        (pytest.approx(formula()), 1),
        (None, None),
        (None, None),
    ]


def test_an_unreadable_good_is_neither_good_nor_spoilt_until_someone_says(lab_site):
    lab_site.ask("A", accepted=False)
    lab_site.result("A", 540.0, good=None)
    coil = lab_site.agent.recorder.state.recent.find("A")
    assert (coil.outcome.spoilt, coil.right_value, lab_site.exported("good")) == (False, None, [(None,)])
    lab_site.lab("A", good=True)
    assert (coil.right_value, lab_site.exported("good")) == (540, [(True,)])


@pytest.mark.parametrize("killed", [False, True])
def test_records_wait_out_a_locked_journal(site, killed):
    site.ask("before", accepted=None)
    with closing(sqlite3.connect(site.line.state_dir / FILE)) as other:
        other.execute("BEGIN IMMEDIATE")
        site.agent.recorder.record(Ack("before", 1, False))
        site.result("before", 540.0)
        assert not site.ask("during", accepted=False).valid
        site.result("during", 541.0)
        assert Fault.JOURNAL_DOWN in site.alarms
        assert site.agent.recorder.journal.db.execute("PRAGMA busy_timeout").fetchone() == (0,)
        if killed:
            site.agent.recorder.journal.close()
            site.agent = None
            site.restart()
    site.agent.upkeep()
    assert site.ask("after").valid
    site.restart()  # and none is written twice
    assert site.exported("coil_id", "setpoint", "agent_applied", "missed_before") == [
        ("before", 540, False, False),
        ("during", 541, False, False),
        ("after", None, True, False),
    ]
    assert not site.alarms


def test_any_one_damaged_record_costs_only_itself_and_never_the_fallback(site, tmp_path):
    for coil_id in "AB":
        site.ask(coil_id)
        site.result(coil_id, 540.0)
    site.agent.recorder.record(Switch("fallback.cli", True, "shift"))
    whole = list(site.agent.recorder.journal.records())
    random = Random(1)
    for number, _, _ in whole:
        for column in ("body", "kind"):
            with closing(sqlite3.connect(site.line.state_dir / FILE, isolation_level=None)) as db:
                place = f"WHERE id = {number}"
                (text,) = db.execute(f"SELECT {column} FROM records {place}").fetchone()
                data = bytearray(text.encode())
                data[random.randrange(len(data))] ^= 1 << random.randrange(8)
                db.execute(f"UPDATE records SET {column} = CAST(? AS TEXT) {place}", (bytes(data),))
                site.restart()
                site.agent.upkeep()
                left = list(site.agent.recorder.journal.records())
                assert left == [row for row in whole if row[0] != number]
                assert site.alarms >= {Fault.RECORD_DAMAGED, Fault.FALLBACK_ON}
                assert Fault.JOURNAL_DOWN not in site.alarms
                db.execute(f"UPDATE records SET {column} = ? {place}", (text,))


def test_a_damaged_switch_steps_down(site):
    site.agent.recorder.record(Switch("fallback.cli", True, "shift"))
    with closing(sqlite3.connect(site.line.state_dir / FILE, isolation_level=None)) as db:
        for table in ("switches", "records"):
            db.execute(f"UPDATE {table} SET body = replace(body, 'fallback.cli', 'fallback.clk')")
    site.restart()
    assert {"fallback_on", "switches_lost"} <= {finding.reason for finding in site.ask("A").findings}


def test_a_jump_in_the_result_counter_is_reported_also_over_a_restart(site):
    for coil_id in "ABC":
        site.ask(coil_id)
    site.result("A", 540.0)
    site.restart()
    site.counter += 2
    site.result("B", 540.0)
    assert site.agent.alarms.standing[Fault.RESULTS_MISSED].detail == "2 before result 4"
    site.result("C", 540.0)
    assert not site.alarms


def test_a_journal_that_was_opened_read_only_is_opened_again(site):
    site.agent.recorder.journal.db.execute("PRAGMA query_only = 1")  # as when the file was root's
    assert not site.ask("A").valid
    assert site.ask("B").valid
    assert site.exported("coil_id") == [("A",), ("B",)]


@pytest.mark.parametrize("event", ["PLC restart", "missed bar", "clock back", "reboot", "agent restart"])
def test_a_mill_does_not_trim_after_what_may_hide_a_stop(tmp_path, monkeypatch, event):
    site = Site(mill(tmp_path))
    assert all(any(site.roll(f"bar {number}").trim.trim) for number in range(4))
    if event == "PLC restart":
        site.sequence = 0
    elif event == "missed bar":
        site.sequence += 1
    elif event == "clock back":
        site.time -= 86400
    elif event == "reboot":  # and its clock carries on from where it stopped
        monkeypatch.setattr(clock, "BOOTED", clock.BOOTED + 3600)
    site.restart()
    trimmed = [any(site.roll(f"later {number}").trim.trim) for number in range(4)]
    assert trimmed == [event == "agent restart"] * 3 + [True]


def test_a_stuck_crown_gauge_ends_the_trims_until_it_moves(tmp_path):
    site = Site(mill(tmp_path))
    assert [any(site.roll(f"bar {number}").trim.trim) for number in range(9)] == [True] * 8 + [False]
    assert Fault.GAUGE_STUCK in site.alarms
    site.roll("moved", 52.0)
    assert any(site.roll("next").trim.trim)
    assert not site.alarms


@pytest.mark.parametrize("reading", [0.0, 0.04])
def test_a_crown_gauge_that_is_dead_or_in_mm_teaches_nothing(tmp_path, reading):
    site = Site(mill(tmp_path))
    site.roll("bar", reading, target=20.0)
    assert site.agent.recorder.state.recent.find("bar").right_value is None


def test_thicknesses_in_another_unit_get_no_answer(tmp_path):
    line = mill(tmp_path)
    names = line.law.roles()["thickness"]
    for name in names:
        line.plc.inputs[name] = line.plc.inputs[name].model_copy(update={"range": None, "scale": 1000})
    assert Site(line).roll("bar").reason.fault is Fault.PRESET_BAD


def held(agent):
    state = agent.recorder.state
    memory = state.recent.law_memory
    state.recent.pass_the_gate()
    return (
        [
            replace(coil, informed=False) for coil in state.recent.coils
        ],  # news of a coil long gone is not read
        memory.campaign.bars,
        (state.recent.sequence, state.recent.result_counter, state.switches),
    )


def test_a_restart_rebuilds_what_the_agent_held_and_the_journals_readers_see_the_same(tmp_path):
    site, random = Site(mill(tmp_path, campaign="campaign")), Random(3)
    for number in range(650):
        coil_id, values = f"bar {number % 500}", bar_values(campaign=number // 60)
        luck = random.random()
        if luck < 0.02:
            site.sequence += 1
            site.agent.linked(site.sequence, coil_id)
        else:
            site.ask(coil_id, values, accepted=random.choice([True, True, False, None]))
        if 0.02 < luck < 0.1:
            site.ask(coil_id, values, refusal=random.choice([None, Finding.of(Fault.INPUTS_MOVING)]))
        if random.random() < 0.9:
            site.result(coil_id, random.gauss(48, 3))
        for _ in range(random.randrange(3)):  # up to days late
            late = random.randrange(max(0, number - random.choice([5, 480])), number + 1)
            site.lab(f"bar {late % 500}", measured=random.gauss(48, 3))
    before = held(site.agent)
    site.restart()
    assert held(site.agent) == before

    def gist(coil):
        return coil.id, coil.applied, coil.outcome, coil.trim_effect, coil.right_value

    read = [as_coil(site.line, entry) for entry, _ in settled(site.agent.recorder.journal.entries())]
    assert list(map(gist, read[-400:])) == list(map(gist, before[0]))


def test_only_a_holder_of_the_write_lock_checkpoints_and_the_log_stays_small(site, monkeypatch):
    """SQLite before 3.51.3 can lose a commit that meets another connection's checkpoint."""
    journal, connect, locked = site.agent.recorder.journal, sqlite3.connect, []

    def watched(*arguments):
        locked.append(journal.db.in_transaction)
        return connect(*arguments)

    monkeypatch.setattr(sqlite3, "connect", watched)
    for number in range(60):
        site.ask(str(number))
    assert set(locked) == {True}
    assert journal.db.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
    assert journal.path.with_name(f"{FILE}-wal").stat().st_size < 1.5e6
