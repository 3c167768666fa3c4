"""A year of each simulated plant, and each mishap alone with no one acting, on seeds that tuned nothing."""

import math
import os
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from millside.core.faults import Fault
from millside.core.state import LATCHES
from millside.core.trust import SHIFT_ALARMS
from millside_sim.closed_loop.trial import shipped_line
from tests.benchmarks.timing import print_table
from tests.support.trials import with_slope
from tests.support.year import figures
from tests.support.year.events import KINDS, LIES, STRETCH, Calendar, Stretch, draw_year
from tests.support.year.figures import answered, error_of, spoilt

SEEDS, COILS = (201, 202, 203), 15_000
LEAD_IN = Stretch("steady", coils=100)
FIRST_OF_A_GRADE = 20
ALARMS = {*SHIFT_ALARMS, *LATCHES, Fault.GAUGE_STUCK}
HEATER_AUTHORITY_K = 5.5  # after its step test


def one_year(kind, seed, coils):
    """Each coil's kind of stretch, and the coils under the agent and under each rival."""
    with tempfile.TemporaryDirectory() as folder:
        history, line, model = figures.commissioned(kind, seed, folder)
        calendar = draw_year(seed, coils)
        ours = figures.with_the_agent(kind, seed, calendar, history, line, model, step_test=kind == "cgl")
    rivals = {
        "own": None,
        "offset": figures.RunningOffset(line, HEATER_AUTHORITY_K if kind == "cgl" else math.inf),
    }
    if kind == "hsm":
        rivals["perfect"] = figures.Perfect(line)
    runs = {name: figures.twin(kind, seed, calendar, ours, rival) for name, rival in rivals.items()}
    return [calendar.stretches[coil.stretch].kind for coil in ours], runs | {"agent": ours}


def print_years(kind, years):
    by_kind, late_new = defaultdict(lambda: defaultdict(list)), []
    for kinds, runs in years:
        seen = Counter()
        for at, coil in enumerate(runs["agent"]):
            groups = ["whole year", kinds[at], *(["all but lies"] if kinds[at] != "lie" else [])]
            is_new = coil.grade.startswith("new") or (coil.grade.isdigit() and int(coil.grade) >= 7)
            seen[coil.grade] += 1
            if is_new and seen[coil.grade] > FIRST_OF_A_GRADE:
                late_new.append(coil)
            for group in groups:
                for name, run in runs.items():
                    by_kind[group][name].append(run[at])
    rows = []
    for group in (name for name in ("whole year", "all but lies", *KINDS) if name in by_kind):
        runs = by_kind[group]
        ours, own, offset = (error_of(runs[name]) for name in ("agent", "own", "offset"))
        row = [
            group,
            len(runs["agent"]),
            f"{answered(runs['agent']):.1%}",
            *(f"{e:.2f}" for e in (ours, own, offset)),
        ]
        if kind == "hsm":
            row.append(f"{(own - ours) / (own - error_of(runs['perfect'])):.0%}")
        else:
            theirs = sum(
                twin.bad
                for twin, coil in zip(runs["own"], runs["agent"], strict=True)
                if coil.source != "none"
            )
            row += [f"{1 - ours / own:.0%}", spoilt(runs["agent"]), theirs]
        rows.append([*row, sum(bool(coil.acts) for coil in runs["agent"])])
    last = (
        ["Of a perfect predictor's gain"]
        if kind == "hsm"
        else ["Lower by", "Bad, answered", "The operators'"]
    )
    print_table(
        [kind, "Coils", "By the model", "Error", "Own practice", "Running offset", *last, "Acts"], rows
    )
    if late_new:
        print(
            f"A new grade's coils after its first {FIRST_OF_A_GRADE}: {answered(late_new):.1%} by the model."
        )
    acts = Counter(
        (year, coil.stretch) for year, (_, runs) in enumerate(years) for coil in runs["agent"] if coil.acts
    )
    print(f"Stretches that took more than one act: {sum(count > 1 for count in acts.values())}.\n")


def unattended(kind, seed, quick):
    """Each mishap's name, and the 500 coils from its start on."""
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for slope, factor in (("right", 1), ("half too flat", 0.5))[: 2 if kind == "cgl" else 1]:
            stated = with_slope(shipped_line(kind), factor) if kind == "cgl" else None
            site = figures.commissioned(kind, seed, folder, line=stated)
            for lie in list(LIES)[: 2 if quick else None]:
                calendar = Calendar([LEAD_IN, Stretch("lie", lie)], left_alone=0)
                ours = figures.with_the_agent(kind, seed, calendar, *site)
                own = figures.twin(kind, seed, calendar, ours)
                found.append(((lie, slope), ours[-STRETCH:], own[-STRETCH:]))
            if kind == "cgl":
                found += [((name, slope), coils, []) for name, coils in _true_shifts(seed, site)]
    return found


def _true_shifts(seed, site):
    def run(*stretches, **events):
        calendar = Calendar([LEAD_IN, *stretches], left_alone=len(stretches), **events)
        return figures.with_the_agent("cgl", seed, calendar, *site)[-STRETCH:]

    drift = Stretch("ramp", size=-13)
    yield "a true step of 13 K", run(Stretch("step", size=-13))
    yield "after that is accepted", run(Stretch("step", size=-13, coils=80), Stretch("steady"))
    yield "results stop after a drift", run(drift, Stretch("outage"))
    yield "and the bundle changes too", run(drift, Stretch("outage"), new_bundles={600})


def print_unattended(kind, runs):
    cases = defaultdict(list)
    for name, ours, own in (case for run in runs for case in run):
        cases[name].append((ours, own))
    rows = []
    for (name, slope), each in cases.items():
        alarmed = sum(any(coil.alarms & ALARMS for coil in ours) for ours, _ in each)
        if kind == "cgl":
            figure = [slope, ", ".join(str(spoilt(ours)) for ours, _ in each)]
        else:
            ratios = (error_of(ours[20:]) / error_of(own[20:]) for ours, own in each)
            figure = [", ".join(f"{ratio:.2f}" for ratio in ratios), sum(spoilt(ours) for ours, _ in each)]
        rows.append([name, *figure, f"{answered([coil for ours, _ in each for coil in ours]):.0%}", alarmed])
    heads = (
        ["Slope", "Spoilt of 500"]
        if kind == "cgl"
        else ["Error over Level 2's, from bar 20", "Limits broken"]
    )
    print_table([f"{kind}, with no one acting", *heads, "By the model", "Seeds with an alarm"], rows)


def steady_year(kind, seed, coils):
    """How many coils met each alarm that asks for a person."""
    with tempfile.TemporaryDirectory() as folder:
        calendar = Calendar([Stretch("steady", coils=coils)])
        ours = figures.with_the_agent(kind, seed, calendar, *figures.commissioned(kind, seed, folder))
    return Counter(alarm.key for coil in ours for alarm in coil.alarms if alarm.scope != "this coil")


def main(quick: bool) -> None:
    seeds, coils = (SEEDS[:1], 1500) if quick else (SEEDS, COILS)
    print(f"Simulated. Seeds {', '.join(map(str, seeds))}.\n")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for kind in ("cgl", "hsm"):
            years = [pool.submit(one_year, kind, seed, coils) for seed in seeds]
            alone = [pool.submit(unattended, kind, seed, quick) for seed in seeds]
            steady = [pool.submit(steady_year, kind, seed, coils) for seed in seeds]
            print_years(kind, [job.result() for job in years])
            print_unattended(kind, [job.result() for job in alone])
            alarms = sum((job.result() for job in steady), Counter())
            print(f"Standing alarms in steady years: {dict(alarms)}\n", flush=True)
