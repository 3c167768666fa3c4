"""Numbers that are names, and numbers that only look so."""

from dataclasses import replace

import numpy as np
import pytest

from millside.core.inputs import Inputs
from millside.core.products import model_row, product_of
from millside_compile.tables import Table
from millside_compile.training.dataset import load_dataset
from millside_compile.training.train import train
from tests.compile.training.histories import FEW, run, save
from tests.support.lines import line_of

GRADES = [1008, 1018, 1045, 2205, 4140, 4340, 5160, 8620]


def in_lots(name, levels, effect, seed=0):
    """Lots of five coils, each lot with an error of its own. `effect` gives each level's."""
    random = np.random.default_rng(seed)
    levels, lots = np.array(levels, dtype=float), np.repeat(random.integers(len(levels), size=200), 5)
    speed, noise = random.uniform(50, 150, 1000), np.repeat(random.normal(size=200), 5)
    return Table({name: levels[lots], "speed": speed, "y": 500 + speed / 5 + effect(levels)[lots] + noise})


def jagged(levels):
    return 5.0 * (np.arange(len(levels)) % 2)


def is_code(table, line=None, **options):
    name = next(iter(table.columns))
    return load_dataset(table, line, replace(FEW, **options)).table.columns[name].dtype == object


@pytest.mark.parametrize(
    ("name", "levels", "effect"),
    [
        ("x7", GRADES, jagged),
        ("x7", [1100, 1200, 2100, 3300, 5400], jagged),
        ("Güte-Code", GRADES, np.zeros_like),
        ("steel_class", [1, 2, 3], np.sqrt),
        ("GradeNo", [10, 20, 30, 40], np.sqrt),
        ("x7", [1, 2, 3], np.sqrt),
        ("x7", [1, 2, 3, 5, 6], jagged),
        ("x7", [101, 102, 103], np.zeros_like),  # as a quantity it barely varies, and has no range to check
        ("x7", [1100, 2100, 5400], jagged),
        ("x7", range(1000, 7000, 1000), np.sqrt),
    ],
)
def test_a_code_is_spotted_by_its_name_or_by_how_it_acts(name, levels, effect):
    assert is_code(in_lots(name, levels, effect))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "levels", "effect"),
    [
        ("pass_count", range(1, 8), jagged),
        ("x7", [0, 1], jagged),
        ("x7", range(900, 1300, 10), jagged),  # widths that go with grades
        ("x7", [914, 1000, 1219, 1250, 1524, 1829], np.zeros_like),
        ("x7", [60, 90, 100, 140, 275], lambda grams: 20 * np.log(grams)),
        ("strip_width", [914, 1000, 1219, 1250, 1524, 1829], jagged),
        ("grade_strength", [340, 420, 590, 780, 980], np.sqrt),
    ],
)
def test_counts_widths_and_coating_targets_stay_quantities(name, levels, effect, seed):
    assert not is_code(in_lots(name, levels, effect, seed))


@pytest.mark.parametrize("rows", [300, 1500])
def test_no_force_or_target_of_a_mill_is_taken_for_a_code(mill_table, rows):
    dataset = load_dataset(mill_table.take(slice(rows)), None, replace(FEW, target="crown"))
    assert not [note for note in dataset.notes if "codes" in note]


def test_an_unknown_code_between_two_known_ones_goes_on_probation():
    result = train(in_lots("x7", GRADES, jagged), None, options=FEW)
    assert "x7. If one is a quantity, name it with --quantities." in result.notes[-1]
    assert model_row(result.card, Inputs({"x7": 4140.0, "speed": 100.0})) == [4, 100]
    line, new = (
        line_of(["x7", "speed"], [], {"law": "direct", "limits": [0, 999]}),
        Inputs({"x7": 4711.0, "speed": 100.0}),
    )
    assert "'4711' is new" in product_of(line, result.card, new, model_row(result.card, new)).untrained.detail


def test_the_user_overrules_it_either_way(tmp_path):
    codes, counts = in_lots("x7", GRADES, jagged), in_lots("x7", range(1, 40), jagged)
    assert not is_code(codes, quantities=("X7",))
    command = ["train", save(counts, tmp_path / "h.csv"), "--target", "y", "--quick", "--out", tmp_path]
    assert run(*command, "--categories", "x7").exit_code == 0
    assert '"7"' in (tmp_path / "card.json").read_text()

    line = line_of(["x7", "speed"], [], {"law": "direct", "limits": [400, 600]})
    assert is_code(codes, line)
    formula = {"law": "direct", "limits": [400, 600], "formula": {"expression": "400 + log(x7)"}}
    assert not is_code(codes, line_of(["x7", "speed"], [], formula))
    for table, category in (codes, False), (counts, True):
        line.plc.inputs["x7"] = line.plc.inputs["x7"].model_copy(update={"category": category})
        assert is_code(table, line) == category
