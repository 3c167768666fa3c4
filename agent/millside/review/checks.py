"""Whether a line's record is good enough to leave shadow mode, or to stay live."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from millside.bundle.manifest import read_manifest
from millside.bundle.store import ACTIVE, Store
from millside.core.account import Fate
from millside.core.line import Line
from millside.core.live import objections
from millside.core.state import RESETTABLE
from millside.core.trust import SHIFT_ALARMS
from millside.errors import MillsideError
from millside.review.figures import Review, figure
from millside.review.gain import Paired, bad_of, mean, root_mean_square

ENOUGH_RESULTS = 200
ONE_MISHAP_IN = 1000  # coils
SERVED_SHARE, COVERAGE = 0.95, 0.8


@dataclass(frozen=True)
class Criterion:
    name: str
    met: bool | None  # None if it could not be checked
    found: str


def criteria(review: Review) -> list[Criterion]:
    """Those that are not met come first."""
    checked = [*_predictions(review), *_outcomes(review), *_answers(review), *_set_up(review)]
    return sorted(checked, key=lambda criterion: (False, None, True).index(criterion.met))


def advice(line: Line, checked: list[Criterion]) -> str:
    if failed := sum(criterion.met is False for criterion in checked):
        what = "Stay in shadow" if line.mode == "shadow" else "The line is live, and needs a look"
        return f"{what}: {failed} of {len(checked)} checks {'is' if failed == 1 else 'are'} not met."
    if not all(criterion.met for criterion in checked):
        return "No verdict: the bundle that answered is missing or replaced. The other checks are met."
    if line.mode == "shadow":
        return "Every check is met: this record supports leaving shadow."
    return "Every check is met: the line may stay live."


def _predictions(review: Review) -> Iterator[Criterion]:
    line, subject, rows = review.line, review.subject, review.latest.rows
    errors, unit = review.errors.get(subject, np.empty(0)), line.predicted_unit
    scored, enough = int(np.isfinite(errors).sum()), f"At least {ENOUGH_RESULTS} coils have a result"
    judged = int(np.isfinite(bad_of(review.steered_by(subject).rows)).sum())
    if line.mode == "live" and scored < min(ENOUGH_RESULTS, judged):
        # The results are the agent's own setpoints, so only how the coils came out can judge it.
        yield Criterion(enough, judged >= ENOUGH_RESULTS, str(judged))
        return
    yield Criterion(enough, scored >= ENOUGH_RESULTS, str(scored))
    if (bias := mean(errors)) is None:
        name = f"The {subject} has been scored"
        yield Criterion(name, False, "no coil has both its prediction and a result")
        return
    for rival, others in review.errors.items():
        squares = Paired.of(errors**2, others**2)
        # On a live line, the few coils that the operators set themselves are no fair sample.
        if rival != subject and squares and len(squares.own) >= min(scored / 2, ENOUGH_RESULTS):
            name = f"The {subject} clearly beats {'the formula' if rival == 'formula' else rival}"
            own, other = map(figure, squares.rms)
            yield Criterion(name, squares.rms_cut().low > 0, f"RMSE {own} against {other} {unit}")
    limit = (line.max_bias or root_mean_square(errors) or 0) / 2
    name = f"Its bias is within {figure(limit)} {unit}"
    yield Criterion(name, abs(bias) <= limit, f"{figure(bias, limit, '+')} {unit}")
    stated = np.isfinite(errors + rows.half_width)
    if (share := mean(abs(errors[stated]) <= rows.half_width[stated])) is not None:
        name = f"Its 90% interval holds at least {COVERAGE:.0%} of results"
        yield Criterion(name, share >= COVERAGE, f"{share:.1%}")


def _outcomes(review: Review) -> Iterator[Criterion]:
    for source in ("model", "formula"):
        steered = review.steered_by(source)
        if bad := steered.bad:
            name = f"The {source} spoils no more coils than the plant's own setpoints"
            yield Criterion(
                name, bad.fall().high >= 0, f"{bad.own.mean():.1%} against {bad.usual.mean():.1%}"
            )
        elif (share := steered.bad_share) is not None:
            limit = review.line.watch.max_spoilt
            name = f"At most {limit:.0%} of coils come out bad on the {source}'s setpoint"
            yield Criterion(name, share <= limit, f"{share:.1%} of {len(steered.rows):,}")
    if misses := review.latest.misses:
        cut, name = misses.rms_cut(), "Millside's coils miss their target no more than the plant's own"
        yield Criterion(name, cut.high >= 0, f"a gain of {cut.value:.0%}")


def _answers(review: Review) -> Iterator[Criterion]:
    rows, recent, life_s = review.latest.rows, review.recent.rows, review.line.answer_life_s
    if (share := mean(rows.served[rows.wanted])) is not None:  # with no such coil, the results fall short
        name = f"The {review.subject} could answer {SERVED_SHARE:.0%} of coils"
        yield Criterion(name, share >= SERVED_SHARE, f"{share:.1%}")
    if np.isfinite(rows.latency_ms).any():
        slow_ms = float(np.nanquantile(rows.latency_ms, 0.99))
        name = f"99% of answers take under half of the PLC's {life_s:g} s"
        yield Criterion(name, slow_ms < 500 * life_s, f"{slow_ms:.1f} ms")
    allowed, fates = len(recent) // ONE_MISHAP_IN, review.recent.count("fate")
    counts = {
        "Coils that Millside missed": review.missed(recent.id[0] if len(recent) < len(review.rows) else 0)
    }
    if recent.live.any():
        counts["Answers that the PLC refused"] = fates[Fate.REFUSED]
        counts["Answers that never reached the PLC"] = fates[Fate.UNDELIVERED]
    for name, count in counts.items():
        yield Criterion(f"{name}: at most {allowed}", count <= allowed, str(count))


def _set_up(review: Review) -> Iterator[Criterion]:
    line = review.line
    mapped = line.plc.outputs is not None
    yield Criterion("The PLC's output tags are mapped", mapped, "plc.outputs" if mapped else "no plc.outputs")
    latches = [latch.key for latch in (*RESETTABLE, *SHIFT_ALARMS) if latch.key in review.standing]
    yield Criterion("No latch is closed, and no shift waits", not latches, ", ".join(latches) or "none")
    if gain := review.tested:
        name = "The last step test agrees with the line file"
        yield Criterion(name, not review.disputed, f"{gain.value:.2f} times the stated effect")
    card, name = None, "The line and its bundle may run live"
    with suppress(MillsideError, OSError):  # beside a copied journal, there may be no bundle
        path = Store(line).wanted(review.standing.get(ACTIVE))
        if path and (manifest := read_manifest(path)).id == review.bundle:
            card = manifest.card
    reasons = objections(line, card)
    if card or reasons or review.subject == "formula":
        yield Criterion(name, not reasons, "; ".join(reasons) or "no objection")
    else:
        yield Criterion(name, None, "the bundle that answered is missing or replaced")
