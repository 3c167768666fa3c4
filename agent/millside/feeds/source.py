"""What the two kinds of feed have in common."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from millside.core.coil_ids import match_id
from millside.core.faults import Fault, Finding
from millside.core.line import Line
from millside.core.recent_coils import RecentCoils
from millside.feeds.retests import RowReader
from millside.feeds.values import Cells, Row, raw_input
from millside.journal.database import Journal
from millside.journal.intake import FeedBatch
from millside.journal.reader import SAME_ID

KEPT_S = 7 * 86400  # for which inputs wait for their coil
ONLY_EARLIER = "only the inputs of an earlier coil with the same id, and none"


@dataclass(frozen=True)
class FeedHost:
    """All that a feed may do to the agent."""

    report: Callable[..., None]  # a part's name, and all its alarms
    take: Callable[[FeedBatch], None]  # returns once it is on the disk, or raises a JournalError
    recent: Callable[[], RecentCoils]
    journal: Callable[[], Journal]  # to read


class NoCoilData(Exception):
    """The source works, but does not say what this coil's inputs are."""


class FeedSource(ABC):
    def __init__(self, name: str, line: Line, host: FeedHost) -> None:
        self.name = name
        self.line = line
        self.host = host
        self.settings = line.feeds[name]
        self.reader = RowReader(line, name, self.settings.results, self.settings.rows)
        self.timeout_s = min(self.settings.timeout_ms / 1000, line.answer_life_s / 2)

    @abstractmethod
    async def run(self) -> None:
        """Keeps the link, and hands in the results that come."""

    @abstractmethod
    async def inputs(self, coil_id: str) -> Cells:
        """Returns within `timeout_s`. Raises NoCoilData, or a MillsideError if the source is down."""

    def is_an_earlier_coils(self, row: Row, coil_id: str) -> bool:
        """An id that is used again needs inputs from after the earlier coil, and with no time, other ones."""
        if not self.settings.reused_ids:
            return False
        journal, wanted = self.host.journal(), self.settings.inputs
        has_time = row.time is not None and row.time <= time.time() and not row.has_result
        made = min(row.came_after, row.time or 0) if has_time else row.came_after
        if (missed := journal.missed_since(0, coil_id)) and made < journal.over_at(missed, coil_id):
            return True  # a coil that got no answer has used up its inputs too
        for entry in journal.entries(coil_id=coil_id, newest_first=True, limit=SAME_ID):
            request = entry.decision.request
            over = journal.over_at(entry.id, coil_id)
            if request.coil_id != coil_id or not over:
                continue
            if has_time or made < over:
                return made < over
            served = {name: (request.values | request.raw).get(name) for name in wanted}
            if set(served.values()) != {None}:
                same = all(served[name] == raw_input(wanted[name], row.inputs.get(name)) for name in wanted)
                return same and over > time.time() - KEPT_S
        return False

    def report_link(self, failure: str | None) -> None:
        fault = Fault.FEED_DOWN if self.settings.inputs else Fault.RESULT_FEED_DOWN
        findings = [Finding.of(fault, f"{self.name}: {failure}")] if failure else []
        self.host.report(f"feed {self.name}", *findings)

    def means(self, written: str, coil_id: str) -> bool:
        """Whether the source's id is this coil's, and no other's that the PLC has asked about."""
        if written == coil_id:
            return True
        known = {coil_id, *self.host.journal().requests_like(coil_id)}
        known |= {coil.id for coil in self.host.recent().coils}
        return match_id(written, known) == coil_id
