import json

import pytest
from click.testing import CliRunner

from millside.cli import millside
from millside.system.files import shipped_folder
from millside_sim.closed_loop.trial import compare, perfect_rmse, shipped_line, trained_apart
from millside_sim.plants.plant import Variant
from tests.support.trials import retrained, stopped_at


@pytest.fixture(scope="module")
def mill():
    return trained_apart("hsm", shipped_line("hsm"), 1)


def simulate(*arguments):
    return CliRunner().invoke(millside, ["simulate", *map(str, arguments)])


def test_the_mills_crown_error_falls_by_a_fifth_within_every_limit(mill):
    figures = compare("hsm", *mill, 1500, 1, Variant(cobbles=0.005)).figures
    assert figures["rmse"] <= 0.8 * figures["baseline_rmse"]
    assert (figures["violations"], figures["latches"]) == (0, [])
    assert figures["outside_range"] <= 0.02
    assert perfect_rmse(mill[0], 1500, 1, Variant(cobbles=0.005)) < figures["rmse"]


@pytest.mark.parametrize("gain", [0.5, 2])
def test_the_mill_is_no_worse_with_the_true_gain_halved_or_doubled(mill, gain):
    figures = compare("hsm", *mill, 600, 2, Variant(gain=gain)).figures
    assert figures["rmse"] < figures["baseline_rmse"]
    assert figures["violations"] == 0


@pytest.mark.parametrize("seed", range(5))
def test_with_the_sign_reversed_trimming_stops_within_sixty_bars(mill, seed):
    figures = compare("hsm", *mill, 100, seed, Variant(gain=-1)).figures
    assert figures["trimmed"] < stopped_at(figures) <= 60


def test_retraining_on_the_agents_own_export_does_not_unlearn_the_trims(mill):
    figures = compare("hsm", *retrained("hsm", *mill, 3, 1500), 800, 3).figures
    assert figures["improvement"] > 0.75 * compare("hsm", *mill, 800, 3).figures["improvement"]


def test_on_a_mill_with_nothing_to_learn_the_agent_leaves_every_bar_alone():
    figures = json.loads(simulate("hsm", "--closed-loop", "--coils", 200, "--nothing-to-learn").stdout)
    assert (figures["trimmed"], figures["rmse"]) == (0, figures["baseline_rmse"])


def test_the_heater_beats_the_refitted_formula_and_alloys_no_worse_than_the_operators():
    figures = json.loads(simulate("cgl", "--closed-loop", "--coils", 4000, "--seed", 5).stdout)
    assert figures["rmse"] <= 0.9 * figures["baseline_rmse"]
    assert figures["within_10"] >= 0.974
    assert figures["outside_iron_window"] <= figures["baseline_outside_iron_window"] + 3  # they are few
    assert (figures["violations"], figures["origin"]) == (0, "simulated")
    assert figures["outside_range"] <= 0.02


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["hsm"], "either --out"),
        (
            ["hsm", "--closed-loop", "--config", shipped_folder("configs") / "cgl.yaml"],
            "has no input product",
        ),
        (["cgl", "--out", "no/such/folder.csv"], "there is no folder"),
    ],
)
def test_a_wrong_call_names_its_cause(arguments, cause):
    result = simulate(*arguments)
    assert result.exit_code != 0
    assert cause in result.output
