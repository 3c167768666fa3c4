"""What the two kinds of feed have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from millside.core.coil import Coil
from millside.core.faults import Fault, Finding
from millside.core.line import Line
from millside.core.records import Outcome
from millside.feeds.values import Cells, result_part
from millside.journal.reader import Entry


@dataclass(frozen=True)
class FeedHost:
    """All that a feed may do to the agent."""

    report: Callable[..., None]  # a part's name, and all its alarms
    finished: Callable[[Outcome], None]
    recent_coils: Callable[[], Iterable[Coil]]
    known_parts: Callable[[str], list[Outcome]]  # of the latest coil with this id
    entry_before: Callable[[int], Entry | None]  # the journal's last one before this id


class NoCoilData(Exception):
    """The source works, but does not say what this coil's inputs are."""


class FeedSource(ABC):
    def __init__(self, name: str, line: Line, host: FeedHost) -> None:
        self.name = name
        self.line = line
        self.host = host
        self.settings = line.feeds[name]
        self.timeout_s = min(self.settings.timeout_ms / 1000, line.answer_life_s / 2)

    @abstractmethod
    async def run(self) -> None:
        """Keeps the link, and hands in the results that come."""

    @abstractmethod
    async def inputs(self, coil_id: str) -> Cells:
        """Returns within `timeout_s`. Raises NoCoilData, or a MillsideError if the source is down."""

    def report_link(self, failure: str | None) -> None:
        fault = Fault.FEED_DOWN if self.settings.inputs else Fault.RESULT_FEED_DOWN
        self._report("link", fault, failure)

    def report_data(self, complaints: list[str]) -> None:
        self._report("data", Fault.FEED_DATA, complaints[0] if complaints else None)

    def _report(self, part: str, fault: Fault, detail: str | None) -> None:
        findings = [Finding.of(fault, f"{self.name}: {detail}")] if detail else []
        self.host.report(f"feed {self.name} {part}", *findings)

    def hand_in(self, coil_id: str, cells: Cells, *, may_be_old: bool = False) -> list[str]:
        """Returns the complaints. A part that may be old never undoes a correction."""
        part, complaints = result_part(coil_id, self.name, self.settings.results, cells)
        if part is None:
            return complaints
        if not (may_be_old and any(old.values() == part.values() for old in self.host.known_parts(coil_id))):
            self.host.finished(part)
        return complaints
