import json
from dataclasses import replace

import lightgbm
import numpy as np
import pytest

from millside import load_bundle
from millside.errors import MillsideError
from millside_compile.bundle import compile_model
from millside_compile.features.inputs import encode
from millside_compile.learners.linear_start import linear_start
from millside_compile.papers import PAPERS
from millside_compile.scores import clearly_better, conformal, score
from millside_compile.training.fitting import MODELS, presets
from millside_compile.training.options import COMPILABLE, Options
from millside_compile.training.summary import findings
from millside_compile.training.train import compare, train
from tests.compile.training.histories import FEW, changed, curved
from tests.support.measured import real_sets, stock_rmse


def test_the_scores_follow_their_definitions():
    scores = score(np.array([10.0, 20, 30, 40]), np.array([10.0, 25, 24, 51]), interval=5.5)
    expected = {"rows": 4, "rmse": 45.5**0.5, "mae": 5.5, "mape": 18.125, "r2": 0.636, "bias": 2.5}
    assert scores == pytest.approx(expected | {"hit5": 50, "hit10": 75, "coverage": 50})
    assert [score(np.zeros(3), np.ones(3))[key] for key in ("mape", "r2")] == [None, None]


def test_the_interval_has_the_finite_sample_rank():
    assert conformal(-np.arange(1.0, 20)) == 18
    assert conformal(np.arange(8.0)) is None


def test_a_lead_counts_only_when_it_is_larger_than_luck():
    errors, others = np.random.default_rng(0).normal(size=(2, 50, 300))
    assert sum(map(clearly_better, errors, others)) <= 5
    assert all(map(clearly_better, 0.7 * errors, others))


def test_the_interval_holds_nine_tenths_of_later_rows():
    card = train(curved(5000), None, options=FEW).card
    assert 88 <= card.scores["coverage"] <= 93
    assert card.interval == pytest.approx(1.645 * card.scores["rmse"], rel=0.1)


def test_the_linear_start_is_the_regression_and_reaches_past_the_training_range():
    random = np.random.default_rng(0)
    x = np.column_stack(
        [random.uniform(0, 10, 3000), np.full(3000, 7.0), random.choice(3, 3000, p=[0.2, 0.6, 0.2])]
    )
    y = 50 + 2 * x[:, 0] + np.array([0, 6, -4])[x[:, 2].astype(int)] + random.normal(0, 0.3, 3000)
    x[0, 0] = 9999
    start = lightgbm.Booster(model_str=linear_start(x, y, {2: 3}))
    rows = [[1, 7, 0], [11, 7, 2], [-1, 900, 1], [np.nan, 7, 0], [5, 7, np.nan]]
    assert start.predict(np.array(rows)) == pytest.approx([52, 68, 54, 60, 66], abs=0.2)


def test_inputs_that_always_moved_together_give_no_wild_answer_when_they_part():
    random = np.random.default_rng(0)
    a, hair = random.uniform(0, 1000, 2000), random.normal(0, 0.5, 2000)
    start = lightgbm.Booster(model_str=linear_start(np.column_stack([a, a + hair]), a / 100 + hair, {}))
    assert start.predict(np.array([[500.0, 600]])) == pytest.approx([5.5], abs=0.5)


def test_no_choice_depends_on_the_test_rows():
    table, options = (
        curved(),
        replace(FEW, quick=False, trials=2, params={"n_estimators": 60}, clean=("pauta",)),
    )
    other = changed(
        table, **{name: np.append(table.columns[name][:320], np.full(80, 77.0)) for name in "aby"}
    )
    one, two = (train(each, None, options=options) for each in (table, other))
    one, two = one.later, two.later
    assert (one.task.inputs, one.best.interval) == (two.task.inputs, two.best.interval)
    assert np.array_equal(one.best.fitted.predict(one.task.x), two.best.fitted.predict(one.task.x))


