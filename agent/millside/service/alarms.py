"""The alarms that stand now. Each part of the agent reports its own, and only a change is logged."""

import logging
import time
from typing import Any

from millside.core.faults import Fault, Finding, Health
from millside.system import clock

log = logging.getLogger(__name__)


class Alarms:
    def __init__(self) -> None:
        self.by_part: dict[str, tuple[Finding, ...]] = {}
        self.standing: dict[Fault, Finding] = {}
        self.since: dict[Fault, float] = {}

    def report(self, part: str, *findings: Finding) -> None:
        """Replaces all that this part reported before."""
        if self.by_part.get(part, ()) == findings:
            return
        self.by_part[part] = findings
        before = self.standing
        self.standing = {f.fault: f for group in self.by_part.values() for f in group if f.fault.health}
        for fault in before.keys() - self.standing.keys():
            log.info("Cleared: %s", fault.text)
        for fault, finding in self.standing.items():
            if fault not in before:
                self.since[fault] = time.time()
            # Why a link is down may change while it stays down. A coil's particulars always change.
            if fault not in before or (part != "coil" and finding != before[fault]):
                level = logging.ERROR if fault.health is Health.FAILURE else logging.WARNING
                log.log(level, "Alarm %d: %s %s", fault.code, finding, fault.action)

    @property
    def health(self) -> Health:
        return max((fault.health for fault in self.standing), default=Health.GOOD)

    def listed(self) -> list[dict[str, Any]]:
        """Most severe first."""
        return [
            {
                "reason": fault.key,
                "code": fault.code,
                "health": fault.health.name.lower(),
                "text": fault.text,
                "detail": finding.detail,
                "action": fault.action,
                "since": clock.iso(self.since[fault]),
            }
            for fault, finding in sorted(self.standing.items(), key=lambda item: -item[0].health)
        ]
