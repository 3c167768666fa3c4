"""A journal of release 0.1.0 on its way to format 2, and back for a rollback."""

import json
import sqlite3
from contextlib import closing

import pytest

from millside.core.faults import Fault, Finding
from millside.core.records import Ack, Decision, Gap, Outcome, Request, Situation, Switch
from millside.journal.database import FILE, Journal, JournalError
from millside.linefile import load_line
from millside.service.alarms import Alarms
from millside.service.recorder import Recorder
from millside.system.files import locked
from millside_sim.closed_loop.loop import Loop
from millside_sim.plants.history import make_plant
from tests.support.format1 import assert_same, command, copy_to, printed, rows_of

# What that release also takes as null, although the fixtures never hold one there.
NULLABLE = [("decision", "request", "sequence"), ("outcome", "counter"), ("outcome", "measured")]
NULLABLE += [("decision", name) for name in ("bundle", "line_hash", "model", "formula")]


@pytest.fixture
def site(tmp_path):
    return copy_to(tmp_path)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def sql(state_dir, query):
    with closing(sqlite3.connect(state_dir / FILE, isolation_level=None)) as db:
        return db.execute(query).fetchall()


def started(path):
    """As `millside run` opens the journal."""
    command("bundle", "list", "--config", path)
    recorder = Recorder(load_line(path), Alarms())
    assert recorder.catch_up()
    return recorder


def exported(path, column):
    return [row[column] for row in rows_of(command("export", "--config", path))]


def test_commands_leave_the_journal_to_an_older_agent_until_the_new_one_starts(site):
    command("export", "--config", site / "cgl.yaml")
    command("fallback", "off", "--config", site / "cgl.yaml")
    assert sql(site / "state/cgl", "PRAGMA user_version") == [(1,)]
    sql(site / "state/cgl", "DELETE FROM switches WHERE name = 'fallback.web'")  # that agent goes on working
    recorder = started(site / "cgl.yaml")
    assert sql(site / "state/cgl", "PRAGMA user_version") == [(2,)]
    assert recorder.state.restrictions(None) == []


def test_the_mills_memory_carries_over_and_no_later_edit_changes_an_old_record(site):
    started(site / "hsm.yaml").close()
    edit(site / "hsm.yaml", "s=Req.TargetCrown, scale: 0.1", "s=Req.TargetCrown, scale: 0.01")
    edit(site / "hsm.yaml", "scale: 1000, range: [600, 2100]", "range: [600, 1210]")
    right = printed("hsm-earlier-export.csv") + printed("hsm-export.csv")[4:]
    assert_same(rows_of(command("export", "--config", site / "hsm.yaml")), right)
    campaign = started(site / "hsm.yaml").state.recent.law_memory.campaign
    assert len(campaign.bars) == 25  # the bar that only a resync listed is estimated
    assert [bar.values["target"] for bar in campaign.bars[:4]] == [35, 35, 35, 20]


def test_an_edit_before_the_upgrade_that_leaves_the_scales_alone_loses_nothing(site):
    edit(site / "cgl.yaml", "range: [600, 1900]", "range: [500, 2000]")
    for column in ("thickness", "bath_temp", "speed", "width"):
        assert exported(site / "cgl.yaml", column) == [row[column] for row in printed("cgl-export.csv")]


def test_a_scale_that_came_with_the_upgrade_is_not_put_on_older_records(site):
    then = printed("cgl-export.csv")
    original = (site / "cgl.yaml").read_bytes()
    edit(site / "cgl.yaml", "s=Req.Speed, range", "s=Req.Speed, scale: 0.1, range")
    edit(site / "cgl.yaml", "s=Req.CoatingGauge, range", "s=Req.CoatingGauge, scale: 0.1, range")
    assert set(exported(site / "cgl.yaml", "coating_gauge")) == {""}
    speeds = [row["speed"] if row["agent_source"] != "none" else "" for row in then]  # those that it repeats
    assert exported(site / "cgl.yaml", "speed") == speeds

    (site / "copy.yaml").write_bytes(original)  # it also speaks for the coils that ran in shadow
    command("export", "--config", site / "copy.yaml")
    assert exported(site / "cgl.yaml", "coating_gauge") == [row["coating_gauge"] for row in then]


