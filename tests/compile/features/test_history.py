"""A plant's own files, the journal's export, and the two together."""

import csv
import math
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import yaml

from millside.errors import MillsideError
from millside.linefile import load_line
from millside_compile.training.dataset import load_dataset
from millside_compile.training.options import Options
from millside_compile.training.summary import findings
from millside_compile.training.train import train
from tests.compile.training.histories import QUICK, run

LINE = """\
line: ga
plc:
  url: opc.tcp://127.0.0.1:4840
  trigger: ns=2;s=T
  coil_id: ns=2;s=C
  inputs:
    product: {node: ns=2;s=P, column: Art, map: {1: GI, 2: GA}}
    speed: {node: ns=2;s=V, column: Tempo, range: [20, 200]}
    bath: {node: ns=2;s=B, range: [400, 500]}
  result: {trigger: ns=2;s=R, coil_id: ns=2;s=RC, measured: ns=2;s=M, good: ns=2;s=G}
history: {coil_id: Bund, target: Soll, good: Befund, quality: Fe, time: [Tag, Uhr]}
setpoint:
  law: direct
  limits: [450, 600]
  only: {product: [GA]}
"""
FORMULA = """\
  formula:
    expression: base + 20 * log(speed)  # from the works standard
    tables:
      base: {by: [speed], rows: [[[40, 100], 430], [[100, 140], 435]]}
"""
QUALITY = "  quality: {target: 10, good: [8.5, 11.5], slope: 0.1}\n"
START = datetime(2026, 3, 1, tzinfo=UTC)


def right(coil):
    return (430 if coil["Tempo"] < 100 else 435) + 20 * math.log(coil["Tempo"]) + (coil["bath"] - 460) / 2


def coils(count=300):
    """The operators are off by about 3 K, and the iron moves by 0.1 % a K."""
    random, made = np.random.default_rng(0), []
    for number in range(count):
        coil = {
            "Bund": f"{number:05}",
            "Art": 2,
            "Tempo": random.uniform(50, 139),
            "bath": random.normal(460, 4),
        }
        off = random.normal(0, 3)
        made.append(coil | {"Soll": right(coil) + off, "Fe": 10 + off / 10, "Befund": "i.O."})
    return made


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def plant_file(path, rows):
    """On a clock that is nine hours ahead of UTC."""
    times = [START + timedelta(hours=int(row["Bund"]) / 2 + 9) for row in rows]
    return write(
        path,
        [{"Tag": f"{t:%d.%m.%Y}", "Uhr": f"{t:%H:%M}"} | row for t, row in zip(times, rows, strict=True)],
    )


def export_file(path, rows, applied=()):
    """As the agent writes it while the lab's values have not come."""
    exported = []
    for row in rows:
        number = int(row["Bund"])
        cells = {
            "coil_id": row["Bund"],
            "time": (START + timedelta(hours=number / 2)).isoformat(),
            "Art": "GA",
        }
        cells |= {name: row[name] for name in ("Tempo", "bath", "Soll")}
        exported.append(
            cells | {"good": 1, "agent_setpoint": row["Soll"], "agent_applied": int(number in applied)}
        )
    return write(path, exported)


def line_with(folder, more="", old="", new=""):
    (folder / "line.yaml").write_text(LINE.replace(old, new) + more)
    return load_line(folder / "line.yaml")


def numbers_of(dataset):
    return [int(coil) for coil in dataset.table.columns["coil_id"]]


@pytest.mark.parametrize("order", [1, -1])
def test_the_old_history_and_exports_that_overlap_give_each_coil_once_and_in_order(tmp_path, order):
    rows = coils()
    rows[160]["Befund"] = "n.i.O."
    files = [
        plant_file(tmp_path / "mes.csv", rows[:200]),
        export_file(tmp_path / "first.csv", rows[150:260], applied=range(180, 190)),
        export_file(tmp_path / "second.csv", rows[250:]),
    ]
    dataset = load_dataset(files[::order], line_with(tmp_path), Options())
    assert numbers_of(dataset) == [number for number in range(300) if number not in (160, *range(180, 190))]
    assert "Left out 60 rows that repeat coils of the journal's export." in dataset.notes
    assert "Left out 10 rows that only report Millside's own setpoint back." in dataset.notes


