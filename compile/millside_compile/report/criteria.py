"""Whether a line's record is good enough to leave shadow mode, or to stay live."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from millside.bundle.manifest import read_manifest
from millside.bundle.store import ACTIVE, Store
from millside.core.account import Fate
from millside.core.formatting import number_text
from millside.core.line import Line
from millside.core.live import objections
from millside.core.records import Switch
from millside.core.state import RESETTABLE
from millside.core.trust import SHIFT_ALARMS
from millside.errors import MillsideError
from millside_compile.report.review import PLANT, Review
from millside_compile.scores import clearly_better, rmse

ENOUGH_RESULTS = 200
ONE_MISHAP_IN = 1000  # coils
SERVED_SHARE, COVERAGE = 0.95, 0.8


@dataclass(frozen=True)
class Criterion:
    name: str
    met: bool
    found: str


def criteria(review: Review, switches: dict[str, Switch]) -> list[Criterion]:
    return [
        *_predictions(review),
        *_bad_coils(review),
        *_answers(review),
        *_deliveries(review),
        *_set_up(review, switches),
    ]


def verdict(line: Line, checked: list[Criterion]) -> str:
    failed = sum(not criterion.met for criterion in checked)
    if failed:
        advice = "Stay in shadow" if line.mode == "shadow" else "The line is live, and needs a look"
        return f"{advice}: {failed} of {len(checked)} checks {'is' if failed == 1 else 'are'} not met."
    if line.mode == "shadow":
        return "Every check is met: this record supports leaving shadow."
    return "Every check is met: the line may stay live."


def _predictions(review: Review) -> Iterator[Criterion]:
    line, subject, enough = review.line, review.subject, f"At least {ENOUGH_RESULTS} coils have a result"
    scored, judged = len(review.scored), review.results[subject].judged
    if line.mode == "live" and scored < min(ENOUGH_RESULTS, judged):
        # The results are the agent's own setpoints, so only how the coils came out can judge it.
        yield Criterion(enough, judged >= ENOUGH_RESULTS, str(judged))
        return
    yield Criterion(
        enough, scored >= ENOUGH_RESULTS, str(scored) if scored or line.results else "the line maps no result"
    )
    if (errors := review.errors.get(subject)) is None:
        yield Criterion(
            f"The {subject} has been scored", False, "no coil has both its prediction and a result"
        )
        return
    unit = line.predicted_unit
    for rival, name in (("formula", "the formula"), ("nothing", "doing nothing")):
        if rival != subject and (others := review.errors.get(rival)) is not None:
            found = f"RMSE {number_text(rmse(errors))} against {number_text(rmse(others))} {unit}"
            yield Criterion(f"The {subject} clearly beats {name}", clearly_better(errors, others), found)
    bias, limit = float(errors.mean()), (line.max_bias or rmse(errors)) / 2
    yield Criterion(f"Its bias is within {limit:.3g} {unit}", abs(bias) <= limit, f"{bias:+.2g} {unit}")
    if covered := [coil.covered for coil in review.scored if coil.covered is not None]:
        share = sum(covered) / len(covered)
        yield Criterion(
            f"Its 90% interval holds at least {COVERAGE:.0%} of results", share >= COVERAGE, f"{share:.1%}"
        )


def _bad_coils(review: Review) -> Iterator[Criterion]:
    plant = review.results[PLANT]
    for source in ("model", "formula"):
        own = review.results[source]
        if not own.judged:
            continue
        share = own.spoilt / own.judged
        if plant.judged < ENOUGH_RESULTS:
            limit = review.line.watch.max_spoilt
            name = f"At most {limit:.0%} of coils come out bad on the {source}'s setpoint"
            yield Criterion(name, share <= limit, f"{share:.1%} of {own.judged}")
            continue
        usual = plant.spoilt / plant.judged
        pooled = (own.spoilt + plant.spoilt) / (own.judged + plant.judged)
        chance = 2 * math.sqrt(pooled * (1 - pooled) * (1 / own.judged + 1 / plant.judged))
        name = f"The {source} spoils no more coils than the plant's own setpoints"
        yield Criterion(name, share <= usual + chance, f"{share:.1%} against {usual:.1%}")


def _answers(review: Review) -> Iterator[Criterion]:
    served = [coil.served for coil in review.coils if coil.wanted]
    share = sum(served) / max(len(served), 1)
    name = f"The {review.subject} could answer {SERVED_SHARE:.0%} of coils"
    yield Criterion(name, share >= SERVED_SHARE, f"{share:.1%}")
    if latencies := [coil.latency_ms for coil in review.coils if coil.latency_ms is not None]:
        slow_ms, life_s = float(np.quantile(latencies, 0.99)), review.line.answer_life_s
        name = f"99% of answers take under half of the PLC's {life_s:g} s"
        yield Criterion(name, slow_ms < 500 * life_s, f"{slow_ms:.1f} ms")


def _deliveries(review: Review) -> Iterator[Criterion]:
    allowed = review.sources.total() // ONE_MISHAP_IN
    counts = {"Coils that Millside missed": review.missed + review.unknown_gaps}  # a gap is at least one
    if any(mode == "live" for mode, _ in review.sources):
        counts["Answers that the PLC refused"] = review.fates[Fate.REFUSED]
        counts["Answers that never reached the PLC"] = review.fates[Fate.UNDELIVERED]
    for name, count in counts.items():
        yield Criterion(f"{name}: at most {allowed}", count <= allowed, str(count))


def _set_up(review: Review, switches: dict[str, Switch]) -> Iterator[Criterion]:
    line = review.line
    mapped = line.plc.outputs is not None
    yield Criterion("The PLC's output tags are mapped", mapped, "plc.outputs" if mapped else "no plc.outputs")
    latches = [latch.key for latch in (*RESETTABLE, *SHIFT_ALARMS) if latch.key in switches]
    yield Criterion("No latch is closed, and no shift waits", not latches, ", ".join(latches) or "none")
    card = None
    with suppress(MillsideError, OSError):  # beside a copied journal, there may be no bundle
        path = Store(line).wanted(switches.get(ACTIVE))
        if path and (manifest := read_manifest(path)).id == review.bundle:
            card = manifest.card
    reasons = objections(line, card)
    yield Criterion("The line and its bundle may run live", not reasons, "; ".join(reasons) or "no objection")