def test_a_damaged_old_record_costs_only_itself(site):
    sql(site / "state/cgl", "UPDATE records SET body = replace(body, 'not_applicable', 'not_applicablE!')")
    assert len(started(site / "cgl.yaml").journal.damaged) == 1
    assert len(exported(site / "cgl.yaml", "coil_id")) == 17


def shapes(value, place=()):
    """Each key's place with the type of its value."""
    yield place, type(value)
    if isinstance(value, dict) and place[-1] not in ("values", "derived", "flaws"):
        for key, inner in value.items():
            yield from shapes(inner, (*place, key))


def shapes_in(state_dir):
    rows = sql(state_dir, "SELECT kind, body FROM records")
    return [set(shapes(json.loads(body), (kind,))) for kind, body in rows]


def test_a_downgrade_gives_the_old_format_and_the_next_upgrade_gives_every_record_back(site):
    config, state = site / "cgl.yaml", site / "state/cgl"
    old_shapes = set().union(*shapes_in(state), *shapes_in(site / "state/hsm"))
    recorder = started(config)
    list(Loop(make_plant("cgl", 9), recorder.line, None, recorder.record).run(3))
    odd = Decision(Request("odd", None, 2e9, 2e9, {}), Situation(), "live")
    odd.findings.append(Finding.of(Fault.SWITCHES_LOST))
    for record in (
        Gap(2),
        odd,
        Ack("odd", None, False),
        Outcome("odd", origin="lab", quality=9.0),
        Outcome("odd", origin="level 2", measured=540.0),
        Switch(Fault.SWITCHES_LOST.key, True, "agent"),
    ):
        recorder.record(record)
    before = list(recorder.journal.records())
    recorder.close()
    with locked(state):
        assert "stop it first" in command("downgrade", "--config", config, code=1)
    for _ in range(2):
        command("downgrade", "--config", config)

    assert sql(state, "PRAGMA user_version") == [(1,)]
    old_places = {place for place, _ in old_shapes}
    for shape in shapes_in(state):
        (kind,) = {place[0] for place, _ in shape}
        known = {(place, of) for place, of in shape if place in old_places}
        assert known <= old_shapes | {(place, type(None)) for place in NULLABLE}
        assert {place for place in old_places if place[0] == kind and len(place) == 2} <= dict(known).keys()
    bodies = [json.loads(body) for (body,) in sql(state, "SELECT body FROM records WHERE coil_id = 'odd'")]
    assert (bodies[0]["findings"][0]["reason"], bodies[2]["measured"]) == ("agent_error", 540)
    thickness = (
        "SELECT max(json_extract(body, '$.request.values.thickness')) > 100 FROM records WHERE id > 80"
    )
    assert sql(state, thickness) == [(1,)]  # raw again, in µm
    with Journal(state) as journal:
        assert "fallback_latched" in journal.switches()  # in place of the latch that 0.1.0 does not know

    # That release records a coil and a switch of its own, and then the line is upgraded again.
    sql(
        state,
        "INSERT INTO records SELECT NULL, time, kind, coil_id, decision, body FROM records WHERE id = 3",
    )
    sql(state, "DELETE FROM switches WHERE name IN ('fallback.web', 'switches_lost')")
    recorder = started(config)
    after = list(recorder.journal.records())
    assert after[: len(before)] == before
    assert after[-1][2] == before[2][2]
    assert {hold.reason for hold in recorder.state.restrictions(None)} == {"fallback_on", "fallback_latched"}
    assert "fallback.web" not in recorder.state.switches


def test_no_command_upgrades_the_journal_under_an_agent_of_the_old_release(site):
    state = load_line(site / "cgl.yaml").state_dir
    with locked(state), Journal(state) as journal:
        with pytest.raises(JournalError, match="restart it first"):
            journal.append(Outcome("any", origin="lab.csv"))
        assert journal.version() == 1
