"""A journal of release 0.1.0 on its way to format 2, and back for a rollback."""

import json
import sqlite3
from contextlib import closing

import pytest

from millside.core.records import Gap, Outcome
from millside.journal.bodies import encode
from millside.journal.database import FILE, Journal, JournalError
from millside.linefile import load_line
from millside.service.alarms import Alarms
from millside.service.recorder import Recorder
from millside.system.files import locked
from tests.support.format1 import assert_same, command, copy_to, printed, rows_of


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
    assert sql(site / "state/cgl", "PRAGMA user_version") == [(3,)]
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


def test_a_record_that_was_rewritten_for_the_first_release_gets_its_original_back(site):
    state, original = site / "state/cgl", Gap(2)
    stand_in = {
        "name": "later record",
        "on": False,
        "who": "agent",
        "format2": {"kind": "gap", "body": encode(original)},
    }
    sql(state, "INSERT OR IGNORE INTO marks VALUES ('upgraded', 0)")
    sql(state, f"INSERT INTO records (time, kind, body) VALUES (0, 'switch', '{json.dumps(stand_in)}')")
    assert [gap for _, _, gap in started(site / "cgl.yaml").journal.records(kind="gap")] == [original]


def test_no_command_upgrades_the_journal_under_an_agent_of_the_old_release(site):
    state = load_line(site / "cgl.yaml").state_dir
    with locked(state), Journal(state) as journal:
        with pytest.raises(JournalError, match="restart it first"):
            journal.append(Outcome("any", origin="lab.csv"))
        assert journal.version() == 1
