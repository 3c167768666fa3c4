"""What a stretch of the journal says about a line, and whether that is enough to leave shadow mode."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from millside.core.faults import Fault
from millside.core.formatting import number_text
from millside.core.line import Line
from millside.core.records import Switch
from millside.core.scores import score
from millside.core.state import LATCHES
from millside.journal.database import Entry
from millside.journal.queries import as_coil, settled
from millside_compile.features.inputs import Floats
from millside_compile.scores import clearly_better, rmse

ENOUGH_RESULTS = 200
MODEL_SHARE, COVERAGE = 0.95, 0.8
PLANT = "plant"
# Coils that are meant to get no recommendation do not count against the model.
NOT_FOR_US = {Fault.NOT_APPLICABLE.key, Fault.TOO_SLOW.key}
BY_CHOICE = {Fault.OK.key, Fault.SHADOW.key, Fault.FALLBACK_ON.key, Fault.STEP_TEST.key, Fault.TRIMS_HARM.key}
FIELDS = (
    "time",
    "truth",
    "model",
    "formula",
    "covered",
    "effect",
    "applied",
    "latency_ms",
    "wanted",
    "served",
)


@dataclass(frozen=True)
class Criterion:
    name: str
    passed: bool
    found: str


class Review:
    """Counts cover every coil. Scores cover those of the latest bundle, since it is the one to decide on."""

    def __init__(self, line: Line, entries: Iterable[Entry]) -> None:
        self.line, self.bundle = line, ""
        self.sources, self.reasons, self.bindings = Counter[tuple[str, str]](), Counter[str](), Counter[str]()
        self.harmless = BY_CHOICE | ({Fault.NO_MODEL.key} if line.bundle is None else set())
        self.examples: dict[str, str] = {}
        rows: dict[str, list[tuple[float | None, ...]]] = defaultdict(list)
        self.span, self.first_id = (math.inf, -math.inf), math.inf
        self.made, self.spoilt = Counter[str](), Counter[str]()  # a heater's coils, by whose setpoint ran
        for entry, _ in settled(entries):
            self._count(entry)
            self.bundle = entry.decision.bundle or self.bundle
            rows[self.bundle].append(self._row(entry))
        table = np.array(rows[self.bundle], dtype=float).reshape(-1, len(FIELDS))
        self.all: dict[str, Floats] = dict(zip(FIELDS, table.T, strict=True))
        # Sources are compared on the same coils: those that have a result and every source's prediction.
        self.rivals = [name for name in ("model", "formula") if np.isfinite(self.all[name]).any()]
        known = np.isfinite([self.all[name] for name in ("truth", *self.rivals)]).all(axis=0)
        self.scored = {name: column[known] for name, column in self.all.items()}
        truth = self.scored["truth"]
        self.errors = {name: self.scored[name] for name in self.rivals if len(truth)}
        if len(truth):
            self.errors["nothing"] = (0 if line.mill else truth.mean()) - truth

    @property
    def subject(self) -> str:
        return "model" if self.line.bundle or self.bundle else "formula"

    def _count(self, entry: Entry) -> None:
        decision = entry.decision
        self.span = min(self.span[0], decision.request.time), max(self.span[1], decision.request.time)
        self.sources[decision.mode, decision.source] += 1
        for finding in decision.findings:
            self.reasons[finding.reason] += 1
            self.examples[finding.reason] = f"{decision.request.coil_id} {finding.detail}".strip()
        if decision.trim:
            self.bindings[decision.trim.binding] += 1
        self.first_id = min(self.first_id, entry.id)
        if decision.bundle not in (None, self.bundle):
            del self.made["model"], self.spoilt["model"]
        result = self.line.plc.result
        if self.line.heater and result and result.good and entry.outcome and decision.source != "none":
            whose = decision.source if entry.applied else PLANT
            self.made[whose] += 1
            self.spoilt[whose] += not entry.outcome.good

    def _row(self, entry: Entry) -> tuple[float | None, ...]:
        decision, outcome, interval = entry.decision, entry.outcome, entry.decision.interval
        truth = model = formula = covered = None
        if outcome and not decision.step:
            result = score(self.line, as_coil(self.line, entry))
            truth, model, formula = result.truth, result.model, result.formula
        if interval and model is not None:
            covered = abs(model) <= (interval[1] - interval[0]) / 2
        reasons = {finding.reason for finding in decision.findings}
        effect = decision.trim.effect if decision.trim else 0
        latency = entry.delivery.latency_ms if entry.delivery else None
        answers = (
            entry.applied,
            latency,
            not reasons & NOT_FOR_US,
            decision.source != "none" and reasons <= self.harmless,
        )
        return decision.request.time, truth, model, formula, covered, effect, *answers

    def checks(self, switches: dict[str, Switch]) -> list[Criterion]:
        results, wanted = len(self.scored["truth"]), self.all["wanted"] > 0
        # A live heater reports the agent's own setpoint back, so only how its coils alloyed can judge it.
        by_alloying = self.line.mode == "live" and results < min(ENOUGH_RESULTS, self.made[self.subject])
        results = self.made[self.subject] if by_alloying else results
        how_many = f"{results}" if self.line.plc.result else "none: the line file maps no plc.result"
        share = float(self.all["served"][wanted].mean()) if wanted.any() else 0.0
        latches = [latch.key for latch in LATCHES if latch.key in switches]
        subject, outputs = self.subject, self.line.plc.outputs is not None
        checks = [
            Criterion(f"At least {ENOUGH_RESULTS} coils have a result", results >= ENOUGH_RESULTS, how_many),
            Criterion(
                f"The {subject} could answer {MODEL_SHARE:.0%} of coils", share >= MODEL_SHARE, f"{share:.1%}"
            ),
            *([] if by_alloying else self._accuracy()),
            *(self._alloying(source) for source in ("model", "formula") if self.made[source]),
            Criterion(
                "The PLC's output tags are mapped", outputs, "plc.outputs" if outputs else "no plc.outputs"
            ),
            Criterion("No latch is closed", not latches, ", ".join(latches) or "none"),
        ]
        if len(latencies := self.all["latency_ms"][np.isfinite(self.all["latency_ms"])]):
            slow_ms, life_s = float(np.quantile(latencies, 0.99)), self.line.answer_life_s
            name = f"99% of answers take under half of the PLC's {life_s:g} s"
            checks.append(Criterion(name, slow_ms < 500 * life_s, f"{slow_ms:.1f} ms"))
        return checks

    def _alloying(self, source: str) -> Criterion:
        coils, share = self.made[source], self.spoilt[source] / self.made[source]
        if (others := self.made[PLANT]) < ENOUGH_RESULTS:
            limit = self.line.watch.max_spoilt
            name = f"At most {limit:.0%} of coils come out bad on the {source}'s setpoint"
            return Criterion(name, share <= limit, f"{share:.1%} of {coils}")
        usual = self.spoilt[PLANT] / others
        pooled = (self.spoilt[source] + self.spoilt[PLANT]) / (coils + others)
        chance = 2 * math.sqrt(pooled * (1 - pooled) * (1 / coils + 1 / others))
        name = f"The {source} spoils no more coils than the plant's own setpoints"
        return Criterion(name, share <= usual + chance, f"{share:.1%} against {usual:.1%}")

    def _accuracy(self) -> list[Criterion]:
        if (errors := self.errors.get(subject := self.subject)) is None:
            return [
                Criterion(
                    f"The {subject} has been scored", False, "no coil has both its prediction and a result"
                )
            ]
        checks, unit = [], self.line.predicted_unit
        for rival, name in (("formula", "the formula"), ("nothing", "doing nothing")):
            if rival != subject and (others := self.errors.get(rival)) is not None:
                found = f"RMSE {number_text(rmse(errors))} against {number_text(rmse(others))} {unit}"
                checks.append(
                    Criterion(f"The {subject} clearly beats {name}", clearly_better(errors, others), found)
                )
        bias, limit = float(errors.mean()), (self.line.max_bias or rmse(errors)) / 2
        checks.append(
            Criterion(f"Its bias is within {limit:.3g} {unit}", abs(bias) <= limit, f"{bias:+.2g} {unit}")
        )
        if len(covered := self.scored["covered"][np.isfinite(self.scored["covered"])]):
            name = f"Its 90% interval holds at least {COVERAGE:.0%} of results"
            checks.append(Criterion(name, bool(covered.mean() >= COVERAGE), f"{covered.mean():.1%}"))
        return checks
