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


@pytest.mark.parametrize("name", ["Güte-Code", "steel_class", "GradeNo"])
def test_a_number_is_a_code_if_it_is_named_as_one(name):
    assert is_code(in_lots(name, GRADES, np.zeros_like))


@pytest.mark.parametrize("name", ["x7", "boron", "grade_strength"])
def test_any_other_stays_a_quantity_however_it_acts_and_is_listed_as_doubtful(name):
    table = in_lots(name, GRADES, jagged)
    assert not is_code(table)
    assert f"{name}. If one is a code, name it with --categories." in load_dataset(table, None, FEW).notes[-1]


@pytest.mark.parametrize("rows", [300, 1500])
def test_no_force_or_target_of_a_mill_is_taken_for_a_code(mill_table, rows):
    dataset = load_dataset(mill_table.take(slice(rows)), None, replace(FEW, target="crown"))
    assert not [note for note in dataset.notes if "codes" in note]


def test_an_unknown_code_between_two_known_ones_goes_on_probation():
    result = train(in_lots("grade", GRADES, jagged), None, options=FEW)
    assert "grade. If one is a quantity, name it with --quantities." in result.notes[-1]
    assert model_row(result.card, Inputs({"grade": 4140.0, "speed": 100.0})) == [4, 100]
    line, new = (
        line_of(["grade", "speed"], [], {"law": "direct", "limits": [0, 999]}),
        Inputs({"grade": 4711.0, "speed": 100.0}),
    )
    product = product_of(line, result.card, new, model_row(result.card, new))
    assert "'4711' is new" in product.untrained.detail


def test_the_user_overrules_it_either_way(tmp_path):
    codes, counts = in_lots("grade", GRADES, jagged), in_lots("grade", np.arange(1, 40) / 2, jagged)
    assert not is_code(codes, quantities=("GRADE",))
    command = ["train", save(counts, tmp_path / "h.csv"), "--target", "y", "--quick", "--out", tmp_path]
    assert run(*command, "--categories", "grade").exit_code == 0
    assert '"7"' in (tmp_path / "card.json").read_text()

    line = line_of(["grade", "speed"], [], {"law": "direct", "limits": [400, 600]})
    assert is_code(codes, line)
    formula = {"law": "direct", "limits": [400, 600], "formula": {"expression": "400 + log(grade)"}}
    assert not is_code(codes, line_of(["grade", "speed"], [], formula))
    for table, category in (codes, False), (counts, True):
        line.plc.inputs["grade"] = line.plc.inputs["grade"].model_copy(update={"category": category})
        assert is_code(table, line) == category
