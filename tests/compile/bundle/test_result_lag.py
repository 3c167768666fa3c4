"""`train --result-lag` and `predict --result-lag`."""

import csv
import io
import json

import numpy as np
import pytest

from millside_compile.training.dataset import load_dataset
from millside_compile.training.options import Options
from tests.compile.training.histories import changed, curved, run, save, shipped


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A history that drifts, a bundle from it, and later rows that drift on."""
    folder, table = tmp_path_factory.mktemp("lag"), curved(1000)
    table = changed(table, y=table.columns["y"] + np.arange(1000) / 150, low=np.zeros(1000))
    save(table.take(slice(700)), folder / "earlier.csv")
    save(table.take(slice(700, None)), folder / "later.csv")
    options = ["--target", "y", "--ignore", "low", "--quick", "--result-lag", 2]
    assert run("train", folder / "earlier.csv", *options, "--out", folder / "run").exit_code == 0
    assert run("compile", folder / "run", "--out", folder / "bundle").exit_code == 0
    return folder


def predicted(folder, *options, bundle="bundle"):
    result = run("predict", folder / bundle, folder / "later.csv", *options)
    assert result.exit_code == 0, result.output
    header, *rows = csv.reader(io.StringIO(result.stdout))
    return dict(
        zip(header, np.array([[cell or "nan" for cell in row] for row in rows], float).T, strict=True)
    )


def rmse(columns):
    return np.sqrt(np.mean((columns["prediction"] - columns["y"]) ** 2))


def test_train_scores_the_corrected_model_and_puts_its_settings_in_the_card(folder):
    metrics = json.loads((folder / "run" / "metrics.json").read_text())
    assert (
        metrics["test"]["rmse"] == metrics["corrected"]["rmse"] < 0.5 * metrics["models"]["lightgbm"]["rmse"]
    )
    card = json.loads((folder / "bundle" / "manifest.json").read_text())["card"]
    assert card["correction"]["result_lag"] == 2
    assert card["scores"]["rmse"] == metrics["models"]["lightgbm"]["rmse"]


def test_predict_corrects_only_when_asked_and_ends_with_the_interval(folder):
    frozen, corrected = predicted(folder), predicted(folder, "--result-lag", 2)
    assert list(frozen) == ["y", "low", "prediction"]
    assert list(corrected) == ["y", "earlier_low", "low", "high", "prediction"]
    assert np.array_equal(frozen["prediction"][:3], corrected["prediction"][:3])
    assert rmse(corrected) < 0.3 * rmse(frozen)
    assert 0.85 < np.mean((corrected["low"] <= corrected["y"]) & (corrected["y"] <= corrected["high"])) < 0.95


def test_a_users_own_model_is_corrected_once_its_label_is_named(folder):
    import lightgbm

    table = curved(700)
    rows = lightgbm.Dataset(np.column_stack([table.columns["a"], table.columns["b"]]), table.columns["y"])
    rows.set_feature_name(["a", "b"])
    lightgbm.train({"verbose": -1, "num_threads": 1}, rows, 30).save_model(folder / "own.txt")
    assert run("compile", folder / "own.txt", "--out", folder / "own").exit_code == 0
    later = curved(300, seed=1)
    later = changed(later, y=later.columns["y"] + 8)
    del later.columns["grade"]
    (folder / "other").mkdir()
    save(later, folder / "other" / "later.csv")
    assert "--target" in run("predict", folder / "own", folder / "later.csv", "--result-lag", 0).output
    corrected = predicted(folder / "other", "--result-lag", 0, "--target", "y", bundle="../own")
    assert rmse(corrected) < 0.6 * rmse(predicted(folder / "other", bundle="../own"))


def test_a_mills_derived_inputs_do_without_the_late_results_too(tmp_path):
    run("simulate", "hsm", "--coils", 60, "--out", tmp_path / "bars.csv")
    prompt, late = (
        load_dataset(tmp_path / "bars.csv", shipped("hsm"), Options(result_lag=lag)).table.columns[
            "last_error"
        ]
        for lag in (None, 2)
    )
    assert np.array_equal(late[10:30], prompt[8:28])
