"""Whatever befalls the journal's files, the switches are known or the formula answers."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from millside.core.faults import Fault
from millside.core.records import Resync, Switch
from millside.journal.database import FILE, Journal
from millside.linefile import load_line
from millside.service.alarms import Alarms
from millside.service.recorder import Recorder
from tests.support.agent import Agent

ON = Switch("fallback.cli", True, "anna", "powdering")
LOST = Fault.SWITCHES_LOST.key


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def remove(state, pattern):
    for file in state.glob(pattern):
        file.unlink()


def restore_folder(state, backup):
    shutil.rmtree(state)
    shutil.copytree(backup, state)


def restore_into_new_folder(state, backup):
    remove(state, "*")
    shutil.copy(backup / FILE, state)


def start(line):
    recorder = Recorder(line, Alarms())
    assert recorder.catch_up() or recorder.catch_up()
    return recorder


@pytest.fixture
def line(tmp_path):
    return load_line(Agent(tmp_path, 4840).path)


@pytest.fixture
def running(line, tmp_path):
    """A recorder whose fallback was switched on, and step test ended, after a backup."""
    first = start(line)
    first.record(Switch("step_test", True, "ben"))
    first.journal.close()
    shutil.copytree(line.state_dir, tmp_path / "backup")
    recorder = start(line)
    recorder.record(Switch("step_test", False, "ben"))
    recorder.record(ON)
    assert recorder.state.switches == {ON.name: ON}  # neither a first start nor a restart is in doubt
    return recorder


JOURNAL_ONLY = {
    "deleted": lambda state, backup: remove(state, "journal*"),
    "moved in": lambda state, backup: (backup / FILE).rename(state / FILE),
    "restored by SQLite": lambda state, backup: copy_database(backup / FILE, state / FILE),
}
WHILE_STOPPED = {
    "empty": lambda state, backup: (state / FILE).write_bytes(b""),
    "overwritten": lambda state, backup: (state / FILE).write_text("not a database " * 99),
    "cut short": lambda state, backup: (state / FILE).write_bytes((state / FILE).read_bytes()[:9000]),
    "copied over": lambda state, backup: shutil.copy(backup / FILE, state),
}
WITH_THE_COPY = {
    "folder restored": restore_folder,
    "folder copied over": lambda state, backup: shutil.copytree(backup, state, dirs_exist_ok=True),
    "journal restored alone": restore_into_new_folder,
}


@pytest.mark.parametrize("mishap", JOURNAL_ONLY | WHILE_STOPPED | WITH_THE_COPY)
def test_after_a_mishap_the_agent_starts_latched_until_a_person_resets_it(running, line, mishap, tmp_path):
    running.journal.close()
    (JOURNAL_ONLY | WHILE_STOPPED | WITH_THE_COPY)[mishap](line.state_dir, tmp_path / "backup")
    start(line).journal.close()
    recorder = start(line)
    assert LOST in recorder.state.switches
    recorder.record(Switch(LOST, False, "anna"))
    switches = start(line).state.switches
    assert LOST not in switches
    assert mishap in WITH_THE_COPY or switches == {ON.name: ON}


def test_another_command_does_not_wipe_out_the_doubt(running, line, tmp_path):
    running.journal.close()
    restore_folder(line.state_dir, tmp_path / "backup")
    with Journal(line.state_dir) as journal:
        journal.append(Switch("trust", True, "ben"))
    assert LOST in start(line).state.switches


@pytest.mark.parametrize("mishap", [*JOURNAL_ONLY, "folder restored"])
def test_a_running_agent_keeps_its_switches(running, line, mishap, tmp_path):
    (JOURNAL_ONLY | WITH_THE_COPY)[mishap](line.state_dir, tmp_path / "backup")
    assert running.catch_up()
    assert {ON.name, LOST} <= running.state.switches.keys()
    running.journal.close()
    assert {ON.name, LOST} <= start(line).state.switches.keys()


def test_a_running_agent_does_not_follow_the_records_of_a_longer_backup(running, line, tmp_path):
    with Journal(tmp_path / "older", create=True) as older:
        older.record_switches(*[Switch(ON.name, False, "ben")] * 20)
    copy_database(tmp_path / "older" / FILE, line.state_dir / FILE)
    assert running.catch_up()
    assert {ON.name, LOST} <= running.state.switches.keys()


@pytest.mark.parametrize("pattern", ["*-wal", "*-shm", "journal.sqlite-*"])
def test_side_files_that_are_deleted_under_the_agent_cost_no_record(running, line, pattern):
    running.record(Resync("before", "1", []))
    remove(line.state_dir, pattern)
    running.record(Resync("after", "1", []))
    count = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute(sys.argv[2]).fetchone())"
    query = "SELECT count(*) FROM records WHERE kind = 'resync'"
    assert subprocess.check_output([sys.executable, "-c", count, line.state_dir / FILE, query]) == b"2\n"
    assert running.state.switches == {ON.name: ON}
