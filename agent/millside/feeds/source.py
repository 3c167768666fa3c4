"""What the two kinds of feed have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from millside.core.coil_ids import match_id
from millside.core.faults import Fault, Finding
from millside.core.line import Line
from millside.core.recent_coils import RecentCoils
from millside.feeds.retests import RowReader
from millside.feeds.values import Cells
from millside.journal.database import Journal
from millside.journal.intake import FeedBatch

KEPT_S = 7 * 86400  # for which inputs wait for their coil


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