@pytest.mark.parametrize("model", COMPILABLE)
def test_the_delivered_model_and_its_ranges_have_learned_the_latest_rows_too(model):
    table = curved(500, coil_id=np.arange(500.0))
    table.columns["grade"][420::2], table.columns["a"][499] = "TRIP", 14
    table.columns["y"][420::2] += 40
    result = train(table, None, options=replace(FEW, model=model, epochs=3))
    errors = result.predict(encode(table, result.card.inputs)) - table.columns["y"]
    assert abs(errors[420::2].mean()) < 8 and result.card.scores["bias"] < -10
    assert (result.card.inputs[0].high, result.card.inputs[2].categories[-1]) == (14, "TRIP")
    assert result.card.learned.last_coils[-2:] == ("498", "499")
    assert [finding[:32] for finding in findings(result)[:2]] == [
        "Warning: the model has a bias. O",
        "Warning: 41.0 % of later rows wo",
    ]


def test_every_model_of_both_papers_learns_a_table_with_text_and_gaps():
    table = curved(300)
    table.columns["a"][::50] = np.nan
    result = compare(table, None, options=replace(FEW, epochs=2))
    scores = {entry.name: entry.rmse for entry in result.evaluation.candidates}
    assert set(scores) == {*MODELS, "formula", "nothing"} and len(MODELS) == 12
    assert [name for name in scores if scores[name] > 0.75 * scores["nothing"]] == ["nothing"]


def test_every_papers_preset_runs():
    shallow = [name for name, model in MODELS.items() if not model.network]
    for name in shallow:
        for paper, preset in MODELS[name].papers.items():
            fewer = {"n_estimators": 40} if "n_estimators" in preset else {}
            options = replace(FEW, **PAPERS[paper] | {"split": "time"}, paper=paper, params=fewer)
            evaluation = compare(curved(200), None, options=replace(options, models=[name])).evaluation
            assert evaluation.best.params == preset | fewer
            assert evaluation.beats(evaluation.best, evaluation.nothing)


def test_the_papers_presets_are_the_published_ones():
    def preset(name, paper):
        return presets(name, Options(size="paper", paper=paper))[0]

    assert [preset("lightgbm", None)[key] for key in ("n_estimators", "num_leaves")] == [3053, 50]
    assert [preset("random-forest", paper)["n_estimators"] for paper in ("crown", "ih")] == [183, 800]
    assert [preset("vitnr", "ih")[key] for key in ("blocks", "width", "learning_rate")] == [12, 192, 2e-5]


@pytest.mark.parametrize("model", COMPILABLE)
def test_a_train_folder_compiles_to_a_bundle_that_gives_the_same_predictions(model, tmp_path):
    table = curved(300)
    table.columns["a"][::50] = np.nan
    result = train(table, tmp_path / "model", options=replace(FEW, model=model, epochs=2))
    compile_model(tmp_path / "model", tmp_path / "bundle")
    bundle = load_bundle(tmp_path / "bundle")
    assert bundle.card.interval == result.card.interval
    rows = encode(table, bundle.card.inputs)
    assert bundle.predict(rows) == pytest.approx(result.predict(rows), abs=0.4 if model == "vitnr" else 1e-3)
    assert json.loads((tmp_path / "model" / "metrics.json").read_text())["test"]["rows"] == 60


@pytest.mark.parametrize(
    ("model", "params", "cause"),
    [
        ("lightgbm", {"leaves": 3}, "no setting 'leaves'"),
        ("xgboost", {"max_depth": "deep"}, "refuses the settings"),
    ],
)
def test_a_wrong_setting_is_named(model, params, cause):
    with pytest.raises(MillsideError, match=cause):
        train(curved(), None, options=replace(FEW, model=model, params=params))


def test_on_the_real_sets_the_default_beats_stock_lightgbm_and_answers_most_rows(public_data):
    for paths, target in real_sets(public_data).values():
        result = train(paths, None, options=Options(target=target))
        assert result.evaluation.best.rmse < stock_rmse(result.evaluation.task)
        assert not result.card.objections
