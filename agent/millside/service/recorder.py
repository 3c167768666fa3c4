"""The running agent's hold on its journal: it reopens it, and follows what any process appends."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from millside.core.faults import Fault, Finding
from millside.core.line import Line
from millside.core.state import LineState, Record
from millside.journal.database import Journal, JournalError, set_aside
from millside.service.alarms import Alarms

log = logging.getLogger(__name__)

REBUILD_RECORDS = 1600
LOCK_WAIT_S = 0.3
MQTT_MARK = "mqtt"


class Recorder:
    def __init__(self, line: Line, alarms: Alarms) -> None:
        self.line = line
        self.alarms = alarms
        self.state = LineState(line)
        self.journal: Journal | None = None
        self.cursor = 0
        self.failure = ""

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """A journal that fails raises an alarm, and the agent goes on."""
        try:
            yield
        except JournalError as error:
            self.failure = str(error)
            self.alarms.report("journal", Finding.of(Fault.JOURNAL_DOWN, self.failure))
            if error.damaged:
                self._set_aside()

    def _set_aside(self) -> None:
        with suppress(OSError):
            log.error("The damaged journal is kept in %s", set_aside(self.line.state_dir))

    def opened(self) -> Journal:
        if self.journal and (self.journal.replaced() or self.journal.last_id() < self.cursor):
            self.journal.let_go()
            self.journal = None
        if self.journal is None:
            journal = Journal(self.line.state_dir, create=True, wait_s=LOCK_WAIT_S)
            try:
                self._rebuild(journal)
            except JournalError:
                journal.close()
                raise
            self.journal = journal
        return self.journal

    def _rebuild(self, journal: Journal) -> None:
        switches = journal.switches()
        if journal.last_id() == 0 or Fault.SWITCHES_LOST.key in switches:  # the seal may be lost or old, too
            journal.seal(
                *(known for name, known in self.state.switches.items() if switches.get(name) != known)
            )
        if self.line.mqtt and journal.mark(MQTT_MARK) is None:
            journal.set_mark(MQTT_MARK, journal.last_id())
        self.state, self.cursor = LineState(self.line), max(0, journal.last_id() - REBUILD_RECORDS)
        self._follow(journal)
        self.state.switches = journal.switches()

    def _follow(self, journal: Journal) -> None:
        for number, _, record in journal.records(self.cursor):
            self.cursor = number
            self.state.note(record)

    def catch_up(self) -> bool:
        """The mind learns only from the journal, so a restart finds it just as it was."""
        with self.guarded():
            self._follow(self.opened())
            return True
        return False

    def append(self, record: Record, *, durable: bool = False) -> int:
        """The record's id, or 0 if it could not be written."""
        with self.guarded():
            return self.opened().append(record, durable=durable)
        return 0

    def record(self, record: Record, *, durable: bool = False) -> None:
        if not (self.append(record, durable=durable) and self.catch_up()):
            self.state.note(record)

    def upkeep(self) -> None:
        with self.guarded():
            self.opened().prune(self.line.journal.max_mb)
            if self.failure:
                self._follow(self.opened())
                self.opened().set_mark("probe", self.cursor)
                self.failure = ""
                self.alarms.report("journal")
