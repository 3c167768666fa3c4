"""Keeps the running agent's journal open, and reads what any process appends to it."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from millside.core.faults import Fault, Finding
from millside.core.line import Line
from millside.core.records import Gap, Record, Switch
from millside.core.state import LineState
from millside.core.status import LeftOutCount
from millside.journal.database import Journal, JournalError, set_aside
from millside.journal.intake import FeedBatch, Intake, left_out_counts
from millside.journal.queries import latest_state
from millside.journal.reader import UNIQUE_IDS
from millside.journal.waiting import load_waiting, save_waiting
from millside.mqtt.backlog import MQTT_MARK
from millside.service.alarms import Alarms
from millside.system import clock

log = logging.getLogger(__name__)

MAX_WAITING = 10_000  # records: days of a line's work
LOCK_WAIT_S = 0.3
CLOCK_SLACK_S = 60
ALARM_RECORDS = 1600  # a damaged record raises its alarm while it is among so many latest ones
BOOT_MARK = "booted"


class Recorder:
    def __init__(self, line: Line, alarms: Alarms) -> None:
        self.line = line
        self.alarms = alarms
        self.state = LineState(line)
        self.journal: Journal | None = None
        self.cursor = 0
        self.failure = ""
        self.saved = list(load_waiting(line.state_dir))
        self.waiting = deque(self.saved, maxlen=MAX_WAITING)  # for the journal
        self.left_out: list[LeftOutCount] = []
        self._counted: object = None
        self.listeners: list[Callable[[Record], None]] = []  # of each new record, once the state has it

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """A journal that fails raises an alarm, and the agent goes on."""
        try:
            yield
        except JournalError as error:
            self.failure = str(error)
            self.alarms.report("journal", Finding.of(Fault.JOURNAL_DOWN, self.failure))
            if self.journal:  # from now on it is tried often, and each wait would stall the request loop
                self.journal.wait_for_locks(0)
            if error.damaged:
                with suppress(OSError):
                    log.error("The damaged journal is kept in %s", set_aside(self.line.state_dir))
            elif error.read_only and self.journal and not self.journal.replaced():
                self.journal.close()
                self.journal = None

    def opened(self) -> Journal:
        if self.journal and (self.journal.replaced() or self.journal.restored()):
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
        if self.failure:  # it is tried twice a second, so it must fail before the slow part
            journal.set_mark("probe", 0)
        journal.upgrade()
        switches = journal.switches()
        if journal.last_id() == 0 or Fault.SWITCHES_LOST.key in switches:  # their copy may be old or lost
            journal.record_switches(
                *(known for name, known in self.state.switches.items() if switches.get(name) != known)
            )
        if self.line.mqtt and journal.mark(MQTT_MARK) is None:
            journal.set_mark(MQTT_MARK, journal.last_id())
        are_ids_unique = not all(feed.reused_ids for feed in self.line.feeds.values())
        if are_ids_unique != bool(journal.mark(UNIQUE_IDS)):
            journal.set_mark(UNIQUE_IDS, are_ids_unique)
        self.state, self.cursor = latest_state(self.line, journal)

    def _follow(self, journal: Journal) -> None:
        for number, _, record in journal.records(self.cursor):
            self.cursor = number
            self.state.note(record)
            for listener in self.listeners:
                listener(record)

    def catch_up(self) -> bool:
        """Writes what has been waiting. The state learns only from the journal, so a restart rebuilds it."""
        informed = False
        with self.guarded():
            journal = self.opened()
            while self.waiting:
                record, when = self.waiting[0]
                journal.append(record, durable=False, at=when)
                self.waiting.popleft()
            self._follow(journal)
            informed = True
        if list(self.waiting) != self.saved:
            self.saved = list(self.waiting)
            save_waiting(self.line.state_dir, self.saved)
        return informed

    def append(self, record: Record, *, durable: bool = False) -> int:
        """Writes it at once, with no second try. Returns the record's id, or 0 if that failed."""
        with self.guarded():
            return self.opened().append(record, durable=durable)
        return 0

    def take(self, batch: FeedBatch) -> Intake:
        """Raises if the journal fails, so that the source keeps the batch."""
        if self.catch_up():
            with self.guarded():
                return self.opened().take(batch)
        raise JournalError(self.failure)

    def record(self, record: Record) -> None:
        """Writes it as soon as the journal takes it. A switch is always durable, and acts at once."""
        self.waiting.append((record, time.time()))
        if not self.catch_up() and isinstance(record, Switch):
            self.state.note(record)

    def keep(self, record: Record) -> None:
        """Like `record`, where there is no time to wait for the journal."""
        self.waiting.append((record, time.time()))

    def upkeep(self) -> None:
        with self.guarded():
            journal = self.opened()
            journal.prune(self.line.journal.max_mb)
            self._count_left_out(journal)
            if self.failure and not self.waiting:
                journal.set_mark("probe", self.cursor)
                journal.wait_for_locks(LOCK_WAIT_S)
                self.failure = ""
                self.alarms.report("journal")
            recent = sorted(number for number in journal.damaged if number > self.cursor - ALARM_RECORDS)
            damage = Finding.of(Fault.RECORD_DAMAGED, ", ".join(map(str, recent[:10])))
            self.alarms.report_if(bool(recent), "records", damage)

    def _count_left_out(self, journal: Journal) -> None:
        """A flood leaves many notes, so they are counted again only when that may tell something new."""
        now = journal.left_out_changes(), time.time() // 60
        if now != self._counted:
            self.left_out, self._counted = left_out_counts(journal), now

    def check_clock(self) -> None:
        """At the start. After a restart of the machine, or a step of its clock, the pause is unknown."""
        with self.guarded():
            journal = self.opened()
            before = journal.mark(BOOT_MARK)
            if before is not None and abs(clock.BOOTED - before) > CLOCK_SLACK_S:
                self.record(Gap(requests=0))
            journal.set_mark(BOOT_MARK, round(clock.BOOTED))

    def close(self) -> None:
        """Closing merges the journal's log, so that one file is a whole copy."""
        if self.waiting and not self.catch_up():
            log.error("%d records could not be written to the journal", len(self.waiting))
        if self.journal:
            with self.guarded():
                self.opened().record_switches()  # so that any older copy of the journal is known for one
        if self.journal:
            self.journal.close()
