"""Decides recorded requests again, with today's line file and the same or another bundle."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from millside.bundle.runtime import Bundle
from millside.bundle.store import Store
from millside.core.decide import NO_MODEL, decide_with, open_case
from millside.core.faults import Fault
from millside.core.fit import check_fit
from millside.core.inputs import Inputs
from millside.core.line import Line
from millside.core.records import Decision
from millside.errors import MillsideError
from millside.journal.database import Entry

# What befell the worker is part of the record, and not something to work out again.
ABSENCES = (Fault.NO_MODEL, Fault.MODEL_MISSING, Fault.MODEL_STARTING, Fault.MODEL_SLOW, Fault.MODEL_CRASHED)
# These were passed on the model of the day. They must not hide what a candidate would have said.
VERDICTS = (Fault.FALLBACK_LATCHED, Fault.MODEL_DRIFT)


class Replayer:
    def __init__(self, line: Line, candidate: Path | None) -> None:
        self.lines = {mode: line.model_copy(update={"mode": mode}) for mode in ("shadow", "live")}
        self.line = line
        self.candidate = candidate and Store(line).load(candidate)
        self.bundles: dict[str, Bundle | None] = {}
        if self.candidate:
            check_fit(line, self.candidate.card)

    def replay(self, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Decision | None]]:
        """None where the bundle that made the decision is no longer here."""
        for entry in entries:
            old = entry.decision
            if old.reason.fault is not Fault.AGENT_ERROR:
                yield entry, self._again(old)

    def _again(self, old: Decision) -> Decision | None:
        line = self.lines[old.mode]
        absence = None if self.candidate else next((f for f in old.findings if f.fault in ABSENCES), None)
        bundle = self.candidate or (self._recorded(old.bundle) if old.bundle else None)
        if old.bundle and not bundle:
            return None
        card = bundle.card if bundle else absence or NO_MODEL
        kept = [
            each for each in old.situation.restrictions if not (self.candidate and each.fault in VERDICTS)
        ]
        situation = replace(old.situation, restrictions=kept)
        case = open_case(line, card, old.request, Inputs.of(old.request), situation)
        if absence:
            case.row = absence
        return decide_with(case, lambda row: float(bundle.predict([row])[0]) if bundle else math.nan)

    def _recorded(self, bundle_id: str) -> Bundle | None:
        if bundle_id not in self.bundles:
            self.bundles[bundle_id] = None
            for path in filter(None, (Store(self.line).folder / bundle_id, self.line.bundle)):
                with suppress(MillsideError):
                    if (bundle := Store(self.line).load(path)).id == bundle_id:
                        self.bundles[bundle_id] = bundle
        return self.bundles[bundle_id]


def differs(old: Decision, new: Decision) -> bool:
    if (old.source, old.reason.reason) != (new.source, new.reason.reason):
        return True
    if old.outputs != new.outputs:
        return True
    if isinstance(old.setpoint, float) and isinstance(new.setpoint, float):
        return not math.isclose(old.setpoint, new.setpoint, rel_tol=1e-6)  # another CPU may round otherwise
    return old.setpoint != new.setpoint
