"""Learning from every result, on measured data: Millside's commands beside the usual alternatives.

Each method learns from the first four fifths and is scored on the last. A row's answer may use the labels of
the rows before it, less the latest `lag`.
"""

import csv
import io
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
from river import forest, linear_model, preprocessing, tree
from scipy.signal import lfilter

from millside_compile.scores import rmse
from tests.benchmarks.timing import print_table
from tests.support.measured import SENSORS

DATA = Path(os.environ.get("MILLSIDE_DATA", Path(__file__).parents[3] / "shared" / "data"))
LAGS = (0, 2, 20)
PASS_INPUTS = ("material", "pass", "in_temperature", "out_temperature", "roll_torque")
WEIGHTS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0)


def read(paths):
    rows = [row for path in paths for row in csv.DictReader(io.StringIO(path.read_text()))]
    return [{name.strip(): cell for name, cell in row.items()} for row in rows]


def labels(quick):
    """Each label's name, rows and inputs."""
    passes = sorted(read([DATA / "pilot-mill" / "passes.csv"]), key=lambda row: row["start"])
    yield "roll_force", [row for row in passes if row["roll_force"]], PASS_INPUTS
    hours = read(sorted((DATA / "gas-turbine").glob("gt_*.csv")))
    for label in ("TEY", "NOX", "CO"):
        yield label, hours[: 1000 if quick else None], SENSORS


def as_numbers(rows, inputs):
    """The inputs as a matrix, and the positions of those that are codes for text."""
    columns, codes = [], []
    for at, name in enumerate(inputs):
        cells = [row[name] for row in rows]
        try:
            columns.append([float(cell or "nan") for cell in cells])
        except ValueError:
            columns.append(np.unique(cells, return_inverse=True)[1])
            codes.append(at)
    return np.array(columns, float).T, codes


def late(values, lag):
    """What is known of a series at each row."""
    return np.concatenate([np.zeros(lag + 1), values[: -lag - 1]])


def stock_errors(x, y, codes, fit, until):
    rows = lightgbm.Dataset(x[:fit], y[:fit], categorical_feature=codes)
    return y[fit:until] - lightgbm.train({"verbose": -1, "num_threads": 1}, rows).predict(x[fit:until])


def smoothed_rmse(errors, weight, lag):
    return rmse(errors - late(lfilter([weight], [1, weight - 1], errors), lag))


def river_rmses(x, y, codes, cut):
    """The best of three of River's models at each lag. They learn every row from the first on."""
    rows = [
        {f"{at}={value}" if at in codes else str(at): 1.0 if at in codes else value for at, value in known}
        for known in ([pair for pair in enumerate(row) if not math.isnan(pair[1])] for row in x.tolist())
    ]
    best = dict.fromkeys(LAGS, math.inf)
    for learner in (
        forest.ARFRegressor(seed=0),
        tree.HoeffdingAdaptiveTreeRegressor(seed=0),
        linear_model.LinearRegression(intercept_lr=0.1),
    ):
        model, errors = preprocessing.StandardScaler() | learner, {lag: [] for lag in LAGS}
        for at, row in enumerate(rows):
            for lag in LAGS:
                if cut <= at + lag < len(rows):
                    errors[lag].append(model.predict_one(rows[at + lag]) - y[at + lag])
            model.learn_one(row, float(y[at]))
        best = {lag: min(best[lag], rmse(np.array(errors[lag]))) for lag in LAGS}
    return best


def millside(*words):
    command = [sys.executable, "-m", "millside", *map(str, words)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def millside_scores(rows, inputs, label, cut, lag):
    """The frozen model's RMSE, the corrected one's, and the share of labels inside the interval."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, part in (("earlier.csv", rows[:cut]), ("later.csv", rows[cut:])):
            with (folder / file).open("w", newline="") as out:
                writer = csv.DictWriter(out, [*inputs, label], extrasaction="ignore")
                writer.writeheader()
                writer.writerows(part)
        millside(
            "train", folder / "earlier.csv", "--target", label, "--result-lag", lag, "--out", folder / "run"
        )
        millside("compile", folder / "run", "--out", folder / "bundle")
        frozen, corrected = (
            np.genfromtxt(
                io.StringIO(millside("predict", folder / "bundle", folder / "later.csv", *options)),
                delimiter=",",
                names=True,
            )
            for options in ([], ["--result-lag", lag])
        )
    y = corrected[label]
    inside = (corrected["low"] <= y) & (y <= corrected["high"])
    return rmse(frozen["prediction"] - y), rmse(corrected["prediction"] - y), inside.mean()


def steady_plant(seed):
    """Made-up rows that do not drift, so that a correction can only add noise. Returns what it adds, in %."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(5000, 6))
    y = 2 * x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] + random.normal(size=len(x))
    rows = [dict(zip("abcdefy", row, strict=True)) for row in np.column_stack([x, y]).tolist()]
    frozen, corrected, _ = millside_scores(rows, "abcdef", "y", 4000, 0)
    return 100 * (corrected / frozen - 1)


def main(quick: bool) -> None:
    losses = ", ".join(f"{steady_plant(seed):+.1f}" for seed in (101, 102)[: 1 if quick else None])
    print(f"On a made-up plant that does not drift, the correction changes the RMSE by {losses} %.\n")
    if not DATA.is_dir():
        print(f"The public data sets are not in {DATA}; set MILLSIDE_DATA.")
        return
    table, ratios = [], []
    for label, rows, inputs in labels(quick):
        x, codes = as_numbers(rows, inputs)
        y = np.array([float(row[label]) for row in rows])
        cut = round(0.8 * len(y))
        stock = stock_errors(x, y, codes, cut, len(y))
        checked = stock_errors(x, y, codes, round(0.8 * cut), cut)
        river = river_rmses(x, y, codes, cut)
        for lag in LAGS[:1] if quick else LAGS:
            _, weight = min((smoothed_rmse(checked, weight, lag), weight) for weight in WEIGHTS)
            frozen, corrected, inside = millside_scores(rows, inputs, label, cut, lag)
            last_value = rmse((y - late(y, lag))[cut:])
            rmses = rmse(stock), last_value, smoothed_rmse(stock, weight, lag), river[lag], frozen, corrected
            table.append([label, lag, *(f"{value:.3f}" for value in rmses), f"{100 * inside:.1f}"])
            if lag == 0:
                ratios.append(corrected / rmse(stock))
    header = ["Label", "Lag", "Stock LightGBM", "Last value", "LightGBM + EWMA", "River", "Millside, frozen"]
    print_table([*header, "Millside", "Inside the interval, %"], table)
    print(
        f"Millside's RMSE over stock LightGBM's at lag 0, geometric mean: {np.exp(np.log(ratios).mean()):.3f}"
    )
