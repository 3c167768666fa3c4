"""The page that `report` writes."""

from contextlib import suppress

import numpy as np

from millside.bundle.manifest import read_manifest
from millside.bundle.store import ACTIVE, Store
from millside.core.decide import unfit_for_live
from millside.core.faults import Fault
from millside.core.formatting import number_text
from millside.core.line import Line
from millside.core.records import Switch
from millside.errors import MillsideError
from millside.journal.database import Journal
from millside.journal.queries import last_simulated, last_step_test
from millside.laws.bending.steptest import StepTest
from millside.system import clock
from millside_compile.report import plots
from millside_compile.report.page import Html, banner, bullets, figures, page, section, table, tag
from millside_compile.report.review import PLANT, Criterion, Review
from millside_compile.scores import rmse, score

USUAL_COILS = 20_000
SHOWN_SWITCHES = 30


def running_page(line: Line, journal: Journal, since: float | None, until: float | None) -> tuple[str, str]:
    """The page, and its verdict."""
    earlier = journal.decision_ids(0, journal.last_id(), -1)[:-USUAL_COILS] if since is until is None else []
    review = Review(line, journal.entries(after=max(earlier, default=0), since=since, until=until))
    if not review.sources:
        raise MillsideError("the journal has no coil in that time")
    checks, test = review.checks(journal.switches()), last_step_test(line, journal)
    checks += _fit_for_live(line, journal, review.bundle)
    if test and test.gain:
        name = "The last step test found no reversed sign"
        checks.append(Criterion(name, test.gain.verdict != "reversed", f"gain {test.gain.value:.2f}"))
    verdict, ready = _verdict(line, checks), all(check.passed for check in checks)
    scope = f"{review.sources.total()} coils, {' to '.join(map(clock.local, review.span))}."
    scope += f" --since takes in the {len(earlier)} before them." if earlier else ""
    scope += f" Checks and scores are for bundle {review.bundle}." if review.bundle else ""
    rows = [(check.name, check.found, "yes" if check.passed else "NO") for check in checks]
    return page(
        f"Millside report: {line.line}{' (simulated)' * (review.first_id <= last_simulated(line, journal))}",
        tag("p", scope),
        banner(verdict, alarm=not ready),
        table(("Check", "Found", "Met"), rows),
        _scores(review) if review.errors else "",
        _trims(review, test) if line.mill else "",
        _alloying(review) if review.made else "",
        _answers(review),
        _switches(journal, review.span[0], until),
    ), verdict


def _fit_for_live(line: Line, journal: Journal, bundle: str) -> list[Criterion]:
    """Shadow runs bundles that live would refuse. Beside a copied journal, there may be no bundle."""
    with suppress(MillsideError, OSError):
        path = Store(line).wanted(journal.switches().get(ACTIVE))
        if path and (manifest := read_manifest(path)).id == bundle:
            unfit = unfit_for_live(line.model_copy(update={"mode": "live"}), manifest.card)
            return [
                Criterion(
                    "The bundle may run live", not unfit, unfit.detail if unfit else manifest.card.model
                )
            ]
    return []


def _verdict(line: Line, checks: list[Criterion]) -> str:
    failed = sum(not check.passed for check in checks)
    if failed:
        advice = "Stay in shadow" if line.mode == "shadow" else "The line is live, and needs a look"
        return f"{advice}: {failed} of {len(checks)} checks {'is' if failed == 1 else 'are'} not met."
    return "Every check is met" + (": this record supports leaving shadow." if line.mode == "shadow" else ".")


