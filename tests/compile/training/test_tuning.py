import json
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import optuna
import pytest

from millside.errors import MillsideError
from millside_compile.papers import TUNERS
from millside_compile.papers.tuners import acquire
from millside_compile.training.fitting import MODELS
from millside_compile.training.train import compare, train
from millside_compile.training.tuning import axes, next_trial
from tests.compile.training.histories import FEW, curved, run, save


def trials(table, options, out=None):
    return compare(table, out, options=replace(options, models=["svm"])).evaluation.best.trials


@pytest.mark.parametrize("tuner", TUNERS)
def test_each_tuner_closes_in_on_the_best_settings(tuner):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space, study = axes({"rate": (1e-4, 1.0), "depth": (1, 100), "kind": ["a", "b"]}), optuna.create_study()
    count = 60 if tuner in ("tpe", "de") else 24
    for seed in range(count):
        rate, depth, kind = (trial := next_trial(study, tuner, space, count, seed)).params.values()
        study.tell(trial, (np.log10(rate) + 3) ** 2 + np.log(depth / 20) ** 2 + (kind == "a"))
    losses = [trial.value for trial in study.trials]
    assert min(losses) < 0.1
    assert np.median(losses[-8:]) < np.median(losses[:8]) / 2


def test_the_acquisitions_weigh_a_sure_small_gain_against_a_long_shot_differently():
    gain, deviation = np.array([0.1, 0.5, -1.0]), np.array([0.01, 0.5, 1.3])
    assert [acquire(kind, gain, deviation).argmax() for kind in ("pi", "ei", "ucb")] == [0, 1, 2]


def test_the_crown_papers_results_lie_within_the_bounds_that_are_searched():
    for name in "lightgbm", "xgboost", "random-forest":
        model = MODELS[name]
        assert model.space.keys() == model.papers["crown"].keys()
        assert all(low <= model.papers["crown"][key] <= high for key, (low, high) in model.space.items())


@pytest.mark.parametrize("place", ["{}/shared.log", "sqlite:///{}/shared.db"])
def test_runs_that_share_a_study_add_new_trials_to_it_unless_their_rows_differ(place, tmp_path):
    options = replace(FEW, trials=3, study=place.format(tmp_path))
    first = trials(curved(), options, tmp_path / "one")
    second = trials(curved(), replace(options, trials=6), tmp_path / "two")
    assert second[:3] == first and len(set(second)) == 6
    assert len(trials(curved(seed=1), replace(options, trials=1))) == 1


def test_a_file_that_is_not_a_study_is_left_alone(tmp_path):
    path = save(curved(), tmp_path / "history.csv")
    before = path.read_bytes()
    with pytest.raises(MillsideError, match="not a study"):
        trials(curved(), replace(FEW, trials=1, study=str(path)))
    assert path.read_bytes() == before


@pytest.mark.parametrize("model", ["lightgbm", "xgboost"])
def test_the_budget_ends_a_trial_that_would_run_for_hours(model):
    options = replace(FEW, model=model, trials=5, budget_s=0.3, params={"n_estimators": 10**8})
    evaluation = train(curved(), None, options=options).evaluation
    assert evaluation.best.trials == [] and evaluation.beats(evaluation.best, evaluation.formula)


def test_tuning_wins_where_the_preset_is_poor():
    table = curved()
    table.columns["y"][:] *= 1000  # far beyond what the preset's C can reach
    plain, tuned = (
        compare(table, None, options=replace(FEW, trials=n, models=["svm"])).evaluation.best for n in (0, 20)
    )
    assert tuned.scores["validation_rmse"] == pytest.approx(min(tuned.trials))
    assert tuned.rmse < plain.rmse


def test_tuning_resumes_after_ctrl_c(tmp_path):
    out = tmp_path / "out"
    arguments = [
        "compare",
        save(curved(), tmp_path / "h.csv"),
        "--target",
        "y",
        "--models",
        "svm",
        "--out",
        out,
    ]
    command = [sys.executable, "-m", "millside", *map(str, arguments), "--trials", "100000"]

    def finished():
        lines = (out / "study.log").read_text().split("\n")[:-1] if (out / "study.log").exists() else []
        return [record["values"][0] ** 0.5 for record in map(json.loads, lines) if record.get("values")]

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=_allow_ctrl_c) as process:
        while len(finished()) < 3 and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert process.returncode == 1 and "Traceback" not in errors and "tuning svm" in errors
    before = finished()
    resumed = json.loads(run(*arguments, "--trials", len(before) + 2, "--json").stdout)["trials"]["svm"]
    assert resumed[:-2] == pytest.approx(before)
    assert "Tuning svm" in (out / "report.html").read_text()


def _allow_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a test run in the background inherits it as ignored
