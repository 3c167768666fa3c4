"""Decides recorded requests again, with today's line file and the same or another bundle."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from millside.bundle.runtime import Bundle
from millside.bundle.store import Store
from millside.core.decide import NO_MODEL, Case, decide, open_case
from millside.core.faults import Fault, Finding
from millside.core.fit import check_fit
from millside.core.inputs import Inputs
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.recent_coils import KEPT
from millside.core.records import Decision
from millside.core.state import LineState
from millside.correction.model import LocalModel
from millside.errors import MillsideError
from millside.journal.database import Entry, Journal

# Why the model gave no answer is taken from the record, and is not worked out again.
ABSENCES = (Fault.NO_MODEL, Fault.MODEL_MISSING, Fault.MODEL_STARTING, Fault.MODEL_SLOW, Fault.MODEL_CRASHED)
# These latches were about the old model. They must not hide what a candidate would have said.
VERDICTS = (Fault.FALLBACK_LATCHED, Fault.MODEL_DRIFT, Fault.SETPOINTS_HARM, Fault.MODEL_NEEDS_RESULTS)


class Replayer:
    def __init__(self, line: Line, candidate: Path | None) -> None:
        self.line = line
        self.candidate = Store(line).load(candidate) if candidate else None
        self.bundles: dict[str, Bundle | None] = {}
        if self.candidate:
            check_fit(line, self.candidate.card)

    def replay(self, journal: Journal, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Decision | None]]:
        """None where the bundle that made the decision is no longer here."""
        entries = (entry for entry in entries if entry.decision.reason.fault is not Fault.AGENT_ERROR)
        if bundle := self.candidate:
            model = LocalModel(self.line, bundle.card, bundle.predict_one, bundle.id)
            return decided_by(model, self.line, journal, entries)
        return ((entry, self._as_it_was(entry.decision)) for entry in entries)

    def _as_it_was(self, old: Decision) -> Decision | None:
        """Like all that a decision takes from earlier coils, the correction is part of its record."""
        absence = next((finding for finding in old.findings if finding.fault in ABSENCES), None)
        bundle = self._recorded(old.bundle) if old.bundle else None
        if old.bundle and not bundle:
            return None
        case = _case(self.line, old, bundle.card if bundle else absence or NO_MODEL, ())
        if absence or bundle is None:
            return decide(case, absence or NO_MODEL)
        if isinstance(case.row, Finding):
            return decide(case, case.row)
        return decide(case, bundle.predict_one(case.row), old.correction)

    def _recorded(self, bundle_id: str) -> Bundle | None:
        if bundle_id not in self.bundles:
            self.bundles[bundle_id] = None
            for path in filter(None, (Store(self.line).folder / bundle_id, self.line.bundle)):
                with suppress(MillsideError):
                    if (bundle := Store(self.line).load(path)).id == bundle_id:
                        self.bundles[bundle_id] = bundle
        return self.bundles[bundle_id]


def decided_by(
    model: LocalModel, line: Line, journal: Journal, entries: Iterable[Entry]
) -> Iterator[tuple[Entry, Decision]]:
    """A candidate gets a correction of its own, from the results that had come in before each request."""
    state, records, card = LineState(line), None, model.table.card
    authority = state.trust.authority(card, journal.switches())
    for entry in entries:
        if records is None:
            earlier = list(journal.entries(before=entry.id, newest_first=True, limit=2 * KEPT))
            records = journal.records(after=(earlier[-1] if earlier else entry).id - 1)
        for number, _, record in records:
            if number == entry.id:
                break
            state.note(record)
        state.recent.pass_the_gate()
        case = _case(line, entry.decision, card, VERDICTS)
        case.situation.authority = authority
        new = model.decide(case, state.recent.learned_from())
        state.note(entry.decision)
        yield entry, new


def _case(line: Line, old: Decision, card: Card | Finding, lifted: tuple[Fault, ...]) -> Case:
    restrictions = [rule for rule in old.situation.restrictions if rule.fault not in lifted]
    situation = replace(old.situation, restrictions=restrictions)
    line = line if line.mode == old.mode else line.model_copy(update={"mode": old.mode})
    return open_case(line, card, old.request, Inputs.of(old.request), situation)


def differs(old: Decision, new: Decision) -> bool:
    if (old.source, old.reason.reason) != (new.source, new.reason.reason):
        return True
    if old.outputs != new.outputs:
        return True
    if isinstance(old.setpoint, float) and isinstance(new.setpoint, float):
        return not math.isclose(old.setpoint, new.setpoint, rel_tol=1e-6)  # another CPU may round otherwise
    return old.setpoint != new.setpoint
