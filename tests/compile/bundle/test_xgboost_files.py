import csv
import io

import numpy as np
import pytest
import xgboost
from click.testing import CliRunner

from millside.cli import millside


def command(*arguments):
    return CliRunner().invoke(millside, list(map(str, arguments)))


@pytest.fixture
def coded(tmp_path):
    """A model that knows its grades only by their codes, as every XGBoost before 3.1 saves it."""
    random = np.random.default_rng(0)
    x = np.c_[random.uniform(50, 120, 90).round(), np.arange(90) % 3]
    y = 0.3 * x[:, 0] + np.array([0, 15, 6])[x[:, 1].astype(int)]
    names = {"feature_names": ["speed", "grade"], "feature_types": ["float", "c"]}
    booster = xgboost.train({"nthread": 1}, xgboost.DMatrix(x, y, enable_categorical=True, **names), 6)
    booster.set_attr(best_iteration="3")
    booster.save_model(tmp_path / "model.ubj")

    def table(grades):
        rows = "".join(f"{speed},{grades[int(code)]}\n" for speed, code in x)
        (tmp_path / "rows.csv").write_text(f"speed,grade\n{rows}")
        return tmp_path / "rows.csv"

    return tmp_path / "model.ubj", table, booster.inplace_predict(x, validate_features=False)


@pytest.mark.parametrize(
    ("grades", "options"), [([0, 1, 2], []), ([3, 1, 2], ["--categories", "Grade=3,1,2"])]
)
def test_codes_and_listed_categories_give_xgboosts_answers(coded, tmp_path, grades, options):
    model, table, expected = coded
    done = command("compile", model, "--data", table(grades), "--out", tmp_path / "b", *options)
    assert done.exit_code == 0 and "all 6 rounds are compiled" in done.stderr, done.output
    rows = csv.DictReader(io.StringIO(command("predict", tmp_path / "b", table(grades)).stdout))
    np.testing.assert_allclose([float(row["prediction"]) for row in rows], expected, rtol=1e-5)


@pytest.mark.parametrize("grades", [[1, 2, 3], ["CQ", "DP", "IF"]])
def test_values_that_may_not_be_the_codes_are_refused(coded, tmp_path, grades):
    model, table, _ = coded
    xgboost.Booster(model_file=model).save_model(tmp_path / "model.json")
    done = command("compile", tmp_path / "model.json", "--data", table(grades), "--out", tmp_path / "b")
    assert done.exit_code == 1 and f"--categories 'grade={grades[0]}, " in done.stderr, done.output
