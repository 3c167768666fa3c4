"""The agent against each simulated plant's own practice, on seeds that played no part in its tuning."""

import math
from collections import defaultdict

from millside_sim.closed_loop.trial import compare, perfect_rmse, shipped_line, trained_apart
from millside_sim.plants.history import PAPER_ROWS
from millside_sim.plants.plant import ORDINARY, Variant
from tests.benchmarks.timing import print_table
from tests.support.trials import retrained, stopped_at, with_law, with_slope

SEEDS = (101, 102, 103, 104, 105)
RETRAINED_SEEDS = SEEDS[:2]  # for the cases that need a training of their own
PAPERS_TERMS = {"terms": {"coating_target": 0.0, "speed": 0.0}}
DEFAULT_LAW = {"aim": 0.7, "dead_band_um": 2, "flatness_share": 0.5}


def mill_runs(seed, long, short):
    line, model = trained_apart("hsm", shipped_line("hsm"), seed)

    def run(line, model, coils=short, variant=ORDINARY):
        return compare("hsm", line, model, coils, seed, variant).figures

    yield "Ordinary", (ordinary := run(line, model, long))
    yield "A perfect predictor", ordinary | {"rmse": perfect_rmse(line, long, seed)}
    yield "With the default aim and dead band", run(with_law(line, **DEFAULT_LAW), model)
    yield "The formula alone", run(line, None)
    for name, gain in (("True gain halved", 0.5), ("True gain doubled", 2), ("Sign reversed", -1)):
        yield name, run(line, model, variant=Variant(gain=gain))
    if seed in RETRAINED_SEEDS:
        yield (
            "Retrained on its own trimmed history",
            run(*retrained("hsm", line, model, seed, PAPER_ROWS["hsm"])),
        )
        blank = Variant(learnable=False)
        yield "Nothing to learn", run(*trained_apart("hsm", shipped_line("hsm"), seed, blank), variant=blank)


def heater_runs(seed, long, short):
    shipped = shipped_line("cgl")
    line, model = trained_apart("cgl", shipped, seed)

    def run(line, model, coils=short, accept_after=None, **changes):
        variant = Variant(drift_after=coils // 5, **changes)
        return compare("cgl", line, model, coils, seed, variant, accept_after).figures

    yield "Ordinary", run(line, model, long)
    yield "The formula alone", run(line, None, long)
    yield "A step of 8 K", run(line, model, drift=8)
    yield "A step of 8 K, accepted", run(line, model, accept_after=30, drift=8)
    yield "A step of 12 K", run(line, model, drift=12)
    yield "A step of 12 K, accepted", run(line, model, accept_after=30, drift=12)
    yield "A step of 12 K, the formula alone", run(line, None, drift=12)
    yield "`slope` reversed", run(with_slope(line, -1), model)
    yield "The gauge reversed after training", run(line, model, gain=-1)
    if seed in RETRAINED_SEEDS:
        for name, factor in (("`slope` halved", 0.5), ("`slope` doubled", 2)):
            yield name, run(*trained_apart("cgl", with_slope(shipped, factor), seed), long)
        copying = with_law(shipped, quality=None, formula=shipped.law.formula.model_copy(update=PAPERS_TERMS))
        paper, copy = trained_apart("cgl", copying, seed)
        yield "A model of the operators' setpoints", run(paper, copy, long)
        yield "The paper's formula alone", run(paper, None, long)


def report(plant, named_runs, counts):
    """`counts` has a heading for each figure that is summed over the seeds."""
    cases, rows = defaultdict(list), []
    for name, run in named_runs:
        cases[name].append(run)
    for name, runs in cases.items():
        rmse, alone = (
            math.hypot(*(run[key] for run in runs)) / len(runs) ** 0.5 for key in ("rmse", "baseline_rmse")
        )
        gains = [100 * (1 - run["rmse"] / run["baseline_rmse"]) for run in runs]
        gain = f"{100 * (1 - rmse / alone):.1f} ({min(gains):.1f} to {max(gains):.1f})"
        totals = [sum(run[key] for run in runs) for key in counts.values()]
        latches = sum(len(run["latches"]) for run in runs)
        rows.append(
            [name, f"{len(runs)} x {runs[0]['coils']}", f"{rmse:.2f}", f"{alone:.2f}", gain, *totals, latches]
        )
    error = f"RMS error, {cases['Ordinary'][0]['unit']}"
    print_table(
        [plant, "Seeds x coils", error, "Without the agent", "Lower by, % (seeds)", *counts, "Alarms"], rows
    )
    for name, runs in cases.items():
        if "back_inside_after" in runs[0]:
            print(f"{name}: back inside the window after", [run["back_inside_after"] for run in runs])
        if any(stopped_at(run) < math.inf for run in runs):
            print(f"{name}: stopped at coil", [stopped_at(run) for run in runs])
    print(
        f"Outside the training range: at most {max(run['outside_range'] for run in cases['Ordinary']):.2%}\n"
    )


def main(quick: bool) -> None:
    seeds, long, short = (SEEDS[:1], 300, 200) if quick else (SEEDS, 3000, 500)
    print(f"Simulated. Seeds {', '.join(map(str, seeds))}.\n")
    report(
        "Mill", (run for seed in seeds for run in mill_runs(seed, long, short)), {"Violations": "violations"}
    )
    spoilt = {
        "Outside the window": "outside_iron_window",
        "Of these, with no setpoint": "outside_with_no_setpoint",
        "Under the operators": "baseline_outside_iron_window",
    }
    report("Heater", (run for seed in seeds for run in heater_runs(seed, long, short)), spoilt)
