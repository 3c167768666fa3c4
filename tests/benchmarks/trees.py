"""Tree models through `load_bundle(...).predict`, beside every peer. Times are µs a row, on one thread."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from millside import load_bundle
from millside.bundle.engines import CPU_PATHS
from millside_compile.trees.load import load
from tests.benchmarks.forests import QUICK, RECIPES
from tests.benchmarks.timing import cold, figure, print_table, seconds, warm
from tests.benchmarks.tree_peers import BUDGET_S, peers
from tests.compile.trees.models import compile_arguments

MEASURES = ("warm", "cold", "batch")
OURS = "Millside "


def compile_bundle(recipe, folder):
    """The whole command in a new process, with its imports, the C compiler and the parity gate."""
    arguments = compile_arguments(recipe.model(), recipe.rows(500, seed=1)[0], folder)
    command = [sys.executable, "-m", "millside", "compile", *arguments, "--out", folder / "bundle"]
    return seconds(partial(subprocess.run, command, check=True, capture_output=True))


def disagreement(predict, rows, expected, rtol):
    """The share of rows that differ, in a batch or one at a time: both ways are timed."""
    answers = np.ravel(predict(rows)), np.ravel([predict(row) for row in rows[:, None]])
    return np.mean(~np.isclose(answers, expected, rtol=rtol, atol=0).all(axis=0))


def measure(recipe, folder):
    """Each engine's µs for each measure, and the table rows that show them."""
    compile_s = compile_bundle(recipe, folder)
    best = load_bundle(folder / "bundle")
    paths = CPU_PATHS[CPU_PATHS.index(best.cpu) :: -1]
    ours = {OURS + cpu: load_bundle(folder / "bundle", cpu=cpu).predict for cpu in paths}
    rivals = peers(recipe)
    calls = ours | {name: peer.predict for name, peer in rivals.items() if peer.predict}
    batch = recipe.rows(recipe.batch, seed=2)[0]
    singles = list(batch[:1000, None])

    # Ours must match the model's own framework to the last digits. A peer may add in float32.
    expected = np.ravel(load(recipe.model(), recipe.framework).predict(batch[:200]))
    wrong = {
        name: disagreement(call, batch[:200], expected, 1e-12 if name in ours else 1e-4)
        for name, call in calls.items()
    }
    assert not any(wrong[name] for name in ours), wrong

    one_thread = calls | {name: partial(call, threads=1) for name, call in ours.items()}
    times = {"warm": warm(calls, singles), "cold": cold(calls, singles), "batch": {}}
    for name, call in one_thread.items():
        first = seconds(call, batch)
        again = [seconds(call, batch) for _ in range(2 if first < 0.5 else 0)]
        times["batch"][name] = min([first, *again]) / len(batch)
    table = []
    for name in [*ours, *rivals]:
        figures = [times[measure][name] * 1e6 if name in calls else "" for measure in MEASURES]
        peer = rivals.get(name)
        built = compile_s if peer is None else peer.remark or peer.compile_s or ""
        table.append([recipe.name, name, *figures, built, f"{wrong[name]:.0%}" if wrong.get(name) else ""])
    threaded = min(seconds(best.predict, batch) for _ in range(5)) / len(batch)
    return times, table, times["batch"][OURS + best.cpu] / threaded, compile_s


def ratios(times):
    """How many times as fast as the fastest peer: warm on each path, then cold and batch on the best."""
    fastest = {m: min(s for name, s in times[m].items() if not name.startswith(OURS)) for m in MEASURES}
    best = next(iter(times["warm"]))
    cells = [("warm", OURS + cpu) for cpu in reversed(CPU_PATHS)] + [("cold", best), ("batch", best)]
    return [f"{figure(fastest[m] / times[m][name])}x" if name in times[m] else "" for m, name in cells]


def main(quick: bool) -> None:
    details, summary, growth = [], [], []
    for recipe in QUICK if quick else RECIPES:
        with TemporaryDirectory() as folder:
            times, table, scaling, compile_s = measure(recipe, Path(folder))
        details += table
        summary.append([recipe.name, *ratios(times), f"{figure(scaling)}x"])
        growth.append([recipe.name, recipe.trees, recipe.model().stat().st_size / 1e6, compile_s])
    print("Speed against the fastest peer of each model and measure:\n")
    threads = f"{len(os.sched_getaffinity(0))} threads against 1"
    print_table(["Model", "AVX-512", "AVX2", "Plain C", "Cold cache", "Batch", threads], summary)
    print(f"µs a row. Peers' compiles: CPU seconds when they were cached, with a budget of {BUDGET_S} s.\n")
    print_table(["Model", "Engine", "Warm", "Cold", "Batch", "Compile s", "Rows that differ"], details)
    print_table(["Model", "Trees", "Model file MB", "`millside compile` s"], growth)
