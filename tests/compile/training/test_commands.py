import csv
import json
import shutil

import numpy as np
import pytest
import yaml
from playwright.sync_api import sync_playwright

from millside.linefile import load_line
from millside.system.files import shipped_folder
from millside_compile.tables import Table
from tests.compile.training.histories import curved, run, save

AWKWARD = ["带钢厚度", "<script>alert(1)</script>", "$a^$ & {b}", "出口温度"]


@pytest.fixture
def history(tmp_path):
    return save(curved(), tmp_path / "history.csv")


def quickly(history, out, *more):
    return run("train", history, "--target", "y", "--out", out, "--quick", *more)


def test_train_with_a_line_file_writes_the_folder_and_updates_the_line_only_when_asked(mill_file, tmp_path):
    config, out = (
        shutil.copy(shipped_folder("configs") / "hsm.yaml", tmp_path / "line.yaml"),
        tmp_path / "model",
    )
    before = config.read_text()
    result = run("train", mill_file, "--config", config, "--out", out, "--quick")
    assert result.exit_code == 0 and config.read_text() == before
    assert "SIMULATED" in result.stdout and (out / "formula.yaml").read_text() in result.stdout
    assert all(words in (out / "report.html").read_text() for words in ("The refitted formula", "Fb7"))

    metrics = json.loads((out / "metrics.json").read_text())
    rows = list(csv.DictReader((out / "held_out.csv").open()))
    assert [int(row["row"]) for row in rows] == list(range(1500 - metrics["test"]["rows"], 1500))
    errors = [float(row["lightgbm"]) - float(row["measured"]) for row in rows]
    assert metrics["test"]["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert rows[-1]["id"] == "H0001500"

    card = (out / "card.json").read_text()
    assert (
        run("train", mill_file, "--config", config, "--out", out, "--quick", "--update-line").exit_code == 0
    )
    refitted = yaml.safe_load((out / "formula.yaml").read_text())["formula"]
    assert load_line(config).setpoint.formula.model_dump(exclude_unset=True) == refitted
    assert (out / "card.json").read_text() == card


def test_a_random_split_has_the_time_split_beside_it_and_the_card_goes_by_time(tmp_path):
    table = curved(600)
    table.columns["y"][:] += np.linspace(0, 60, 600) ** 2 / 60  # a drift that an input gives away
    history = save(Table(table.columns | {"wear": np.linspace(0, 1, 600)}), tmp_path / "h.csv")
    result = quickly(
        history, tmp_path / "out", "--split", "random", "--size", "paper", "--set", "n_estimators=200"
    )
    metrics, card = (
        json.loads((tmp_path / "out" / name).read_text()) for name in ("metrics.json", "card.json")
    )
    assert "RMSE by time" in result.stdout and metrics["test"]["rows"] == 60
    assert (
        card["card"]["scores"]["rmse"] == metrics["later"]["lightgbm"]["rmse"] > 2 * metrics["test"]["rmse"]
    )


def test_the_page_shows_any_header_as_text_and_asks_for_nothing_else(tmp_path):
    history = save(Table(dict(zip(AWKWARD, curved().columns.values(), strict=True))), tmp_path / "h.csv")
    result = run("compare", history, "--target", AWKWARD[-1], "--models", "knn,svm", "--out", tmp_path)
    assert result.exit_code == 0 and "missing from font" not in result.stderr
    with sync_playwright() as playwright:
        page, asked = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert set(AWKWARD[:-1]) <= set(page.locator(".bars td").all_text_contents())
        assert page.locator("figure").count() == 4 and page.locator("script").count() == 0
        assert page.locator(".banner").inner_text() in result.stdout
        assert [url for url in asked if not url.startswith("data:")] == [page.url]


def test_another_model_replaces_the_last_and_leaves_other_files(history, tmp_path):
    quickly(history, tmp_path)
    assert quickly(history, tmp_path, "--model", "xgboost").exit_code == 0
    assert [path.name for path in tmp_path.glob("model.*")] == ["model.json"] and history.exists()
    (tmp_path / "model.onnx").write_text("mine")
    assert "did not write" in quickly(history, tmp_path).output


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.txt", "mine", "not Millside's"),
        ("metrics.json", '{"test": 1}', "not Millside's"),
        ("metrics.json", '{"format": 2, "command": "train"}', "later Millside"),
        ("metrics.json", '{"format": 1, "command": "train"}', "holds a trained model"),
    ],
)
def test_files_that_are_not_this_commands_are_never_replaced(history, tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    result = run("compare", history, "--target", "y", "--out", tmp_path)
    assert result.exit_code == 1 and cause in result.stderr
    assert (tmp_path / name).read_text() == content


@pytest.mark.parametrize(
    ("more", "code", "cause"),
    [
        (["--clean", "bleach"], 2, "'bleach' is not one of"),
        (["--set", "depth"], 2, "KEY=VALUE"),
        (["--update-line"], 2, "needs --config"),
        (["--form", "error"], 2, "needs a mill"),
        (["--ignore", "a,z"], 1, "no column 'z'"),
        (["--time", "grade"], 1, "cannot order"),
    ],
)
def test_a_wrong_option_is_named_and_leaves_no_folder(history, tmp_path, more, code, cause):
    result = quickly(history, tmp_path / "out", *more)
    assert result.exit_code == code and cause in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_formula_from_simulated_history_stays_out_of_a_live_line(heater_file, tmp_path):
    config, text = tmp_path / "line.yaml", (shipped_folder("configs") / "cgl.yaml").read_text()
    config.write_text(text := text.replace("mode: shadow", "mode: live"))
    result = run("train", heater_file, "--config", config, "--out", tmp_path, "--quick", "--update-line")
    assert result.exit_code == 1 and "simulated" in result.stderr and config.read_text() == text
