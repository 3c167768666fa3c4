"""The alarms that stand now. Each part of the agent reports its own, and only a change is logged."""

import logging
import time

from millside.core.faults import Fault, Finding, Health
from millside.core.state import LineState
from millside.core.status import Alarm
from millside.journal.database import Journal
from millside.system import clock

log = logging.getLogger(__name__)


class Alarms:
    def __init__(self) -> None:
        self.by_part: dict[str, tuple[Finding, ...]] = {}
        self.standing: dict[Fault, Finding] = {}
        self.since: dict[Fault, float] = {}

    def report(self, part: str, *findings: Finding, since: float | None = None) -> None:
        """Replaces all that this part reported before. `since` is for a cause that arose before now."""
        if self.by_part.get(part, ()) == findings:
            return
        self.by_part[part] = findings
        before = self.standing
        self.standing = {f.fault: f for group in self.by_part.values() for f in group if f.fault.health}
        for fault in before.keys() - self.standing.keys():
            log.info("Cleared: %s", fault.text)
        for fault, finding in self.standing.items():
            if fault not in before:
                self.since[fault] = since or time.time()
            # Why a link is down may change while it stays down. A coil's particulars always change.
            if fault not in before or (part != "coil" and finding != before[fault]):
                level = logging.ERROR if fault.health is Health.FAILURE else logging.WARNING
                log.log(level, "Alarm %d: %s %s", fault.code, finding, fault.action)

    def report_if(self, present: bool, part: str, finding: Finding) -> None:
        if present:
            self.report(part, finding)
        else:
            self.report(part)

    def backdate(self, state: LineState, journal: Journal) -> None:
        """After a restart: an alarm stands since the coil or the switch that first raised it."""
        by_coil: dict[Fault, float] = {}
        for decision in filter(None, (coil.decision for coil in state.recent.coils)):
            by_coil = {f.fault: by_coil.get(f.fault, decision.request.time) for f in decision.findings}
        by_switch: dict[Fault, float] = {}
        past = LineState(state.line)
        for _, when, switch in journal.records(kind="switch"):
            past.note(switch)
            by_switch = {each.fault: by_switch.get(each.fault, when) for each in past.restrictions(None)}
        self.since |= by_coil | by_switch

    @property
    def health(self) -> Health:
        return max((fault.health for fault in self.standing), default=Health.GOOD)

    def listed(self) -> tuple[Alarm, ...]:
        """Most severe first."""
        faults = sorted(self.standing, key=lambda fault: -fault.health)
        return tuple(Alarm.of(self.standing[fault], clock.iso(self.since[fault])) for fault in faults)