def _scores(review: Review) -> Html:
    line, truth, errors = review.line, review.scored["truth"], review.errors
    unit, best = line.predicted_unit and f", {line.predicted_unit}", next(iter(errors))
    rows = []
    for name, each in errors.items():
        scores = score(truth, truth + each)
        rows.append(
            [name, *(number_text(round(scores[key] or 0, 6)) for key in ("rmse", "bias", "hit5", "hit10"))]
        )
    when = (review.scored["time"] * 1000).astype("datetime64[ms]")
    size = max(line.watch.window, len(truth) // 100)
    blocks = {name: each[: len(each) // size * size].reshape(-1, size) for name, each in errors.items()}
    label, measured = f"predicted - measured{unit}", "crown error" if line.mill else line.target
    drawn = {
        f"The {best} against the results": plots.agreement(truth, truth + errors[best], measured + unit),
        "Errors": plots.histogram(errors, label),
        "Error over time": plots.over_time(when, {best: errors[best]}, label, "UTC"),
    }
    if len(truth) >= 2 * size:
        rolling = {name: np.sqrt(np.mean(block**2, axis=1)) for name, block in blocks.items()}
        drawn["RMSE over time"] = plots.lines(rolling, f"RMSE{unit}", f"blocks of {size} coils")
    legend = (
        "The error at Level 2's preset counts, so applied trims are taken out. “nothing” expects none."
        if line.mill
        else "Only good coils that ran on the plant's own setpoint count. “nothing” is their mean."
    )
    header = ("Source", f"RMSE{unit}", f"Bias{unit}", "Within 5, %", "Within 10, %")
    return section(
        f"Predictions on {len(truth)} coils", table(header, rows), tag("p", legend), figures(drawn)
    )


def _trims(review: Review, test: StepTest | None) -> Html:
    known = np.isfinite(review.all["truth"])
    truth, effect, applied = (review.all[name][known] for name in ("truth", "effect", "applied"))
    facts = []
    for bars, wording in (
        (
            applied == 0,
            "{} bars ran at the preset with an RMS error of {:.2f} µm. With trims: {:.2f} µm.",
        ),
        (applied == 1, "{0} bars ran on the setpoint with {2:.2f} µm. At the preset: {1:.2f} µm."),
    ):
        if bars.any():
            facts.append(wording.format(bars.sum(), rmse(truth[bars]), rmse((truth + effect)[bars])))
    facts += ["The second figure is an estimate: it takes the line file's gains as true."] * bool(facts)
    untested = (
        "No step test has checked the gains. Run one (millside steptest start) as soon as the line is live."
    )
    facts.append(f"Step test of {clock.local(test.started)}: {test.conclusion()}" if test else untested)
    rows = [(rule, str(count)) for rule, count in review.bindings.most_common()]
    return section("Trims", bullets(facts), table(("The limit or rule that decided the size", "Bars"), rows))


def _alloying(review: Review) -> Html:
    rows = [
        (f"the {whose}'s", str(coils), str(review.spoilt[whose]), f"{100 * review.spoilt[whose] / coils:.2f}")
        for whose in (PLANT, "model", "formula")
        if (coils := review.made[whose])
    ]
    caution = (
        "When the model cannot answer, a live line gets the formula's setpoint. Shadow cannot show how that "
        "alloys, and it may do worse than the operators: have them accept each until it has a record here."
    )
    return section("Alloying", table(("Setpoint", "Coils", "Bad", "%"), rows), tag("p", caution))


def _answers(review: Review) -> Html:
    coils = review.sources.total()
    sources = [
        (f"{by}, {mode}", str(n), f"{100 * n / coils:.1f}") for (mode, by), n in review.sources.most_common()
    ]
    reasons = [
        f"{count} × {fault.text} Latest: {review.examples[key]}. What to do: {fault.action}"
        for key, count in review.reasons.most_common()
        if (fault := Fault.named(key)) not in (Fault.OK, Fault.SHADOW)
    ]
    return section(
        "Who answered, and why not the model", table(("Source", "Coils", "%"), sources), bullets(reasons)
    )


def _switches(journal: Journal, since: float, until: float | None) -> Html:
    told = [
        f"{clock.local(time)}: {switch.name} {'on' if switch.on else 'off'}, by {switch.who}. {switch.why}"
        for _, time, switch in journal.records(kind="switch")
        if isinstance(switch, Switch) and since <= time and (until is None or time < until)
    ]
    shown = told[-SHOWN_SWITCHES:][::-1] or ["None."]
    more = [f"And {len(told) - SHOWN_SWITCHES} earlier ones."] * (len(told) > SHOWN_SWITCHES)
    return section("Switches and latches", bullets(shown + more))