def test_coils_whose_ids_do_not_match_the_exports_are_still_not_learned_twice(tmp_path):
    rows = coils()
    old = plant_file(tmp_path / "mes.csv", rows[:200])
    export = export_file(tmp_path / "export.csv", rows[150:], applied=range(150, 200))
    export.write_text(export.read_text().replace("\n00", "\nC00"))
    learned = load_dataset([old, export], line_with(tmp_path), Options()).table.columns["speed"]
    assert learned == pytest.approx([row["Tempo"] for row in rows[:132] + rows[200:]])


def test_with_no_line_file_the_agents_own_setpoints_and_columns_are_left_out(tmp_path):
    export = export_file(tmp_path / "export.csv", coils(), applied=range(100, 300))
    dataset = load_dataset(export, None, Options(target="Soll"))
    assert dataset.table.rows == 100 and not [name for name in dataset.names if name.startswith("agent")]


def test_a_map_applies_to_codes_and_takes_their_meanings_too(tmp_path):
    rows = coils(40)
    for row, cell in zip(rows, ["ga", 1, "GI", 7], strict=False):
        row["Art"] = cell
    dataset = load_dataset(plant_file(tmp_path / "mes.csv", rows), line_with(tmp_path), Options())
    assert numbers_of(dataset) == [0, *range(4, 40)]
    assert "Art has codes that its `map` does not list, which count as missing: 7." in dataset.notes


@pytest.mark.parametrize(
    ("good", "bad", "mapping"),
    [
        ("i.O.", "n.i.O.", ""),
        ("TRUE", "false", ""),
        (1, 0, ""),
        (0, 1, "{0: true, 1: false}"),
        ("A", "B", "{A: 1, B: 0}"),
    ],
)
def test_only_coils_that_are_said_to_be_good_are_learned(tmp_path, good, bad, mapping):
    rows = [row | {"Befund": cell} for row, cell in zip(coils(40), [bad, "", *[good] * 38], strict=True)]
    line = line_with(tmp_path, old="ns=2;s=G", new=f"{{node: ns=2;s=G, map: {mapping or 'null'}}}")
    assert numbers_of(load_dataset(plant_file(tmp_path / "mes.csv", rows), line, Options())) == list(
        range(2, 40)
    )


def test_a_column_of_other_numbers_is_not_taken_for_good(tmp_path):
    codes = [row | {"Befund": 1 + int(row["Bund"]) % 2} for row in coils(40)]
    with pytest.raises(MillsideError, match="'Befund' holds 2, which is neither good"):
        load_dataset(plant_file(tmp_path / "mes.csv", codes), line_with(tmp_path), Options())
    tonnes = [row | {"Befund": int(row["Bund"])} for row in coils(40)]
    dataset = load_dataset(plant_file(tmp_path / "mes.csv", tonnes), line_with(tmp_path), Options())
    assert dataset.table.rows == 40 and any("so it is not used" in note for note in dataset.notes)


def test_with_a_quality_bad_coils_and_the_agents_own_teach_the_setpoint_that_was_right(tmp_path):
    rows = coils()
    rows[5] |= {"Soll": right(rows[5]) + 20, "Fe": 12, "Befund": "n.i.O."}
    rows[6]["Fe"] = ""
    files = [
        plant_file(tmp_path / "mes.csv", rows),
        export_file(tmp_path / "new.csv", rows[200:], range(300)),
    ]
    dataset = load_dataset(files, line_with(tmp_path, QUALITY), Options())
    assert dataset.measured == pytest.approx([right(row) for row in rows[:6] + rows[7:]])
    assert "Left out 1 rows that have no Fe." in dataset.notes


