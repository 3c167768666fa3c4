"""The demo's own bundles in closed loop, against each plant's practice. It runs as a process of its own."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from millside.linefile import load_line
from millside_sim.closed_loop import trial
from millside_sim.demo.office import TITLES
from millside_sim.plants.cgl.alloying import GOOD_IRON, IDEAL_IRON
from millside_sim.plants.plant import ORDINARY, Variant

COILS = 1000
SEED = 2  # the history is seed 0, and the PLCs' coils seed 1
EVENTS = Variant(drift=8, drift_after=150, drift_over=150, frozen_after=700)
VARIANTS = {"cgl": EVENTS, "hsm": ORDINARY}
CHECKED_AFTER = 30  # coils from an alarm until the simulated engineer has checked the gauge
MEASURES = {"hsm": "crown error", "cgl": "distance of the coating's iron from its target"}
BASELINES = {"hsm": "Level 2 alone", "cgl": "operators"}
WITHOUT, WITH = "0.68", "tab:blue"
BAR = 30


def main() -> None:
    comparisons = {}
    for kind, variant in VARIANTS.items():
        line = load_line(Path(f"{kind}.yaml"))
        assert line.bundle
        comparisons[kind] = trial.compare(
            kind, line, trial.from_bundle(line.bundle, line), COILS, SEED, variant, CHECKED_AFTER
        )
    figure = Figure(figsize=(12, 4.6), layout="constrained")
    heater, mill = figure.subplots(1, 2, width_ratios=[3, 2])
    _draw_iron(heater, comparisons["cgl"])
    _draw_crown(mill, comparisons["hsm"])
    figure.supxlabel(f"SIMULATED: {COILS:,} new coils a line. No evidence about a real plant.", color="0.35")
    figure.savefig("comparison.png", dpi=110)
    figures = {kind: comparison.figures for kind, comparison in comparisons.items()}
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


def _draw_iron(axes: Axes, comparison: trial.Comparison) -> None:
    figures = comparison.figures
    axes.axhspan(*GOOD_IRON, color="tab:green", alpha=0.1, label="good coating")
    for errors, name, colour in (
        (comparison.baseline_errors, BASELINES["cgl"], WITHOUT),
        (comparison.errors, "with Millside", WITH),
    ):
        axes.plot(IDEAL_IRON + np.array(errors), ".", color=colour, markersize=4, label=name)
    frozen = range(int(EVENTS.frozen_after), COILS)
    axes.plot(frozen, comparison.readings[frozen.start :], "r", linewidth=1, label="the frozen gauge")
    for coil, text in (
        (EVENTS.drift_after, f"a drift of {EVENTS.drift} K: followed"),
        (frozen.start, "the gauge freezes:\n not followed"),
    ):
        axes.axvline(coil, color="0.2", linestyle="--", linewidth=1)
        axes.annotate(f" {text}", (coil, 12.15), va="top")
    accepted = figures["accepted"]
    axes.plot(
        accepted, [8.2] * len(accepted), "^", color="0.2", markersize=3, label="a person accepts the shift"
    )
    gain = f"{100 * figures['improvement']:.0f} % less iron error"
    axes.set_title(f"{TITLES['cgl']}: {gain}", loc="left", weight="bold")
    axes.set(xlabel="coil", ylabel="iron in the coating, %", ylim=(7, 12.2))
    axes.legend(loc="lower center", ncols=3, framealpha=1, markerscale=2.5)


def _draw_crown(axes: Axes, comparison: trial.Comparison) -> None:
    figures = comparison.figures
    bins = np.linspace(-4, 4, 41) * figures["baseline_rmse"]
    for errors, name, rmse, colour, kind in (
        (comparison.baseline_errors, BASELINES["hsm"], figures["baseline_rmse"], WITHOUT, "stepfilled"),
        (comparison.errors, "with Millside", figures["rmse"], WITH, "step"),
    ):
        shown = np.clip(errors, bins[0], bins[-1])  # outliers show in the end bins
        style: dict[str, Any] = {"color": colour, "histtype": kind, "linewidth": 2}
        axes.hist(shown, bins.tolist(), label=f"{name}\nRMS {rmse:.2f} µm", **style)
    gain = f"{100 * figures['improvement']:.0f} % less crown error"
    axes.set_title(f"{TITLES['hsm']}: {gain}", loc="left", weight="bold")
    axes.set(xlabel="crown error, µm", ylabel="bars")
    axes.legend(frameon=False, loc="upper left")


if __name__ == "__main__":
    main()
