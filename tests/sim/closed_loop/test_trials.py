import json

import numpy as np
import pytest
from click.testing import CliRunner

from millside.cli import millside
from millside.system.files import shipped_folder
from millside_compile.tables import read_table
from millside_sim.closed_loop.trial import compare, perfect_rmse, shipped_line, trained, trained_apart
from millside_sim.plants.history import make_plant, write_history
from millside_sim.plants.plant import Variant
from tests.support.trials import retrained, stopped_at, with_slope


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


@pytest.fixture(scope="module")
def heater(tmp_path_factory):
    history = tmp_path_factory.mktemp("cgl") / "history.csv"
    write_history(make_plant("cgl", "short history"), 5000, history)
    return history, *trained(history, shipped_line("cgl"))


def test_the_heater_keeps_the_iron_much_closer_to_its_target_than_the_operators(heater):
    figures = compare("cgl", *heater[1:], 1000, 5).figures
    assert figures["improvement"] >= 0.35
    assert (figures["violations"], figures["latches"], figures["origin"]) == (0, [], "simulated")
    assert figures["outside_range"] <= 0.02


def test_a_drift_of_8_k_is_followed_once_it_is_accepted_and_one_of_12_k_stops_the_formula(heater):
    _, line, model = heater
    figures = compare("cgl", line, model, 400, 5, Variant(drift=8, drift_after=60), accept_after=30).figures
    assert len(figures["accepted"]) == 1 and figures["improvement"] > 0.2
    assert stopped_at(compare("cgl", line, None, 150, 5, Variant(drift=12, drift_after=30)).figures) < 70


def test_with_the_slope_halved_the_heater_still_beats_the_operators(heater):
    figures = compare("cgl", *trained(heater[0], with_slope(shipped_line("cgl"), 0.5)), 400, 5).figures
    assert figures["improvement"] > 0.2 and not figures["latches"]


def test_a_reversed_slope_steers_no_coil_and_a_reversed_gauge_spoils_none(heater):
    _, line, model = heater
    assert compare("cgl", with_slope(line, -1), model, 20, 5).figures["sources"] == {"none": 20}
    figures = compare("cgl", line, model, 300, 5, Variant(gain=-1)).figures
    assert figures["outside_iron_window"] == figures["outside_with_no_setpoint"]


def test_drift_shows_in_a_history_after_a_fifth_of_its_coils(tmp_path):
    for name, drift in (("steady", 0), ("drifted", 8)):
        simulate("cgl", "--out", tmp_path / f"{name}.csv", "--coils", 50, "--drift", drift)
    steady, drifted = (read_table([tmp_path / f"{name}.csv"]).columns for name in ("steady", "drifted"))
    change = drifted["iron"] - steady["iron"]
    assert not change[:10].any() and np.nanmax(change[10:15]) < -0.5
    assert np.nanmean((drifted["setpoint"] - steady["setpoint"])[-10:]) > 3  # the operators have reacted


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
