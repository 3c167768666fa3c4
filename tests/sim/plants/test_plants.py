import csv
import math
from statistics import fmean, pstdev

import pytest
from click.testing import CliRunner

from millside.cli import millside
from millside.laws.bending.features import CAMPAIGN
from millside.linefile import load_line
from millside_sim.plants.cgl.control import HeaterControl, Recipe
from millside_sim.plants.history import history_rows, make_plant
from millside_sim.plants.plant import Setpoint, Variant
from tests.support import ROOT

CONFIGS = ROOT / "configs"


def presets(order):
    return [order.values[f"Fb{i}"] for i in range(1, 8)]


def test_the_mill_has_the_papers_spread_and_a_level_2_error_near_five_microns():
    rows = list(history_rows(make_plant("hsm"), 4789))
    crowns = [row["crown"] for row in rows]
    assert (fmean(crowns), pstdev(crowns)) == pytest.approx((43, 14.2), abs=1.5)
    assert pstdev(row["crown"] - row["target"] for row in rows) == pytest.approx(5.4, abs=0.4)


def test_the_galvannealing_line_matches_the_papers_table():
    rows = [row for row in history_rows(make_plant("cgl"), 8000) if row["good"] and row["speed"] >= 40]
    table = {
        "thickness": (1.49, 0.35),
        "width": (1052.28, 168.07),
        "coating_target": (97.32, 9.01),
        "speed": (80.19, 14.5),
        "jcf_temp": (469.56, 10.42),
        "thf_temp": (531.05, 14.84),
        "setpoint": (534.29, 9.62),
    }
    for name, (mean, sd) in table.items():
        column = [row[name] for row in rows]
        assert (fmean(column), pstdev(column)) == pytest.approx((mean, sd), abs=0.1 * sd), name


@pytest.mark.parametrize("kind", ["hsm", "cgl"])
def test_a_plant_serves_every_tag_of_its_line_file_inside_its_range(kind):
    line, plant = load_line(CONFIGS / f"{kind}.yaml"), make_plant(kind)
    for _ in range(1000):
        values = plant.next_coil().values
        assert plant.finish().values.keys() == line.plc.result.values().keys()
        for name, tag in line.plc.inputs.items():
            assert not tag.range or tag.range[0] <= values[name] <= tag.range[1], name
    assert line.plc.inputs.keys() <= values.keys()


@pytest.mark.parametrize("gain", [1, 2, -1])
def test_more_bending_lowers_the_crown_by_the_variants_gain(gain):
    def effect(variant):
        plant = make_plant("hsm", 1, variant)
        truth = plant.finish(Setpoint([kn + 100 for kn in presets(plant.next_coil())])).truth
        return truth["error"] - truth["untrimmed_error"]

    assert effect(Variant()) < -1
    assert effect(Variant(gain=gain)) == pytest.approx(gain * effect(Variant()), abs=0.02)


@pytest.mark.parametrize("trims", [[0, 0, 0, 0, 0, 0, 800], [5000] + [0] * 6])
def test_the_mill_notices_a_trim_that_breaks_flatness_or_an_actuators_range(trims):
    plant = make_plant("hsm")
    setpoint = [kn + trim for kn, trim in zip(presets(plant.next_coil()), trims, strict=True)]
    assert plant.finish(Setpoint(setpoint)).truth["violation"]


def test_setpoints_do_not_change_which_coils_come_or_their_luck():
    alone, trimmed = make_plant("hsm", 3), make_plant("hsm", 3)
    for _ in range(200):
        first, second = alone.next_coil(), trimmed.next_coil()
        assert (first.time, first.values["Fr7"]) == (second.time, second.values["Fr7"])
        setpoint = Setpoint([kn + 50 for kn in presets(second)])
        assert alone.finish().truth["noise"] == trimmed.finish(setpoint).truth["noise"]
    alone, heated = make_plant("cgl", 3), make_plant("cgl", 3)
    for _ in range(200):
        assert alone.next_coil() == heated.next_coil()
        usual, hot = alone.finish().columns["iron"], heated.finish(Setpoint(570)).columns["iron"]
        assert hot > usual or math.isnan(usual)


def test_the_heater_holds_until_the_weld_then_ramps_and_follows_the_speed():
    control = HeaterControl(Recipe(530, 80))
    control.queue(Recipe(550, 80), to_weld_m=100)
    assert control.run(99, 80) == [(99, 530)]
    control.run(1 + 80 / 6, 80)  # ten seconds past the weld
    assert control.outlet_c == pytest.approx(535)
    control.run(500, 50)
    assert control.outlet_c == pytest.approx(550 - 0.4 * 30)


def simulate(out, *arguments):
    result = CliRunner().invoke(millside, ["simulate", *arguments, "--out", str(out)])
    assert result.exit_code == 0, result.output
    return list(csv.DictReader(out.read_text().splitlines()))


def test_a_history_file_repeats_with_its_seed_and_is_marked_as_simulated(tmp_path):
    rows = simulate(tmp_path / "a.csv", "hsm", "--coils", "30", "--seed", "5")
    assert len(rows) == 30
    assert {row["origin"] for row in rows} == {"simulated"}
    assert rows == simulate(tmp_path / "a.csv", "hsm", "--coils", "30", "--seed", "5")
    assert rows != simulate(tmp_path / "a.csv", "hsm", "--coils", "30", "--seed", "6")
    bare = simulate(tmp_path / "b.csv", "hsm", "--coils", "30", "--no-campaign-inputs")
    assert rows[0].keys() - bare[0].keys() == set(CAMPAIGN)
