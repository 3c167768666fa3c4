"""The agent against each simulated plant's own practice, on seeds that played no part in its tuning."""

import math
from statistics import fmean

from millside_sim.closed_loop.trial import compare, perfect_rmse, shipped_line, trained_apart
from millside_sim.plants.history import PAPER_ROWS
from millside_sim.plants.plant import Variant
from tests.benchmarks.timing import print_table
from tests.support.trials import frozen, retrained, stopped_at, with_law, with_slope

SEEDS = (101, 102, 103, 104, 105)
PAPERS_TERMS = {"terms": {"coating_target": 0.0, "speed": 0.0}}
DEFAULT_LAW = {"aim": 0.7, "dead_band_um": 2, "flatness_share": 0.5}


def mill_runs(seed, coils):
    line, model = trained_apart("hsm", shipped_line("hsm"), seed)
    usual = with_law(line, **DEFAULT_LAW)
    blank = Variant(learnable=False)
    cases = {
        "Ordinary": (line, model, Variant()),
        "With no correction": (frozen(line), model, Variant()),
        "With the default aim and dead band": (usual, model, Variant()),
        "The formula alone": (line, None, Variant()),
        "True gain halved": (line, model, Variant(gain=0.5)),
        "True gain doubled": (line, model, Variant(gain=2)),
        "Retrained on its own trimmed history": (
            *retrained("hsm", line, model, seed, PAPER_ROWS["hsm"]),
            Variant(),
        ),
        "Nothing to learn": (*trained_apart("hsm", shipped_line("hsm"), seed, blank), blank),
        "Sign reversed": (line, model, Variant(gain=-1)),
    }
    runs = {
        name: compare("hsm", *agent, coils, seed, variant).figures
        for name, (*agent, variant) in cases.items()
    }
    return runs | {
        "A perfect predictor": runs["Ordinary"] | {"rmse": perfect_rmse(line, coils, seed), "oracle": True}
    }


def heater_runs(seed, coils):
    shipped = shipped_line("cgl")
    line, model = trained_apart("cgl", shipped, seed)
    copying = with_law(shipped, quality=None, formula=shipped.law.formula.model_copy(update=PAPERS_TERMS))
    paper, copy = trained_apart("cgl", copying, seed)
    eight, twelve = (Variant(drift=step, drift_after=coils // 5) for step in (8, 12))
    cases = {
        "Ordinary": (line, model, Variant()),
        "A model of the operators' setpoints": (paper, copy, Variant()),
        "The formula alone": (line, None, Variant()),
        "The paper's formula alone": (paper, None, Variant()),
        "A step of 8 K": (line, model, eight),
        "A step of 8 K, with no correction": (frozen(line), model, eight),
        "A step of 12 K": (line, model, twelve),
        "A step of 12 K, the formula alone": (line, None, twelve),
        "`slope` halved": (*trained_apart("cgl", with_slope(shipped, 0.5), seed), Variant()),
        "`slope` doubled": (*trained_apart("cgl", with_slope(shipped, 2), seed), Variant()),
        "`slope` reversed": (*trained_apart("cgl", with_slope(shipped, -1), seed), Variant()),
        "The gauge reversed after training": (line, model, Variant(gain=-1)),
    }
    return {
        name: compare("cgl", *agent, coils, seed, variant).figures
        for name, (*agent, variant) in cases.items()
    }


def _errors(runs):
    rmse, baseline = (math.sqrt(fmean(run[key] ** 2 for run in runs)) for key in ("rmse", "baseline_rmse"))
    each = [100 * (1 - run["rmse"] / run["baseline_rmse"]) for run in runs]
    return (
        f"{rmse:.2f}",
        f"{baseline:.2f}",
        f"{100 * (1 - rmse / baseline):.1f} ({min(each):.1f} to {max(each):.1f})",
    )


def _total(runs, key):
    return sum(run[key] for run in runs)


def main(quick: bool) -> None:
    seeds, coils = ((1,), 300) if quick else (SEEDS, 3000)
    print(f"Simulated. Seeds {', '.join(map(str, seeds))}, {coils} coils each.\n")
    mills, rows = [mill_runs(seed, coils) for seed in seeds], []
    for name in mills[0]:
        runs = [each[name] for each in mills]
        counts = [_total(runs, "violations"), sum(len(run["latches"]) for run in runs)]
        rows.append((name, *_errors(runs), *(["", ""] if "oracle" in runs[0] else counts)))
    print_table(
        ("Mill", "RMS error, µm", "Without the agent", "Lower by, % (seeds)", "Violations", "Latches"), rows
    )
    print(
        "Sign reversed: trimming stopped after bars",
        [stopped_at(each["Sign reversed"]) for each in mills],
        "\n",
    )
    heaters, rows = [heater_runs(seed, coils) for seed in seeds], []
    for name in heaters[0]:
        runs = [each[name] for each in heaters]
        spoilt = [_total(runs, key) for key in ("outside_iron_window", "baseline_outside_iron_window")]
        rows.append((name, *_errors(runs), *spoilt, sum(len(run["latches"]) for run in runs)))
        if "back_inside_after" in runs[0]:
            print(f"{name}: back inside after coils", [run["back_inside_after"] for run in runs])
        if any(stopped_at(run) < math.inf for run in runs):
            print(f"{name}: no recommendation after coil", [stopped_at(run) for run in runs])
    header = ("Heater", "RMS distance, % iron", "Operators", "Lower by, % (seeds)")
    print_table((*header, "Outside the window", "Operators", "Latches"), rows)
    for name, results in (("mill", mills), ("heater", heaters)):
        shares = [100 * each["Ordinary"]["outside_range"] for each in results]
        print(f"Outside the training range, {name}: {fmean(shares):.2f} % (at most {max(shares):.2f} %)")
