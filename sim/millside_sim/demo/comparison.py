"""The demo's own bundles in closed loop, against each plant's practice. It runs as a process of its own."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from millside.frontend.web import drawing
from millside.frontend.web.rendering import environment
from millside.linefile import load_line
from millside_sim.closed_loop import trial
from millside_sim.plants.cgl.alloying import GOOD_IRON, IDEAL_IRON
from millside_sim.plants.plant import ORDINARY, Variant

COILS = 1000
SEED = 2  # the history is seed 0, and the PLCs' coils seed 1
EVENTS = Variant(drift=8, drift_after=150, drift_over=150, frozen_after=700)
VARIANTS = {"cgl": EVENTS, "hsm": ORDINARY}
CHECKED_AFTER = 30  # coils from an alarm until the simulated engineer has checked the gauge
MEASURES = {"hsm": "crown error", "cgl": "distance of the coating's iron from its target"}
BASELINES = {"hsm": "Level 2 alone", "cgl": "operators"}
BAR = 30


def main() -> None:
    comparisons = {}
    for kind, variant in VARIANTS.items():
        line = load_line(Path(f"{kind}.yaml"))
        assert line.bundle
        comparisons[kind] = trial.compare(
            kind, line, trial.from_bundle(line.bundle, line), COILS, SEED, variant, CHECKED_AFTER
        )
    figures = {kind: comparison.figures for kind, comparison in comparisons.items()}
    page = environment(Path(__file__).parent).get_template("comparison.html")
    plots = _plots(comparisons["cgl"], comparisons["hsm"])
    Path("comparison.html").write_text(page.render(plots=plots, events=EVENTS, **figures), "utf-8")
    Path("comparison.json").write_text(json.dumps(figures, indent=2))
    summary = [f"   {text}\n" for kind in figures for text in _summary(kind, figures[kind])]
    Path("comparison.txt").write_text("".join(summary))


def _summary(kind: str, figures: dict[str, Any]) -> Iterator[str]:
    before, after, change = figures["baseline_rmse"], figures["rmse"], -100 * figures["improvement"]
    yield f"{kind}  RMS {MEASURES[kind]}, {COILS:,} coils"
    for name, rmse, remark in (
        (BASELINES[kind], before, ""),
        ("with Millside", after, f"  {change:+.0f} %, limits broken: {figures['violations']}"),
    ):
        bar = "#" * round(BAR * rmse / max(before, after))
        yield f"     {name:<17}{bar:<{BAR}} {rmse:.2f} {figures['unit']}{remark}"
    if kind == "cgl":
        ours, theirs = figures["outside_iron_window"], figures["baseline_outside_iron_window"]
        yield f"     coils outside the iron window: {theirs} under the operators, {ours} with Millside"
        accepted = " and ".join(map(str, figures["accepted"])) or "none"
        yield f"     a drift of {EVENTS.drift} K was followed; `correction accept` came at coil {accepted}"
        held = figures["reasons"].get("gauge_stuck", 0)
        yield f"     then the gauge froze, and was not followed: the correction was held for {held} coils"


def _plots(heater: trial.Comparison, mill: trial.Comparison) -> dict[str, drawing.Plot]:
    coils = np.arange(COILS)
    frozen = {"the frozen gauge": np.where(coils >= EVENTS.frozen_after, heater.readings, np.nan)}
    ours, theirs = (IDEAL_IRON + np.array(errors) for errors in (heater.errors, heater.baseline_errors))
    crown = {"with Millside": np.array(mill.errors), BASELINES["hsm"]: np.array(mill.baseline_errors)}
    return {
        "Iron in %, under the operators": drawing.plot(coils, {"each coil": theirs}, band=GOOD_IRON),
        "Iron in %, with Millside": drawing.plot(coils, {"each coil": ours} | frozen, frozen, GOOD_IRON),
        "The mill's bars by their crown error, µm": drawing.histogram(crown),
    }


if __name__ == "__main__":
    main()
