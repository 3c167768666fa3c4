from dataclasses import replace

import numpy as np
import pytest

from millside.core.model_card import CardInput
from millside.errors import MillsideError
from millside_compile.features.inputs import describe_inputs, encode
from millside_compile.tables import Table
from millside_compile.training.dataset import load_dataset
from millside_compile.training.options import Options
from tests.compile.training.histories import FEW, changed, copying_heater, curved, shipped


def text(*cells):
    return np.array(cells, dtype=object)


def test_categories_are_coded_as_the_agent_codes_them():
    table = Table({"class": text("DP", " dp", "", "3.0", "if")})
    [spec] = describe_inputs(table, ["class"])
    assert spec.categories == ("3", "DP", "if")
    assert [spec.code(value) for value in ("dp", 3.0, "IF")] == [1, 0, 2]
    np.testing.assert_array_equal(encode(table, [spec])[:, 0], [1, 1, np.nan, 0, 2])
    np.testing.assert_array_equal(
        encode(Table({"Class ": np.array([3, 4, np.nan])}), [spec])[:, 0], [0, np.nan, np.nan]
    )


def test_text_where_the_model_needs_a_number_is_named():
    with pytest.raises(MillsideError, match="'a' holds text such as 'fast'"):
        encode(Table({"a": text("", "fast")}), [CardInput(name="a", low=0, high=1)])


def test_only_an_input_with_a_few_values_close_together_is_steady():
    columns = {
        "backup_roll": np.repeat([1500.0, 1580, 1530], 100),
        "constant": np.zeros(300),
        "coating": np.repeat([70.0, 90, 110], 100),
        "bath": np.linspace(458, 462, 300),
    }
    assert [spec.steady for spec in describe_inputs(Table(columns), list(columns))] == [
        True,
        True,
        False,
        False,
    ]


def test_dates_ids_counters_and_origin_are_left_out_with_their_reasons():
    table = curved(
        when=np.datetime64("2025-01-01", "ms") + np.arange(400) * 60_000,
        trial=text(*(f"T{row // 10}" for row in range(400))),
        number=np.arange(400.0),
        origin=text(*["simulated"] * 400),
        blank=np.full(400, np.nan),
    )
    dataset = load_dataset(table, None, replace(FEW, ignore=("B ",)))
    assert (dataset.names, dataset.group, dataset.origin) == (["a", "grade"], "trial", "simulated")
    assert sorted(dataset.notes) == [
        "Not an input (--ignore): b.",
        "Not an input (an id): trial, number.",
        "Not an input (empty): blank.",
        "Not an input (it marks where the rows came from): origin.",
        "Not an input (it orders the rows): when.",
    ]


def test_a_file_with_the_newest_row_first_is_put_in_order():
    table = curved(when=np.datetime64("2025-01-01", "ms") - np.arange(400) * 60_000)
    assert load_dataset(table, None, FEW).table.places.tolist() == list(range(399, -1, -1))


def test_the_mill_has_the_papers_72_inputs_or_those_and_its_error_history(mill_table):
    paper, usual = (
        load_dataset(mill_table, shipped("hsm"), Options(form=form)) for form in ("absolute", "error")
    )
    assert (len(paper.names), paper.form, usual.form, usual.group) == (72, "absolute", "error", "campaign")
    changes = {"d_width", "d_thickness", "d_carbon", "d_target", *shipped("hsm").law.compared()}
    errors = {"target", "level2_crown", "level2_error", "last_error", "smoothed_error"}
    assert set(usual.names) - set(paper.names) == changes | errors


def test_the_heater_learns_only_from_good_coils_that_would_get_a_recommendation(heater_table):
    columns = {name: column.copy() for name, column in heater_table.columns.items()}
    usable = load_dataset(heater_table, copying_heater(), Options()).table.places
    columns["good"][usable[0]], columns["speed"][usable[1]], columns["product"][usable[2]] = 0, 39, "GI"
    dataset = load_dataset(Table(columns), copying_heater(), Options())
    assert dataset.table.places.tolist() == usable[3:].tolist()
    assert "coating_expected" in dataset.names
    assert not {"coating_gauge", "product", "iron", "good"} & set(dataset.names)


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (curved(20), {}, "only 20 rows"),
        (curved(), {"target": "why"}, "no column 'why'"),
        (curved(), {"target": "grade"}, "holds text"),
        (curved(), {"ignore": ("c",)}, "no column 'c'"),
        (curved(), {"ignore": ("a", "b", "grade")}, "no column is left"),
        (changed(curved(), y=np.full(400, np.nan)), {}, "400 rows that have no y"),
    ],
)
def test_a_table_that_cannot_be_learned_from_is_refused_with_the_cause(table, options, cause):
    with pytest.raises(MillsideError, match=cause):
        load_dataset(table, None, replace(FEW, **options))


def test_every_input_that_the_history_lacks_is_named_at_once(heater_table):
    columns = {
        name: column for name, column in heater_table.columns.items() if name not in ("width", "aluminium")
    }
    with pytest.raises(MillsideError, match="width, aluminium"):
        load_dataset(Table(columns), shipped("cgl"), Options())
    assert (
        "width"
        not in load_dataset(Table(columns), shipped("cgl"), Options(ignore=("width", "aluminium"))).names
    )


def test_an_input_that_the_agent_cannot_serve_is_refused(heater_table):
    with pytest.raises(MillsideError, match="cannot serve iron"):
        load_dataset(heater_table, shipped("cgl"), Options(inputs=("speed", "iron")))


def test_without_a_campaign_id_the_bar_number_keeps_campaigns_whole(mill_table):
    table = Table({name: column for name, column in mill_table.columns.items() if name != "campaign"})
    groups = load_dataset(table, shipped("hsm"), Options()).groups
    assert np.array_equal(groups + 1, mill_table.columns["campaign"])


def test_an_input_that_cannot_be_derived_names_the_column_that_it_needs(mill_table):
    absent = ("Lm", "length")
    table = Table(
        {name: column for name, column in mill_table.columns.items() if not name.startswith(absent)}
    )
    with pytest.raises(MillsideError, match="no column length"):
        load_dataset(table, shipped("hsm"), Options())


def test_a_mills_bending_in_tonnes_needs_its_column_scale(mill_table):
    line, presets = shipped("hsm"), [f"Fb{stand}" for stand in range(1, 8)]
    tonnes = changed(mill_table, **{name: mill_table.columns[name] / 9.81 for name in presets})
    with pytest.raises(MillsideError, match="column_scale"):
        load_dataset(tonnes, line, Options())
    for name in presets:
        line.plc.inputs[name] = line.plc.inputs[name].model_copy(update={"column_scale": 9.81})
    assert load_dataset(tonnes, line, Options()).table.columns["Fb3"] == pytest.approx(
        mill_table.columns["Fb3"]
    )


def test_a_history_with_no_time_is_said_to_have_none():
    assert "no time was found" in load_dataset(curved(), None, FEW).notes[0]