def test_an_old_history_with_no_quality_still_teaches_the_plants_own_setpoints(tmp_path):
    rows = [row | {"Fe": ""} for row in coils()[:250]] + coils()[250:]
    dataset = load_dataset(plant_file(tmp_path / "mes.csv", rows), line_with(tmp_path, QUALITY), Options())
    assert dataset.measured == pytest.approx([right(row) if row["Fe"] else row["Soll"] for row in rows])


@pytest.mark.parametrize("stated", [0.1, 0.3, -0.1])
def test_train_estimates_the_slope_whatever_the_line_file_says(tmp_path, stated):
    line = line_with(tmp_path, QUALITY.replace("0.1}", f"{stated}}}"))
    result = train(plant_file(tmp_path / "mes.csv", coils(600)), None, line=line, options=Options(**QUICK))
    assert result.card.quality_slope == pytest.approx(0.1, rel=0.25)
    assert any("slopes disagree" in finding for finding in findings(result)) == (stated != 0.1)


def test_the_plants_own_formula_is_scored_as_it_runs_and_never_refitted(tmp_path):
    rows = [row | {"Soll": right(row)} for row in coils()]
    rows[-1]["Tempo"] = 150  # no row of the table fits
    history = plant_file(tmp_path / "mes.csv", rows)
    result = train(history, None, line=line_with(tmp_path, FORMULA), options=Options(**QUICK))
    expected = [right(row) - (row["bath"] - 460) / 2 for row in rows[240:-1]] + [np.nan]
    assert result.later.formula.predicted == pytest.approx(expected, nan_ok=True) and not result.refitted
    assert "The formula gives no answer for 1 later rows, and is scored on the others." in findings(result)

    line_with(tmp_path, FORMULA + "    terms: {bath - 460: 0}\n")
    config = tmp_path / "line.yaml"
    assert (
        run("train", history, "--config", config, "--out", tmp_path, "--quick", "--update-line").exit_code
        == 0
    )
    assert FORMULA in config.read_text()
    formula = yaml.safe_load(config.read_text())["setpoint"]["formula"]
    assert (formula["terms"], formula["origin"]) == ({"bath - 460": 0.5}, "measured")
    assert formula["intercept"] == pytest.approx(0, abs=1e-6)


def test_a_live_lines_own_file_is_said_to_need_its_journal(tmp_path):
    rows, line = coils(), line_with(tmp_path, "mode: live\n")
    files = [plant_file(tmp_path / "mes.csv", rows), export_file(tmp_path / "journal.csv", rows[200:])]
    assert "only its journal says" in " ".join(load_dataset(files[:1], line, Options()).notes)
    assert "add the export" not in " ".join(load_dataset(files, line, Options()).notes)


def test_a_history_in_its_own_unit_goes_together_with_the_export(tmp_path):
    rows = coils()
    old = plant_file(tmp_path / "mes.csv", [row | {"Tempo": row["Tempo"] / 60} for row in rows[:200]])
    with pytest.raises(MillsideError, match=r"outside 20 to 200.*column_scale"):
        load_dataset(old, line_with(tmp_path), Options())
    line = line_with(tmp_path, old="column: Tempo", new="column: Tempo, column_scale: 60")
    dataset = load_dataset([old, export_file(tmp_path / "new.csv", rows[150:])], line, Options())
    assert dataset.table.columns["speed"] == pytest.approx([row["Tempo"] for row in rows])


def test_an_export_shows_that_the_history_has_another_unit(tmp_path):
    rows = coils()
    old = plant_file(tmp_path / "mes.csv", [row | {"Tempo": row["Tempo"] / 2} for row in rows[:200]])
    files = [old, export_file(tmp_path / "new.csv", rows[220:])]  # no coil is in both
    with pytest.raises(MillsideError, match=r"speed in another unit.*column_scale"):
        load_dataset(files, line_with(tmp_path), Options())
    line = line_with(tmp_path, old="column: Tempo", new="column: Tempo, column_scale: 2")
    assert load_dataset(files, line, Options()).table.rows == 280


