import math
import sqlite3

import pytest

from millside.core.faults import Fault, Finding
from millside.core.records import Ack, Decision, Outcome, Request, Situation, Switch
from millside.journal.database import Journal, JournalError


def decision(coil, size=3):
    request = Request(coil, 1, 1e9, 1e9, {f"x{i}": i / 7 for i in range(size)})
    return Decision(request, Situation(), "live", "formula", [Finding.of(Fault.NO_MODEL)], 530.0)


def test_follow_ups_belong_to_the_latest_decision_for_exactly_that_coil(tmp_path):
    with Journal(tmp_path, create=True) as journal:
        for coil in ("a", "a", "A"):
            journal.append(decision(coil))
        for record in (Ack("a", 1, True), Outcome("a", 1, 0, 5.0), Outcome("a", 2, 0, 6.0)):
            journal.append(record)
        entries = list(journal.entries())
        assert list(journal.entries(after=1, before=3)) == entries[1:2]
    assert [entry.decision for entry in entries] == [decision(coil) for coil in ("a", "a", "A")]
    assert [(e.applied, e.outcome and e.outcome.measured) for e in entries] == [
        (False, None),
        (True, 6),
        (False, None),
    ]


def test_the_file_stops_growing_and_keeps_the_newest_coils_and_the_switches(tmp_path):
    with Journal(tmp_path, create=True) as journal:
        journal.append(Switch("fallback.cli", True, "shift", "why"))
        for number in range(3000):
            journal.append(decision(str(number), size=100), durable=False)
            journal.prune(max_mb=1)
        coils = [int(entry.decision.request.coil_id) for entry in journal.entries()]
        assert coils == list(range(coils[0], 3000))
        assert len(coils) > 150
        assert list(journal.switches()) == ["fallback.cli"]
    assert (tmp_path / "journal.sqlite").stat().st_size < 1.1e6


def test_a_number_that_overflowed_can_be_read_back(tmp_path):
    wild = decision("a")
    wild.situation.derived["d_width"] = wild.formula = math.inf
    with Journal(tmp_path, create=True) as journal:
        journal.append(wild)
        assert [record for _, _, record in journal.records()] == [wild]


def test_a_later_format_is_refused(tmp_path):
    Journal(tmp_path, create=True).close()
    sqlite3.connect(tmp_path / "journal.sqlite").execute("PRAGMA user_version = 4").connection.close()
    with pytest.raises(JournalError, match="later Millside"):
        Journal(tmp_path)
