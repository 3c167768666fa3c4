"""Decides recorded requests again, with today's line file and the same or another bundle."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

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


def decided_again(
    line: Line, journal: Journal, entries: Iterable[Entry], candidate: Bundle | None
) -> Iterator[tuple[Entry, Decision | None]]:
    """By the candidate, or else by each coil's own bundle. None where that is no longer here."""
    entries = (entry for entry in entries if entry.decision.reason.fault is not Fault.AGENT_ERROR)
    if candidate:
        check_fit(line, candidate.card)
        model = LocalModel(line, candidate.card, candidate.predict_one, candidate.id)
        return decided_by(model, line, journal, entries)
    find = cache(partial(_find_bundle, Store(line)))
    return ((entry, _as_it_was(line, entry.decision, find(entry.decision.bundle))) for entry in entries)


def _find_bundle(store: Store, bundle_id: str | None) -> Bundle | None:
    places = [store.folder / bundle_id, store.line.bundle] if bundle_id else []
    for path in filter(None, places):
        with suppress(MillsideError):
            if (bundle := store.load(path)).id == bundle_id:
                return bundle
    return None


def _as_it_was(line: Line, old: Decision, bundle: Bundle | None) -> Decision | None:
    """Like all that a decision takes from earlier coils, the correction is part of its record."""
    absence = next((finding for finding in old.findings if finding.fault in ABSENCES), None)
    if bundle is None:
        why = absence or NO_MODEL
        return None if old.bundle else decide(_case(line, old, why, ()), why)
    case = _case(line, old, bundle.card, ())
    if absence:
        return decide(case, absence)
    if isinstance(case.row, Finding):
        return decide(case, case.row)
    return decide(case, bundle.predict_one(case.row), old.correction)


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
    if (old.source, old.reason.reason, old.outputs) != (new.source, new.reason.reason, new.outputs):
        return True
    if isinstance(old.setpoint, float) and isinstance(new.setpoint, float):
        return not math.isclose(old.setpoint, new.setpoint, rel_tol=1e-6)  # another CPU may round otherwise
    return old.setpoint != new.setpoint