@pytest.mark.parametrize("stated", ["", ", column_scale: 1"])
@pytest.mark.parametrize("factor", [0.75, 0.9072, 0.99, 1.1023, 1.4])
def test_coils_that_are_in_both_files_show_even_a_near_unit(tmp_path, factor, stated):
    rows, scatter = coils(), np.random.default_rng(0).normal(1, 0.02, 200)  # the plant logs actual values
    logged = [row | {"Tempo": row["Tempo"] * off / factor} for row, off in zip(rows, scatter, strict=False)]
    files = [plant_file(tmp_path / "mes.csv", logged), export_file(tmp_path / "new.csv", rows[150:])]
    refused = pytest.raises(MillsideError, match=r"the line's speed is .* times the history's.*column_scale")
    with nullcontext() if factor == 0.99 else refused:
        load_dataset(files, line_with(tmp_path, old="Tempo", new=f"Tempo{stated}"), Options())
    line = line_with(tmp_path, old="Tempo", new=f"Tempo, column_scale: {factor}")
    assert load_dataset(files, line, Options()).table.rows == 300


@pytest.mark.parametrize(
    ("keys", "is_open"),
    [
        ("scale: 2, range: [0, 400]", True),
        ("scale: 9.81", True),
        ("offset: -20", True),
        ("scale: 2, range: [0, 400], column_scale: 1", False),
        ("scale: 60, range: [0, 400]", False),
        ("scale: 0.1", False),
    ],
)
def test_a_column_that_also_fits_as_raw_values_must_state_its_unit(tmp_path, keys, is_open):
    line, file = (
        line_with(tmp_path, old="range: [20, 200]", new=keys),
        plant_file(tmp_path / "a.csv", coils()),
    )
    with pytest.raises(MillsideError, match="column_scale") if is_open else nullcontext():
        load_dataset(file, line, Options())


def slashed(path, rows):
    """The days are from 1 March on, written as 01/03/2026."""
    plant_file(path, rows).write_text(path.read_text().replace(".03.2026", "/03/2026"))
    return path


@pytest.mark.parametrize("count", [300, 700])  # the second reaches 13/03, which settles the first file too
def test_open_dates_in_several_files_are_read_together(tmp_path, count):
    rows = coils(count)
    files = [slashed(tmp_path / "new.csv", rows[150:]), slashed(tmp_path / "old.csv", rows[:150])]
    dataset = load_dataset(files, line_with(tmp_path), Options())
    assert (numbers_of(dataset), dataset.table.ambiguous_time) == (list(range(count)), count == 300)


def test_open_dates_go_with_an_export_only_if_they_keep_their_place_beside_it(tmp_path):
    rows, line = coils(), line_with(tmp_path)
    old = slashed(tmp_path / "old.csv", rows[:150])
    with pytest.raises(MillsideError, match="order of day and month"):
        load_dataset([old, export_file(tmp_path / "a.csv", rows[200:])], line, Options())
    next_year = [row | {"Bund": str(int(row["Bund"]) + 20_000)} for row in rows[200:]]
    assert load_dataset([old, export_file(tmp_path / "b.csv", next_year)], line, Options()).table.rows == 250


@pytest.mark.parametrize(("operators_miss", "may_go_live"), [(0.5, False), (6, True)])
def test_with_a_quality_the_model_must_beat_the_plants_own_setpoints(tmp_path, operators_miss, may_go_live):
    random, rows = np.random.default_rng(1), coils()
    for row in rows:  # the operators see something that no input shows
        unseen, off = random.normal(0, 2), random.normal(0, operators_miss)
        row |= {"Soll": right(row) + unseen + off, "Fe": 10 + off / 10}
    line = line_with(tmp_path, QUALITY)
    result = train(plant_file(tmp_path / "mes.csv", rows), None, line=line, options=Options(**QUICK))
    assert result.later.proven
    assert result.obstacles == (
        [] if may_go_live else ["it is not proven better than the plant's own setpoints"]
    )
