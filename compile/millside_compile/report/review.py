"""What a stretch of the journal says about a line."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from millside.core.account import Fate
from millside.core.coil import Coil
from millside.core.decide import ONLY_ALARMS
from millside.core.faults import Fault
from millside.core.line import Line
from millside.core.records import Gap
from millside.core.scores import Score, rms, score
from millside.journal.database import Entry
from millside_compile.features.inputs import Floats

PLANT = "plant"
# Coils that are meant to get no recommendation do not count against the model.
NOT_FOR_US = {Fault.NOT_APPLICABLE.key, Fault.TOO_SLOW.key}
BY_CHOICE = {Fault.OK.key, Fault.SHADOW.key, Fault.FALLBACK_ON.key, Fault.STEP_TEST.key, Fault.TRIMS_HARM.key}
BY_CHOICE |= {fault.key for fault in ONLY_ALARMS}


@dataclass(slots=True)
class Reviewed:
    """One coil."""

    time: float
    wanted: bool  # it is of a kind that gets a recommendation
    served: bool  # no fault kept the first source from answering
    applied: bool
    latency_ms: float | None
    trim_effect: float  # of its trim, whether that was applied or not
    score: Score
    unscored: str = ""  # why it has no score
    covered: bool | None = None  # whether the interval held its result


@dataclass
class Results:
    """How the coils came out on one kind of setpoint."""

    judged: int = 0  # as good or bad
    spoilt: int = 0
    misses: list[float] = field(default_factory=list)  # each one's distance from its target

    @property
    def coils(self) -> int:
        return max(self.judged, len(self.misses))

    @property
    def rms_miss(self) -> float | None:
        return rms(self.misses) if self.misses else None


class Review:
    """Counts cover every coil. Scores cover those of the latest bundle, since it is the one to decide on."""

    def __init__(self, line: Line, coils: Iterable[tuple[Entry, Coil, bool]], gaps: Iterable[Gap]) -> None:
        self.line, self.bundle = line, ""
        missed = [gap.requests for gap in gaps]
        self.missed, self.unknown_gaps = sum(filter(None, missed)), missed.count(None)
        self.first_id, self.span = math.inf, (math.inf, -math.inf)
        self.sources = Counter[tuple[str, str]]()  # by mode and source
        self.fates = Counter[Fate]()
        self.reasons, self.examples = Counter[str](), dict[str, str]()
        self.bindings = Counter[str]()  # what decided each trim's size
        self.results = {whose: Results() for whose in (PLANT, "model", "formula")}
        by_bundle: dict[str, list[Reviewed]] = {}
        for entry, coil, _ in coils:
            if entry.decision.bundle not in (None, self.bundle):
                self.bundle, self.results["model"] = entry.decision.bundle or "", Results()
            self._count(entry)
            self._count_result(entry, coil)
            by_bundle.setdefault(self.bundle, []).append(self._reviewed(entry, coil))
        self.coils = by_bundle.get(self.bundle, [])
        self._compare_sources()

    @property
    def subject(self) -> str:
        return "model" if self.line.bundle or self.bundle else "formula"

    def _count(self, entry: Entry) -> None:
        decision, time = entry.decision, entry.decision.request.time
        self.first_id = min(self.first_id, entry.id)
        self.span = min(self.span[0], time), max(self.span[1], time)
        self.sources[decision.mode, decision.source] += 1
        self.fates[entry.fate] += 1
        for finding in decision.findings:
            self.reasons[finding.reason] += 1
            self.examples[finding.reason] = f"{decision.request.coil_id} {finding.detail}".strip()
        if decision.trim:
            self.bindings[decision.trim.binding] += 1

    def _count_result(self, entry: Entry, coil: Coil) -> None:
        law, decision, outcome = self.line.law, entry.decision, entry.outcome
        if outcome is None or not coil.trusted or coil.doubt or decision.source == "none" or decision.step:
            return
        results = self.results[decision.source if entry.applied else PLANT]
        if law.quality and outcome.quality is not None:
            results.misses.append(outcome.quality - law.quality.target)
        if (law.quality or law.judged_by_good) and (outcome.good, outcome.quality) != (None, None):
            results.judged += 1
            if law.spoilt(outcome):
                results.spoilt += 1
        if law.aim_input and coil.right_value is not None:
            results.misses.append(coil.right_value + coil.trim_effect)

    def _reviewed(self, entry: Entry, coil: Coil) -> Reviewed:
        decision = entry.decision
        reasons = {finding.reason for finding in decision.findings}
        harmless = BY_CHOICE if self.line.bundle else BY_CHOICE | {Fault.NO_MODEL.key}
        reviewed = Reviewed(
            decision.request.time,
            wanted=not reasons & NOT_FOR_US,
            served=decision.source != "none" and reasons <= harmless,
            applied=entry.applied,
            latency_ms=entry.delivery.latency_ms if entry.delivery else None,
            trim_effect=decision.trim.effect if decision.trim else 0.0,
            score=Score(),
        )
        if entry.outcome is None:
            reviewed.unscored = "have no result"
        elif coil.doubt:
            reviewed.unscored = f"have a result that is not believed, as {coil.doubt}"
        elif decision.step:
            reviewed.unscored = "were part of a step test"
        elif coil.right_value is None and self.line.law.quality:
            reviewed.unscored = "have no measured quality, or no record of the setpoint that was used"
        elif coil.right_value is None and entry.applied and self.line.law.judged_by_good:
            reviewed.unscored = "only report Millside's own setpoint back"
        elif coil.right_value is None:
            reviewed.unscored = "came out bad, or have no believable result"
        else:
            reviewed.score = score(self.line, coil)
        if decision.interval and reviewed.score.model is not None:
            low, high = decision.interval
            reviewed.covered = abs(reviewed.score.model) <= (high - low) / 2
        return reviewed

    def _compare_sources(self) -> None:
        """On the same coils: those that have a result and every source's prediction."""
        self.left_out = Counter(coil.unscored for coil in self.coils if coil.unscored)
        self.left_out["were answered under an earlier bundle"] = self.sources.total() - len(self.coils)
        self.scored = [coil for coil in self.coils if not coil.unscored]
        sources = [name for name in ("model", "formula") if np.isfinite(self._scores(name)).any()]
        for source in sources:
            answered = [coil for coil in self.scored if getattr(coil.score, source) is not None]
            self.left_out[f"got no prediction from the {source}"] = len(self.scored) - len(answered)
            self.scored = answered
        self.left_out = +self.left_out  # drops the reasons that hold for no coil
        self.truth = self._scores("truth")
        self.errors: dict[str, Floats] = {}
        if self.scored:
            self.errors = {source: self._scores(source) for source in sources}
            # With nothing, a line expects no error if it has an aim, and else the mean.
            self.errors["nothing"] = (0 if self.line.law.aim_input else self.truth.mean()) - self.truth

    def _scores(self, name: str) -> Floats:
        return np.array([getattr(coil.score, name) for coil in self.scored], dtype=float)
